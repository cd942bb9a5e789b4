/* Colour, for a terminal that can show it, unless NO_COLOR is set. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum colour {
	COLOUR_BOLD = 1,
	COLOUR_RED = 31,
	COLOUR_GREEN = 32,
	COLOUR_YELLOW = 33,
};

/* Whether it is a terminal that takes escape codes. */
bool is_screen(FILE *out);
/* The text is our own, and is written as it is. */
void colour_put(FILE *out, enum colour colour, const char *text);
