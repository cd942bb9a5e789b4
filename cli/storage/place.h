/* The operands of `kiln cp`. */
#pragma once

#include <limits.h>

#include "lib/node.h"

enum place_kind {
	PLACE_LOCAL,
	PLACE_SANDBOX, /* ID:PATH */
	PLACE_STREAM,  /* - */
};

struct place {
	enum place_kind kind;
	char id[SANDBOX_ID_SIZE];
	const char *path; /* within the word */
};

/* A word is local unless what precedes its first colon has the form of an id. */
struct place place_of_word(const char *word);

/*
 * The name that a source gets in a directory: its last component. That is empty if the path ends in
 * "." or "..", or is "/": what it holds then goes straight there. Returns 0 or -ENAMETOOLONG.
 */
int place_name(const struct place *source, char name[NAME_MAX + 1]);
