/* Turns a Dockerfile into the parts of a recipe (lib/build/recipe.h). No I/O. */
#pragma once

#include "lib/text/json_bytes.h"
#include "lib/util.h"

#define DOCKERFILE_BYTES_MAX MIB

/* It starts as all zeros. */
struct dockerfile {
	json_t *from; /* a string, with no variables left */
	/* A COPY's upload is still to be set, and its sources are clean paths or globs, expanded. */
	json_t *steps;
	json_t *start, *ready; /* shell text, a list of words, or NULL */
	uint32_t from_line, start_line, ready_line;
	json_t *declared; /* the names of its ARGs, as a set */
};

#define cleanup_dockerfile __attribute__((cleanup(dockerfile_done)))

/* arguments holds the values of --build-arg. A message starts with the name and the line. */
int dockerfile_parse(struct dockerfile *file, const char *name, struct span text,
		     const json_t *arguments, struct error *err);
void dockerfile_done(struct dockerfile *file);
