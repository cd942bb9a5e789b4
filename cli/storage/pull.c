#include "cli/storage/pull.h"

#include <fcntl.h>

#include "cli/local/below.h"
#include "cli/storage/copy_out.h"
#include "lib/clock.h"
#include "lib/file.h"

static void leave_entry(struct pull *pull)
{
	draft_done(&pull->draft);
	close_fd(&pull->dir);
}

void pull_done(struct pull *pull)
{
	leave_entry(pull);
	close_fd(&pull->top);
}

int pull_open(struct pull *pull, struct error *err)
{
	struct stat st;

	if (copy_check_target(pull->target, &st, err) < 0)
		return -EDESTADDRREQ;
	if (mkdir(pull->target, 0777) == 0 || errno == EEXIST)
		pull->top = open(pull->target, O_SEARCH | O_DIRECTORY | O_CLOEXEC);
	return pull->top < 0 ? fail(err, -errno, "cannot write in %s: %m", pull->target) : 0;
}

static int begin_entry(struct pull *pull, const struct tree_entry *entry, struct error *err)
{
	static const mode_t kinds[TREE_TYPES] = {
		[TREE_FILE] = S_IFREG, [TREE_DIRECTORY] = S_IFDIR, [TREE_SYMLINK] = S_IFLNK
	};
	struct copy *copy = &pull->copy;
	mode_t mode = entry->mode & 0777;
	int r = copy_path_set(&copy->local, pull->target, err);

	r = r ?: copy_path_add(&copy->local, entry->path, err);
	if (r < 0)
		return r;
	if (!kinds[entry->type]) {
		copy_note_special(copy, entry->path);
		return 0;
	}
	r = below_open_parent(pull->top, entry->path, true, &pull->name, err);
	if (r < 0)
		return fail(err, r, "cannot write %.200s: %s", copy->local.text, err->text);
	pull->dir = r;
	if (copy_check_place(copy, kinds[entry->type], pull->dir, pull->name, err) < 0)
		return -EEXIST;
	if (entry->type == TREE_SYMLINK)
		return copy_make_link(copy, entry->target, pull->dir, pull->name, err);
	if (entry->type == TREE_DIRECTORY) {
		/* What goes in it may come at any time. */
		if (mkdirat(pull->dir, pull->name, mode | S_IRWXU) < 0 && errno != EEXIST)
			return copy_fail(copy, -errno, "make", err);
		copy->progress.directories++;
		return 0;
	}
	progress_begin_file(&copy->progress, copy->local.text, entry->size);
	r = draft_file(&pull->draft, pull->dir, mode);
	return r < 0 ? copy_fail(copy, r, "write", err) : 0;
}

/* It keeps its time, so that a push need not send it back. */
static int end_file(struct pull *pull, int64_t mtime_ns)
{
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, timespec_of_ns(mtime_ns) };

	if (mtime_ns != TREE_NO_TIME)
		futimens(pull->draft.fd, times);

	int r = draft_publish(&pull->draft, pull->name);

	progress_end_file(&pull->copy.progress, r == 0);
	return r;
}

static int add_to_file(struct pull *pull, const struct tree_reader *reader, struct span data,
		       struct error *err)
{
	int r = write_all(pull->draft.fd, data.data, data.len);

	progress_add(&pull->copy.progress, data.len);
	if (r == 0 && reader->left == 0)
		r = end_file(pull, reader->entry.mtime_ns);
	return r < 0 ? copy_fail(&pull->copy, r, "write", err) : 0;
}

int pull_take(void *context, const struct tree_reader *reader, struct span data, struct error *err)
{
	struct pull *pull = context;
	int r = data.len == 0 ? begin_entry(pull, &reader->entry, err) : 0;

	if (r == 0 && pull->draft.fd >= 0)
		r = add_to_file(pull, reader, data, err);
	if (r < 0 || reader->left == 0)
		leave_entry(pull);
	return copy_go_on(&pull->copy, r, err);
}
