/* Prints a sandbox's log as harmless lines. An entry of output is any piece of what was written. */
#pragma once

#include <stdio.h>

#include "lib/text/json_bytes.h"

/* It starts as all zeros, but for out. */
struct log_lines {
	FILE *out;
	/* The line that has begun, if one has. */
	bool open;
	bool held_return;
	unsigned long long pid;
	char kind[16];
};

void log_lines_put(struct log_lines *lines, const json_t *entry);
/* Ends the line that has begun. */
void log_lines_end(struct log_lines *lines);
