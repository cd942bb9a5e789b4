#include "cli/terminal/colour.h"

#include <string.h>

#include "lib/util.h"

bool is_screen(FILE *out)
{
	const char *kind = getenv("TERM");

	return isatty(fileno(out)) && kind && strcmp(kind, "dumb") != 0;
}

void colour_put(FILE *out, enum colour colour, const char *text)
{
	const char *unwanted = getenv("NO_COLOR");

	if (is_screen(out) && !(unwanted && unwanted[0]))
		fprintf(out, "\033[%dm%s\033[m", colour, text);
	else
		fputs(text, out);
}
