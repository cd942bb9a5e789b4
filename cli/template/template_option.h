/* Templates' names, tags and sizes on the command line. Each function exits after a mistake. */
#pragma once

#include "lib/msg/template_msg.h"
#include "lib/text/json_bytes.h"

#define SIZE_OPTIONS                                                                          \
	{ "cpus", required_argument, NULL, 'C' }, { "memory", required_argument, NULL, 'M' }, \
		{ "disk", required_argument, NULL, 'D' }, { "warm", required_argument, NULL, 'W' }
#define SHARED_OPTION { "shared", no_argument, NULL, 'S' }

struct reference {
	char name[TEMPLATE_NAME_SIZE];
	const char *tag; /* or a version, or NULL; borrowed */
};

/* NAME or NAME:TAG. This one returns false instead. */
bool reference_parse(const char *text, struct reference *reference);
struct reference reference_argument(const char *text);
/* Returns the text. */
const char *tag_argument(const char *text);

/* If it is one of SIZE_OPTIONS, sets its member of a request. Returns 0, or -1 if memory runs out. */
int size_option(int option, json_t *request);
