#include "lib/storage/tree_entry.h"

#include "lib/util.h"

int tree_entry_check(const struct tree_entry *entry, struct error *err)
{
	const char *name = entry->path;

	for (int count = 1;; count++) {
		size_t len = strcspn(name, "/");

		if (len <= 2 && strspn(name, ".") == len)
			return fail(
				err, -EINVAL,
				"the path \"%.200s\" must be relative, with no empty, . or .. part",
				entry->path);
		if (len > NAME_MAX || count > TREE_NAMES_MAX)
			return fail(
				err, -EINVAL,
				"the path \"%.200s\" has over %d names, or one of over %d bytes",
				entry->path, TREE_NAMES_MAX, NAME_MAX);
		if (!name[len])
			break;
		name += len + 1;
	}
	if (entry->type == TREE_SYMLINK && !entry->target[0])
		return fail(err, -EINVAL, "the link \"%.200s\" needs a target", entry->path);
	return 0;
}

void tree_entry_fields(struct wire *w, struct tree_entry *entry)
{
	struct error ignored;

	wire_count(w, &entry->type, TREE_TYPES - 1);
	wire_count(w, &entry->mode, 07777);
	wire_u64(w, (uint64_t *)&entry->mtime_ns);
	wire_bounded(w, &entry->size, INT64_MAX);
	WIRE_TEXT(w, entry->path);
	WIRE_TEXT(w, entry->target);
	wire_check(w, w->error || tree_entry_check(entry, &ignored) == 0);
}
