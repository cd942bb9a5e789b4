#include "cli/node/findings.h"

#include <stdarg.h>

#include "cli/terminal/colour.h"
#include "cli/terminal/text.h"
#include "lib/text/json_bytes.h"

void findings_add(struct findings *f, enum grade grade, const char *check, const char *format, ...)
{
	static const char *const words[] = { "ok", "warning", "FAILED" };
	static const char *const names[] = { "ok", "warning", "failed" };
	static const enum colour colours[] = { COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED };
	char text[2 * ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	f->bad |= grade == BAD;
	if (f->all) {
		json_array_append_new(f->all, json_pack("{s:s,s:s,s:o}", "check", check, "result",
							names[grade], "message",
							json_from_lossy(span_text(text))));
		return;
	}
	colour_put(stdout, colours[grade], words[grade]);
	show("%*s%-12s %s", (int)(8 - strlen(words[grade])), "", check, text);
}
