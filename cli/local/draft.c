#include "cli/local/draft.h"

#include <fcntl.h>
#include <stdio.h>

#include "cli/local/undo.h"
#include "lib/util.h"

static const struct draft *volatile current;

struct draft_name draft_name(void)
{
	unsigned long long unique;
	struct draft_name name;

	if (getentropy(&unique, sizeof(unique)) < 0)
		abort();
	snprintf(name.text, sizeof(name.text), ".kiln-%016llx", unique);
	return name;
}

static void remove_current(void)
{
	if (current)
		unlinkat(current->dir, current->name.text, 0);
}

static void begin(struct draft *draft, int dir)
{
	draft->dir = dir;
	draft->name = draft_name();
	current = draft;
	undo_on_signal(UNDO_DRAFT, remove_current);
}

int draft_file(struct draft *draft, int dir, mode_t mode)
{
	begin(draft, dir);
	draft->fd = openat(dir, draft->name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	return draft->fd < 0 ? -errno : 0;
}

int draft_link(struct draft *draft, int dir, const char *target)
{
	begin(draft, dir);
	return symlinkat(target, dir, draft->name.text) < 0 ? -errno : 0;
}

int draft_publish(struct draft *draft, const char *name)
{
	if ((draft->fd >= 0 && close(take_fd(&draft->fd)) < 0) ||
	    renameat(draft->dir, draft->name.text, draft->dir, name) < 0)
		return -errno;
	current = NULL;
	return 0;
}

void draft_done(struct draft *draft)
{
	close_fd(&draft->fd);
	remove_current();
	current = NULL;
}
