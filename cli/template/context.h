/*
 * Picks the files of a directory that a build is to have. The directory may have come from anywhere,
 * so its links lead nowhere outside it: to them it is the root.
 */
#pragma once

#include "cli/storage/inventory.h"
#include "cli/template/dockerignore.h"
#include "lib/msg/plan.h"
#include "lib/text/json_bytes.h"

#define GLOB_MARKS "*?["

struct context {
	char path[PATH_MAX]; /* absolute */
	int dir;
	struct dockerignore ignore;
};

#define CONTEXT_INIT ((struct context){ .dir = -1 })
#define cleanup_context __attribute__((cleanup(context_done)))

int context_open(struct context *context, const char *path, struct error *err);
/* Takes DOCKERFILE.dockerignore if there is one, or else the context's .dockerignore. */
int context_read_ignore(struct context *context, const char *dockerfile, struct error *err);
void context_done(struct context *context);

/* It starts as all zeros. */
struct selection {
	struct inventory inventory;
	json_t *paths; /* the same, as a set */
	size_t looks;
};

#define cleanup_selection __attribute__((cleanup(selection_done)))

void selection_done(struct selection *selection);

/*
 * Adds what a clean path or glob names, with all below it, and the directories and links that lead
 * there. Returns how many things it named, or an error.
 */
int context_select(const struct context *context, const char *source, struct selection *selection,
		   struct error *err);

/* Reads them all, and sums up their names, modes and contents, but not their times. */
int context_digest(const struct context *context, const struct selection *selection,
		   char digest[DIGEST_SIZE], struct error *err);
/* -ESTALE if one has changed since it was selected. */
int context_check(const struct context *context, const struct selection *selection,
		  struct error *err);
