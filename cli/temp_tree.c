#include "cli/temp_tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "cli/undo.h"
#include "lib/util.h"

static const struct temp_tree *volatile current;

/* The kernel's linux_dirent64. A signal's handler cannot use readdir(), which allocates. */
struct listed {
	uint64_t inode, next;
	uint16_t size;
	uint8_t type;
	char name[];
};

// NOLINTNEXTLINE(misc-no-recursion): those who fill the tree bound its depth
static void remove_all(int parent, const char *name)
{
	if (unlinkat(parent, name, 0) == 0)
		return;

	cleanup_close int dir = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_Alignas(struct listed) char items[512];

	for (long len; (len = syscall(SYS_getdents64, dir, items, sizeof(items))) > 0;) {
		for (long at = 0; at < len;) {
			const struct listed *item = (const struct listed *)(items + at);

			if (strcmp(item->name, ".") != 0 && strcmp(item->name, "..") != 0)
				remove_all(dir, item->name);
			at += item->size;
		}
	}
	unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_current(void)
{
	if (current)
		remove_all(AT_FDCWD, current->path);
}

int temp_tree_make(struct temp_tree *tree, struct error *err)
{
	const char *base = getenv("TMPDIR");

	base = base && base[0] == '/' ? base : "/tmp";
	snprintf(tree->path, sizeof(tree->path), "%s/kiln-XXXXXX", base);
	undo_on_signal(UNDO_TEMP_TREE, remove_current);
	if (mkdtemp(tree->path)) {
		current = tree;
		tree->fd = open(tree->path, O_DIRECTORY | O_CLOEXEC);
	}
	return tree->fd < 0 ?
		       fail(err, -errno, "cannot make a directory in %s: %m; set TMPDIR", base) :
		       0;
}

void temp_tree_done(struct temp_tree *tree)
{
	close_fd(&tree->fd);
	if (current != tree)
		return;
	remove_current();
	current = NULL;
}
