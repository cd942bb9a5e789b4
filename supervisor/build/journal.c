#include "supervisor/build/journal.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/text/scan.h"

/* Left for the line that says why the build failed, and for the broker's. */
#define LAST_WORDS_BYTES (16 * KIB)

static void put(struct journal *j, enum build_level level, struct span text)
{
	if (j->bytes > BUILD_LOG_MAX - LAST_WORDS_BYTES && level != BUILD_LEVEL_ERROR)
		return;

	int len = build_log_put(j->fd, level, j->step, text);

	j->bytes += MAX(len, 0);
}

/* Takes the first len bytes of the line. */
static void put_line(struct journal *j, size_t len)
{
	struct span line = span_of(j->line, len);

	if (span_trim(line).len > 0)
		build_line_clean(j->last, sizeof(j->last), span_trim(line));
	if (j->bytes < JOURNAL_OUTPUT_MAX) {
		put(j, BUILD_LEVEL_INFO, line);
	} else if (!j->output_cut) {
		j->output_cut = true;
		put(j, BUILD_LEVEL_WARN,
		    span_text("the log is full, so further output is left out"));
	}
	j->line_len -= len;
	memmove(j->line, j->line + len, j->line_len);
}

void journal_output(struct journal *j, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i++) {
		uint8_t byte = bytes.data[i];

		if (byte == '\n') {
			put_line(j, j->line_len);
		} else if (byte != '\r') {
			if (j->returned)
				j->line_len = 0;
			if (j->line_len == sizeof(j->line))
				put_line(j, utf8_whole(span_of(j->line, j->line_len)));
			j->line[j->line_len++] = byte;
		}
		j->returned = byte == '\r';
	}
}

void journal_flush(struct journal *j)
{
	if (j->line_len > 0)
		put_line(j, j->line_len);
}

void journal_say(struct journal *j, enum build_level level, const char *format, ...)
{
	char text[BUILD_LINE_MAX + 1];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	put(j, level, span_text(text));
}

void journal_begin_step(struct journal *j, uint32_t step)
{
	journal_flush(j);
	j->step = step;
	j->last[0] = '\0';
}
