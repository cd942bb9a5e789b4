/* What an item says of itself, on the disk and in an archive. docs/storage.md has the format. */
#pragma once

#include "lib/storage/item.h"

#define MANIFEST_FILE "manifest"
/* The second added kinds. Each kind is written in the first version that had it. */
#define MANIFEST_VERSION 2
#define MANIFEST_BYTES_MAX (64 * KIB)

/* After those of enum save_file. */
enum {
	VOLUME_IMAGE = SAVE_FILES,
	ITEM_FILES
};

struct manifest {
	uint32_t kind; /* enum item_kind */
	char tenant[TENANT_NAME_MAX + 1];
	uint64_t created_ms, stored_bytes, generation;
	struct span record;
	struct manifest_file {
		bool present;
		/* Of an image or a bay: a guest has written to it since the last push. */
		bool written;
		uint64_t bytes, modified_s;
		uint32_t sum; /* CRC-32, if file_is_summed() */
	} files[ITEM_FILES];
};

/* Only such a volume's image ever changes. */
static inline bool manifest_is_live(const struct manifest *m)
{
	return m->files[VOLUME_IMAGE].written;
}

const char *file_name(int file);
uint64_t file_bytes_max(int file);

/* These two stream in whole, and have no holes. */
static inline bool file_is_summed(int file)
{
	return file == SAVE_STATE || file == SAVE_MEMORY;
}

/* These two are most often the node's own. */
static inline bool file_is_common(int file)
{
	return file == SAVE_BASE || file == SAVE_ROOT;
}

/* A boot from the disk does without these. */
static inline bool file_is_memory(int file)
{
	return file_is_summed(file) || file == SAVE_BASE;
}

/* Whether it has the files that its kind needs and no others, in sizes that they can have. */
int manifest_check(const struct manifest *m, struct error *err);

/* Appends to out. Returns 0 or a negative errno. */
int manifest_encode(const struct manifest *m, struct buf *out);
/*
 * The record borrows bytes. Returns 0, or -EBADMSG with a message that lacks only its subject, and
 * with *m empty, but for the kind and tenant of a later version.
 */
int manifest_decode(struct manifest *m, struct span bytes, struct error *err);
