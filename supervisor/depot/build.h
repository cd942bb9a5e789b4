/* A new item. It is put together in the work directory, and appears whole or not at all. */
#pragma once

#include "supervisor/depot/entry.h"
#include "supervisor/depot/trash.h"

struct build {
	struct depot *d;
	char name[FRESH_NAME_SIZE]; /* in the work directory; empty once nothing is left there */
	struct entry e;		    /* the caller fills in the manifest, but for its files */
	enum {
		FILE_WRITTEN,
		FILE_CLONED,
		FILE_LINKED,
		FILE_LINKED_UNSYNCED
	} origins[ITEM_FILES];
	uint64_t bytes_max, written_bytes;
};

void build_init(struct build *b, struct depot *d);
/* Throws out what was not published, or what it replaced. */
void build_done(struct build *b);

/* Takes the id, kind, tenant, time and record from the request's item. */
int build_begin(struct build *b, const struct depot_msg *m, struct error *err);

/* Each adds a file, and leaves it open in b->e.files. */
int build_create(struct build *b, int file, mode_t mode, struct error *err);
int build_clone(struct build *b, int file, int from, mode_t mode, struct error *err);
/*
 * Of a file that never changes, and is open as from: a hard link to "NAME" or "FOLDER/NAME" under dir.
 * If path is NULL, or cannot be linked, or is not that file: a clone.
 */
int build_share(struct build *b, int file, int from, int dir, const char *path, struct error *err);

/* Within the quota and the room on the disk. A summed file must be written in order. */
int build_write(struct build *b, int file, uint64_t at, struct span bytes, struct error *err);
int build_resize(struct build *b, int file, uint64_t bytes, struct error *err);

/* Fills in the manifest's files and stored_bytes. */
int build_measure(struct build *b, struct error *err);
/* After that. Durable unless it is passing; b->e is then the item. */
int build_publish(struct build *b, bool replace, struct error *err);
