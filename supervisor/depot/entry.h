/* An item as it lies on the disk, which may have been damaged since it was stored. */
#pragma once

#include "lib/msg/store.h"
#include "supervisor/depot/depot.h"
#include "supervisor/depot/manifest.h"

/* A passing item's directory has this bit, which no power cut can part from it as it could a file. */
#define PASSING_MODE S_ISVTX

struct entry {
	char id[ITEM_ID_SIZE];
	int dir;
	bool passing;
	struct buf bytes;
	struct manifest m;
	int files[ITEM_FILES]; /* after entry_open_files() */
};

static inline uint64_t bytes_on_disk(const struct stat *st)
{
	return st->st_blocks * 512ULL;
}

static inline bool is_tenants(const struct stat *st)
{
	return (st->st_mode & 0777) == TENANT_MODE;
}

static inline bool is_built(const struct stat *st)
{
	return (st->st_mode & 0777) == BUILT_MODE;
}

bool is_item_id(const char *text);

void entry_init(struct entry *e);
void entry_done(struct entry *e);

/* Reads its manifest. After FAIL_DAMAGED it holds what could be learnt. */
int entry_open(const struct depot *d, struct entry *e, const char *id, struct error *err);
/* Compares each file's size and time with the manifest. */
int entry_inspect(const struct entry *e, bool with_memory, struct error *err);
/* Does that too. The descriptors are read-only. */
int entry_open_files(struct entry *e, bool with_memory, struct error *err);
/* Says that the file is not as it should be. Returns FAIL_DAMAGED. */
int entry_damaged(const struct entry *e, const char *file, const char *how, struct error *err);
/* The same after a call on it has failed, unless the code tells of a want of this process's own. */
int entry_unreadable(const struct entry *e, const char *file, int code, struct error *err);
/* The record borrows from the entry. */
void entry_describe(const struct entry *e, struct item *item);

/* Replaces the manifest with e->m, durably. A passing item becomes a lasting one. */
int entry_rewrite(struct depot *d, struct entry *e, struct error *err);
/* Makes a new file, which is left open and not synced. Returns it, or a negative errno. */
int entry_write_manifest(int dir, const char *name, const struct manifest *m);
