#include "cli/storage/inventory.h"

#include <string.h>

#include "lib/storage/volume.h"

/* A volume has an inode for every so many bytes, which also pays for a file's last block. */
#define ENTRY_BYTES (8 * KIB)
/* For the journal and the tables. */
#define OVERHEAD_BYTES (64 * MIB)

void inventory_done(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->count; i++)
		free(inventory->items[i].path);
	free(inventory->items);
	*inventory = (struct inventory){};
}

static int add(struct inventory *inventory, struct inventory_item item, struct error *err)
{
	size_t path_size = strlen(item.path) + 1, size = path_size + strlen(item.target) + 1;

	if (inventory->count == TREE_ENTRIES_MAX ||
	    size > INVENTORY_TEXT_MAX - inventory->text_bytes)
		return fail(err, -E2BIG, "a push takes up to %d entries, with %llu MiB of names",
			    TREE_ENTRIES_MAX, INVENTORY_TEXT_MAX / MIB);
	if (inventory->count == inventory->capacity) {
		size_t capacity = MAX(2 * inventory->capacity, 64);
		void *items = realloc(inventory->items, capacity * sizeof(item));

		if (!items)
			return fail(err, -ENOMEM, "out of memory");
		inventory->items = items;
		inventory->capacity = capacity;
	}

	char *text = malloc(size);

	if (!text)
		return fail(err, -ENOMEM, "out of memory");
	item.path = memcpy(text, item.path, path_size);
	item.target = memcpy(text + path_size, item.target, size - path_size);
	inventory->items[inventory->count++] = item;
	inventory->text_bytes += size;
	return 0;
}

int inventory_add(struct inventory *inventory, const struct tree_entry *entry, struct error *err)
{
	return add(inventory,
		   (struct inventory_item){ (char *)entry->path, entry->target, entry->type,
					    entry->mode, entry->mtime_ns, entry->size },
		   err);
}

void inventory_entry(const struct inventory_item *item, struct tree_entry *entry)
{
	entry->type = item->type;
	entry->mode = item->mode;
	entry->mtime_ns = item->mtime_ns;
	entry->size = item->size;
	memcpy(entry->path, item->path, strlen(item->path) + 1);
	memcpy(entry->target, item->target, strlen(item->target) + 1);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct inventory_item *)a)->path,
		      ((const struct inventory_item *)b)->path);
}

void inventory_sort(struct inventory *inventory)
{
	if (inventory->count > 0)
		qsort(inventory->items, inventory->count, sizeof(*inventory->items), by_path);
}

static const struct inventory_item *find(const struct inventory *inventory, char *path)
{
	struct inventory_item key = { .path = path };

	if (inventory->count == 0)
		return NULL;
	return bsearch(&key, inventory->items, inventory->count, sizeof(key), by_path);
}

/* If not, what held the path is removed or replaced, and takes it along. */
static bool has_parent(const struct inventory *inventory, const char *path)
{
	const char *slash = strrchr(path, '/');
	char parent[PATH_MAX];

	if (!slash)
		return true;
	memcpy(parent, path, slash - path);
	parent[slash - path] = '\0';

	const struct inventory_item *found = find(inventory, parent);

	return found && found->type == TREE_DIRECTORY;
}

/* A directory's time does not count: files that are left out change it too. */
static bool is_same(const struct inventory_item *a, const struct inventory_item *b)
{
	if (!b || a->type != b->type)
		return false;
	if (a->type == TREE_SYMLINK)
		return strcmp(a->target, b->target) == 0;
	return a->mode == b->mode &&
	       (a->type == TREE_DIRECTORY || (a->size == b->size && a->mtime_ns == b->mtime_ns));
}

int inventory_compare(const struct inventory *ours, const struct inventory *theirs,
		      struct inventory *changes, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < theirs->count; i++) {
		struct inventory_item gone = { theirs->items[i].path, "", .type = TREE_REMOVED };

		if (!find(ours, gone.path) && has_parent(ours, gone.path))
			r = add(changes, gone, err);
	}
	for (size_t i = 0; r == 0 && i < ours->count; i++) {
		if (!is_same(&ours->items[i], find(theirs, ours->items[i].path)))
			r = add(changes, ours->items[i], err);
	}
	return r;
}

uint64_t inventory_volume_bytes(const struct inventory *inventory)
{
	uint64_t held = inventory->count * ENTRY_BYTES, bytes = VOLUME_BYTES_MIN;

	for (size_t i = 0; i < inventory->count; i++)
		held += MIN(inventory->items[i].size, VOLUME_BYTES_MAX);
	/* While a file is replaced, both versions may be there. */
	while (bytes < 2 * held + OVERHEAD_BYTES && bytes < VOLUME_BYTES_MAX)
		bytes *= 2;
	return MIN(bytes, VOLUME_BYTES_MAX);
}
