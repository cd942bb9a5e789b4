/* Lists a tree, or removes one. Neither follows a symbolic link that it finds there. */
#include "guest/agent/file/file_entry.h"
#include "guest/agent/file/file_path.h"
#include "guest/agent/file/files.h"
#include "guest/agent/file/names.h"

/* A long removal tells the host after each so many that it is still at work. */
#define PROGRESS_ENTRIES 4096

struct listing {
	struct errand *errand;
	uint32_t depth;
	size_t count;
	char path[PATH_MAX];
	struct entry_reader reader;
	struct files_msg message;
};

static int refuse_depth(const char *path, struct error *err)
{
	return fail(err, -ELOOP, "the tree is over %d directories deep at " PATH_FORMAT,
		    TREE_DEPTH_MAX, path);
}

static int read_names(struct listing *l, uint32_t level, struct names *names, struct error *err)
{
	cleanup_dir DIR *dir = dir_open(AT_FDCWD, l->path, level == 1);
	int r = dir ? names_read(names, dir, LIST_ENTRIES_MAX - l->count) : -errno;

	/* One that has gone since its parent was read has nothing in it. */
	if (level > 1 && (r == -ENOENT || r == -ENOTDIR))
		return 0;
	if (r == -E2BIG)
		return fail(err, r, "the listing has over %d entries; ask for less depth",
			    LIST_ENTRIES_MAX);
	l->count += names->count;
	return r < 0 ? path_fail(err, r, "list", l->path) : 0;
}

static int list_directory(struct listing *l, uint32_t level, struct error *err);

static int list_entry(struct listing *l, uint32_t level, struct error *err)
{
	int r = entry_read(&l->reader, l->path, false, &l->message.entry);

	if (r < 0)
		return r == -ENOENT ? 0 : path_fail(err, r, "look at", l->path);
	if ((r = files_tell(l->errand, &l->message, err)) < 0)
		return r;
	return S_ISDIR(l->message.entry.mode) && level < l->depth ?
		       list_directory(l, level + 1, err) :
		       0;
}

static int list_directory(struct listing *l, uint32_t level, struct error *err)
{
	cleanup_names struct names names = { 0 };
	int r = level > TREE_DEPTH_MAX ? refuse_depth(l->path, err) :
					 read_names(l, level, &names, err);

	for (size_t i = 0; r == 0 && i < names.count; i++) {
		if ((r = path_append(l->path, names.sorted[i])) < 0)
			return path_fail(err, r, "list", l->path);
		r = list_entry(l, level, err);
		path_ascend(l->path);
	}
	return r;
}

int files_list(struct errand *e, const struct files_ask *ask, struct error *err)
{
	struct listing l = {
		.errand = e,
		.depth = ask->depth,
		.reader = ENTRY_READER_INIT,
		.message.type = FILES_ENTRY,
	};

	memcpy(l.path, ask->path, sizeof(l.path));
	return list_directory(&l, 1, err);
}

struct removal {
	struct errand *errand;
	const char *root;
	size_t count;
};

/* The removal goes on even if nobody is left to hear of it. */
static void tell_progress(struct errand *e)
{
	static const struct files_msg progress = { .type = FILES_PROGRESS };
	struct error ignored;

	if (files_tell(e, &progress, &ignored) == 0)
		errand_flush(e, &ignored);
}

/* Goes by descriptors, so a directory that is swapped for a link meanwhile leads nowhere. */
static int remove_at(struct removal *rm, int parent, const char *name, int level, struct error *err)
{
	if (++rm->count > REMOVE_ENTRIES_MAX)
		return fail(err, -E2BIG, PATH_FORMAT " has over %d entries; that many are removed",
			    rm->root, REMOVE_ENTRIES_MAX);
	if (rm->count % PROGRESS_ENTRIES == 0)
		tell_progress(rm->errand);
	/* A mount point says EBUSY here, before anything in it is touched. */
	if (unlinkat(parent, name, 0) == 0 ||
	    (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0) || errno == ENOENT)
		return 0;
	if (errno != ENOTEMPTY)
		return path_fail(err, -errno, "remove", name);
	if (level > TREE_DEPTH_MAX)
		return refuse_depth(rm->root, err);

	cleanup_dir DIR *dir = dir_open(parent, name, false);
	const struct dirent *item;
	int r = 0;

	while (r == 0 && dir && (item = dir_next(dir)))
		r = remove_at(rm, dirfd(dir), item->d_name, level + 1, err);
	if (r == 0 && (!dir || unlinkat(parent, name, AT_REMOVEDIR) < 0) && errno != ENOENT)
		return path_fail(err, -errno, "remove", name);
	return r;
}

int files_remove_at(struct errand *e, int parent, const char *name, struct error *err)
{
	return remove_at(&(struct removal){ .errand = e, .root = name }, parent, name, 1, err);
}

int files_remove(struct errand *e, const struct files_ask *ask, struct error *err)
{
	struct stat st;

	if (!ask->path[1])
		return fail(err, -EINVAL, "the root directory cannot be removed");
	if (lstat(ask->path, &st) < 0) {
		int r = path_lookup_error();

		return r == -ENOENT && !ask->strict ? 0 : path_fail(err, r, "remove", ask->path);
	}
	return files_remove_at(e, AT_FDCWD, ask->path, err);
}
