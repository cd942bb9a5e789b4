/* One entry of a volume's tree, as a push or a pull carries it. docs/volumes.md has the rules. */
#pragma once

#include <limits.h>

#include "lib/error.h"
#include "lib/msg/wire.h"

#define TREE_ENTRIES_MAX 2000000
/* Names in a path. */
#define TREE_NAMES_MAX 256
/* In place of a time. */
#define TREE_NO_TIME INT64_MIN

enum tree_type {
	TREE_FILE,
	TREE_DIRECTORY,
	TREE_SYMLINK,
	TREE_REMOVED, /* only in a push */
	TREE_OTHER,   /* only in a pull */
	TREE_TYPES
};

struct tree_entry {
	uint32_t type; /* enum tree_type */
	uint32_t mode; /* permission bits, of a file or a directory */
	int64_t mtime_ns;
	uint64_t size; /* of a file */
	char path[PATH_MAX];
	char target[PATH_MAX]; /* of a link */
};

/* Refuses a path that could lead out of the tree or is past a limit, and a link without a target. */
int tree_entry_check(const struct tree_entry *entry, struct error *err);

/* An entry that tree_entry_check() would refuse makes the message bad. */
void tree_entry_fields(struct wire *w, struct tree_entry *entry);
