/* What `kiln doctor` has found: a line for each check, or else JSON. */
#pragma once

#include <stdbool.h>

#include <jansson.h>

enum grade {
	GOOD,
	DOUBTFUL,
	BAD
};

struct findings {
	json_t *all; /* NULL unless they are to be printed as JSON */
	bool bad;
};

void findings_add(struct findings *f, enum grade grade, const char *check, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
