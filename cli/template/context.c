#include "cli/template/context.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "cli/local/files.h"
#include "cli/storage/push.h"
#include "cli/storage/survey.h"
#include "cli/terminal/text.h"
#include "lib/sha256.h"

#define LINKS_MAX 40
/* Globs over links that lead back up could go on almost for ever. */
#define LOOKS_MAX (4 * TREE_ENTRIES_MAX)
#define READ_BYTES (64 * KIB)

struct walk {
	const struct context *context;
	struct selection *selection;
	struct error *err;
	bool globs;
};

/* A path from the top with no link in it, and what is there. */
struct spot {
	char path[PATH_MAX];
	struct stat st;
};

typedef int name_fn(struct walk *w, struct spot *dir, const char *name, const char *pattern);

int context_open(struct context *context, const char *path, struct error *err)
{
	int r = push_find_root(path, context->path, err);

	if (r < 0)
		return r;
	context->dir = open(context->path, O_DIRECTORY | O_CLOEXEC);
	return context->dir < 0 ? fail(err, -errno, "cannot read %s: %m", path) : 0;
}

int context_read_ignore(struct context *context, const char *dockerfile, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(DOCKERIGNORE_BYTES_MAX);
	char path[PATH_MAX + NAME_MAX];

	snprintf(path, sizeof(path), "%s.dockerignore", dockerfile);
	if (!files_exist(path))
		snprintf(path, sizeof(path), "%s/.dockerignore", context->path);
	if (!files_exist(path))
		return 0;
	return files_read(path, &text, err) ?:
		       dockerignore_parse(&context->ignore, path, buf_span(&text), err);
}

void context_done(struct context *context)
{
	close_fd(&context->dir);
	dockerignore_done(&context->ignore);
}

void selection_done(struct selection *selection)
{
	inventory_done(&selection->inventory);
	json_decref(selection->paths);
	*selection = (struct selection){};
}

static int cannot_read(const struct context *context, const char *path, struct error *err)
{
	return fail(err, -errno, "cannot read %.150s/%.200s: %m", context->path, path);
}

static enum ignored ignored(const struct walk *w, const struct spot *at)
{
	return at->path[0] ? dockerignore_check(&w->context->ignore, at->path) : IGNORED_NOT;
}

/* These two return 1, 0 if nothing is there, or an error. */
static int look(struct walk *w, struct spot *at)
{
	if (++w->selection->looks > LOOKS_MAX)
		return fail(w->err, -E2BIG, "one COPY may look at up to %d files", LOOKS_MAX);
	if (fstatat(w->context->dir, at->path[0] ? at->path : ".", &at->st, AT_SYMLINK_NOFOLLOW) ==
	    0)
		return 1;
	return errno == ENOENT || errno == ENOTDIR ? 0 : cannot_read(w->context, at->path, w->err);
}

static int descend(struct walk *w, struct spot *at, const char *name)
{
	size_t len = strlen(at->path), room = sizeof(at->path) - len;

	if ((size_t)snprintf(at->path + len, room, "%s%s", len ? "/" : "", name) >= room)
		return fail(w->err, -ENAMETOOLONG, "a path is over %d bytes: %.300s...",
			    PATH_MAX - 1, at->path);
	return look(w, at);
}

static void ascend(struct spot *at)
{
	*(strrchr(at->path, '/') ?: at->path) = '\0';
}

static int describe(const struct context *context, const char *path, struct tree_entry *entry,
		    struct error *err)
{
	struct stat st;

	if (fstatat(context->dir, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return cannot_read(context, path, err);

	ssize_t len = S_ISLNK(st.st_mode) ?
			      readlinkat(context->dir, path, entry->target, PATH_MAX - 1) :
			      0;

	if (len < 0)
		return cannot_read(context, path, err);
	entry->target[len] = '\0';
	snprintf(entry->path, sizeof(entry->path), "%s", path);
	survey_describe(&st, entry);
	entry->mode = st.st_mode & 07777;
	return 0;
}

static bool is_selected(const struct walk *w, const struct spot *at)
{
	return !at->path[0] || json_object_get(w->selection->paths, at->path);
}

/* With the directories above it. Apart, to keep its paths out of each level's stack. */
__attribute__((noinline)) static int add(struct walk *w, const struct spot *what)
{
	struct tree_entry entry;

	for (struct spot at = *what; !is_selected(w, &at); ascend(&at)) {
		int r = describe(w->context, at.path, &entry, w->err) ?:
				tree_entry_check(&entry, w->err);

		r = r ?: inventory_add(&w->selection->inventory, &entry, w->err);
		if (r == -E2BIG)
			return fail(w->err, r,
				    "one COPY takes up to %d files, with %llu MiB of names",
				    TREE_ENTRIES_MAX, INVENTORY_TEXT_MAX / MIB);
		if (r < 0)
			return r;
		if (json_object_set_nocheck(w->selection->paths, at.path, json_true()) < 0)
			return fail(w->err, -ENOMEM, "out of memory");
	}
	return 0;
}

/* Returns the sum of what it returns for each name in the directory, or its first error. */
static int for_each_name(struct walk *w, struct spot *dir, name_fn *visit, const char *pattern)
{
	int fd = openat(w->context->dir, dir->path[0] ? dir->path : ".",
			O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	int sum = 0;

	if (!listing) {
		close_fd(&fd);
		return cannot_read(w->context, dir->path, w->err);
	}
	for (const struct dirent *item; sum >= 0 && (errno = 0, item = readdir(listing));) {
		if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
			continue;

		int r = visit(w, dir, item->d_name, pattern);

		sum = r < 0 ? r : sum + r;
	}
	if (sum >= 0 && errno)
		sum = cannot_read(w->context, dir->path, w->err);
	closedir(listing);
	return sum;
}

static name_fn add_child;

static int add_tree(struct walk *w, struct spot *at)
{
	enum ignored verdict = ignored(w, at);
	mode_t mode = at->st.st_mode;

	if (verdict == IGNORED_WHOLLY)
		return 0;
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
		if (verdict == IGNORED_NOT)
			say("leaving out %s, which is a pipe, a socket or a device", at->path);
		return 0;
	}

	int r = verdict == IGNORED_NOT ? add(w, at) : 0;

	return r < 0 || !S_ISDIR(mode) ? r : for_each_name(w, at, add_child, NULL);
}

static int add_child(struct walk *w, struct spot *at, const char *name, const char *pattern)
{
	int r = descend(w, at, name);

	(void)pattern;
	r = r > 0 ? add_tree(w, at) : r;
	ascend(at);
	return r;
}

/* As descend(), but on to where a link leads. */
// NOLINTNEXTLINE(misc-no-recursion): LINKS_MAX bounds it
static int enter(struct walk *w, struct spot *at, const char *name, int *links)
{
	if (strcmp(name, "..") == 0)
		ascend(at);
	if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return look(w, at);

	int r = descend(w, at, name);
	struct tree_entry link = {};

	if (r <= 0 || !S_ISLNK(at->st.st_mode))
		return r;
	if (ignored(w, at) != IGNORED_NOT)
		return 0;
	if (++*links > LINKS_MAX)
		return fail(w->err, -ELOOP, "%.300s leads through over %d links", at->path,
			    LINKS_MAX);
	r = add(w, at) ?: describe(w->context, at->path, &link, w->err);
	if (r < 0)
		return r;
	ascend(at);
	if (link.target[0] == '/')
		at->path[0] = '\0';
	r = 1;
	for (char *rest = link.target; r > 0 && rest;)
		r = enter(w, at, strsep(&rest, "/"), links);
	return r;
}

static name_fn select_if_matching;

/* Goes to the name, and there selects what the rest of the source says. */
// NOLINTNEXTLINE(misc-no-recursion): the source's length bounds it
static int select_from(struct walk *w, const struct spot *dir, const char *name, const char *rest)
{
	struct spot at = *dir;
	int links = 0, r = enter(w, &at, name, &links);
	size_t len = strcspn(rest, "/");
	char next[NAME_MAX + 1] = "";

	if (r <= 0)
		return r;
	if (!rest[0])
		return add_tree(w, &at) ?: is_selected(w, &at);
	if (!S_ISDIR(at.st.st_mode) || ignored(w, &at) == IGNORED_WHOLLY || len > NAME_MAX)
		return 0;
	memcpy(next, rest, len);
	if (w->globs && strpbrk(next, GLOB_MARKS))
		return for_each_name(w, &at, select_if_matching, rest);
	return select_from(w, &at, next, rest + len + (rest[len] == '/'));
}

static int select_if_matching(struct walk *w, struct spot *dir, const char *name,
			      const char *pattern)
{
	size_t len = strcspn(pattern, "/");
	char glob[NAME_MAX + 1] = "";

	memcpy(glob, pattern, len);
	if (fnmatch(glob, name, 0) != 0)
		return 0;
	return select_from(w, dir, name, pattern + len + (pattern[len] == '/'));
}

int context_select(const struct context *context, const char *source, struct selection *selection,
		   struct error *err)
{
	struct walk w = { context, selection, err, false };
	int parts = 1;

	for (const char *at = source; (at = strchr(at, '/')); at++)
		parts++;
	if (parts > TREE_NAMES_MAX)
		return fail(err, -E2BIG, "a source may have up to %d parts", TREE_NAMES_MAX);
	selection->paths = selection->paths ?: json_object();

	int r = select_from(&w, &(struct spot){}, "", source);

	/* As on the node, a file that has just that name comes first. */
	w.globs = strpbrk(source, GLOB_MARKS);
	if (r == 0 && w.globs)
		r = select_from(&w, &(struct spot){}, "", source);
	inventory_sort(&selection->inventory);
	return r;
}

static int hash_contents(const struct context *context, const struct inventory_item *item,
			 struct sha256 *sha, struct error *err)
{
	cleanup_close int fd = openat(context->dir, item->path,
				      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint8_t bytes[READ_BYTES];
	ssize_t n = -1;

	while (fd >= 0 && (n = read(fd, bytes, sizeof(bytes))) > 0)
		sha256_add(sha, bytes, n);
	return n < 0 ? cannot_read(context, item->path, err) : 0;
}

int context_digest(const struct context *context, const struct selection *selection,
		   char digest[DIGEST_SIZE], struct error *err)
{
	struct sha256 sha;
	int r = 0;

	sha256_init(&sha);
	sha256_add(&sha, "kiln tree", sizeof("kiln tree"));
	for (size_t i = 0; r == 0 && i < selection->inventory.count; i++) {
		const struct inventory_item *item = &selection->inventory.items[i];
		uint64_t numbers[] = { item->type, item->mode, item->size };

		sha256_add(&sha, numbers, sizeof(numbers));
		sha256_add(&sha, item->path, strlen(item->path) + 1);
		sha256_add(&sha, item->target, strlen(item->target) + 1);
		if (item->type == TREE_FILE)
			r = hash_contents(context, item, &sha, err);
	}
	sha256_finish(&sha, digest);
	return r ?: context_check(context, selection, err);
}

int context_check(const struct context *context, const struct selection *selection,
		  struct error *err)
{
	struct tree_entry now = {};

	for (size_t i = 0; i < selection->inventory.count; i++) {
		const struct inventory_item *was = &selection->inventory.items[i];
		int r = describe(context, was->path, &now, err);

		if (r < 0)
			return r;
		if (now.type != was->type || now.mode != was->mode || now.size != was->size ||
		    strcmp(now.target, was->target) != 0 ||
		    (now.type == TREE_FILE && now.mtime_ns != was->mtime_ns))
			return fail(err, -ESTALE,
				    "%.300s changed while it was read; try again, or name it in "
				    ".dockerignore",
				    was->path);
	}
	return 0;
}
