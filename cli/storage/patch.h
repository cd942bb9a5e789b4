/*
 * Makes a patch from the old and new versions of some files, which are not trusted. They go to a
 * repository of our own as a stream for `git fast-import`, so no name or link of theirs is ever on
 * the disk, and git reads no attributes from them.
 */
#pragma once

#include "cli/local/git.h"

enum patch_side {
	PATCH_OLD,
	PATCH_NEW,
	PATCH_SIDES
};

struct patch {
	struct temp_tree repository;
	int streams[PATCH_SIDES];
	/* A path is of another kind than it was. `git apply` can then fail on a rename. */
	bool kind_changed;
	off_t contents_at; /* of the file in hand */
};

#define PATCH_INIT ((struct patch){ .repository = TEMP_TREE_INIT, .streams = { -1, -1 } })

int patch_begin(struct patch *patch, struct error *err);
void patch_done(struct patch *patch);

/* Whether git keeps that name, of one component, for itself on some file system. */
bool patch_refuses(const char *name, mode_t mode);

/* Between these two, write the contents, or a link's target, to patch->streams[side]. */
int patch_begin_file(struct patch *patch, enum patch_side side, const char *path, mode_t mode,
		     struct error *err);
int patch_end_file(struct patch *patch, enum patch_side side, struct error *err);

/* Writes it, harmlessly if out is a terminal. Returns 1, 0 if it is empty, or an error. */
int patch_write(struct patch *patch, FILE *out, struct error *err);
