/* Finding files that never change, so that a save can share them instead of having its own. */
#pragma once

#include "supervisor/depot/build.h"

/* Under the state's root: a folder for each of the configuration's templates, with this file. */
#define NODE_TEMPLATES "templates"
#define NODE_ROOT "root.erofs"

/*
 * Adds a base, root or bay that a vmm has passed: as a hard link if that very inode is a bake's memory,
 * a template's root, another item's, or a volume's clean generation, and otherwise as a clone.
 */
int common_add(struct build *b, int file, int fd, struct error *err);

/* The node's own bases or roots that an imported one has been equal to, so far. */
#define TWINS_MAX 8
#define COMMON_PATH_SIZE 320

struct twins {
	int dir, count;
	uint64_t equal_bytes;
	struct twin {
		int fd;
		char path[COMMON_PATH_SIZE];
	} at[TWINS_MAX];
};

/* Starts with those of the same size. */
void twins_init(struct twins *t, const struct depot *d, int file, uint64_t bytes);
void twins_done(struct twins *t);
/*
 * Keeps those that go on with zeros up to at, and then have bytes. If none does, it returns false and
 * leaves one that is equal as far as before.
 */
bool twins_follow(struct twins *t, uint64_t at, struct span bytes);
