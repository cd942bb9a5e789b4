#include "cli/local/temp_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/local/temp_file.h"
#include "cli/local/undo.h"
#include "lib/util.h"

static const struct temp_tree *volatile current;

// NOLINTNEXTLINE(misc-no-recursion): those who fill the tree bound its depth
static void remove_all(int parent, const char *name)
{
	if (unlinkat(parent, name, 0) == 0)
		return;

	int dir = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *listing = dir < 0 ? NULL : fdopendir(dir);

	if (!listing) {
		close_fd(&dir);
		return;
	}
	for (const struct dirent *item; (item = readdir(listing));)
		if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
			remove_all(dir, item->d_name);
	closedir(listing);
	unlinkat(parent, name, AT_REMOVEDIR);
}

/* For a signal's handler, which cannot list a directory: that allocates. A plain spawn does not. */
static void remove_current(void)
{
	pid_t pid;

	if (current &&
	    posix_spawnp(&pid, "rm", NULL, NULL,
			 (char *[]){ "rm", "-rf", (char *)current->path, NULL }, environ) == 0)
		waitpid(pid, NULL, 0);
}

int temp_tree_make(struct temp_tree *tree, struct error *err)
{
	const char *base = temp_base("/tmp");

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
	remove_all(AT_FDCWD, tree->path);
	current = NULL;
}
