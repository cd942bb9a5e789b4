/* What a tree holds, on this machine or in a volume, and how two of them differ. No I/O. */
#pragma once

#include "lib/storage/tree_entry.h"
#include "lib/util.h"

/* Of all paths and targets together. */
#define INVENTORY_TEXT_MAX (512 * MIB)

struct inventory_item {
	char *path;
	const char *target; /* in the same allocation */
	uint32_t type, mode;
	int64_t mtime_ns;
	uint64_t size;
};

/* It starts as all zeros. */
struct inventory {
	struct inventory_item *items;
	size_t count, capacity, text_bytes;
};

#define cleanup_inventory __attribute__((cleanup(inventory_done)))

void inventory_done(struct inventory *inventory);
int inventory_add(struct inventory *inventory, const struct tree_entry *entry, struct error *err);
/* After the last addition. A directory then comes before what is in it. */
void inventory_sort(struct inventory *inventory);

/* Sets changes to the entries of a push that turns theirs into ours, with the removals first. */
int inventory_compare(const struct inventory *ours, const struct inventory *theirs,
		      struct inventory *changes, struct error *err);

void inventory_entry(const struct inventory_item *item, struct tree_entry *entry);
/* The size of a volume that holds it with room to spare. */
uint64_t inventory_volume_bytes(const struct inventory *inventory);
