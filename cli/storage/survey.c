#include "cli/storage/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <strings.h>

#include "cli/local/ignore.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/file.h"

#define RULES_BYTES_MAX (64 * MIB)
#define WITHOUT_GIT "`kiln volume push --all` sends everything, and needs no git"

/* Each repository has its own, and those of one around it do not reach in. */
struct rules {
	struct ignore ignore;
	size_t top_len; /* of its work tree's path */
};

struct survey {
	struct inventory *inventory;
	bool all;
	char path[2 * PATH_MAX]; /* in hand. It is absolute, but empty for "/" */
	size_t root_len;
	struct tree_entry entry;
	struct temp_tree no_repository;
};

static void rules_done(struct rules *rules)
{
	ignore_done(&rules->ignore);
}

void survey_describe(const struct stat *st, struct tree_entry *entry)
{
	/* ext4 holds no time before 1901. */
	struct timespec modified = { MAX(st->st_mtim.tv_sec, INT32_MIN + 1), st->st_mtim.tv_nsec };

	entry->type = S_ISREG(st->st_mode) ? TREE_FILE :
		      S_ISDIR(st->st_mode) ? TREE_DIRECTORY :
		      S_ISLNK(st->st_mode) ? TREE_SYMLINK :
					     TREE_OTHER;
	entry->mode = st->st_mode & 0777;
	entry->size = S_ISREG(st->st_mode) ? st->st_size : 0;
	entry->mtime_ns = timespec_ns(modified);
}

static int cannot_read(const struct survey *s, struct error *err)
{
	return fail(err, -errno, "cannot read %.300s: %m; mend that, or name it in .gitignore",
		    s->path);
}

/* Takes up the repository whose top is that start of the path. Returns 1, or 0 if there is none. */
__attribute__((noinline)) static int open_repository(const struct survey *s, size_t top_len,
						     struct rules *rules, struct error *err)
{
	cleanup_buf struct buf unused = BUF_INIT(2 * PATH_MAX);
	char top[PATH_MAX], dir[PATH_MAX + 8];
	struct git_place place = { .dir = dir, .work_tree = top };

	snprintf(top, sizeof(top), "%.*s/", (int)top_len, s->path);
	snprintf(dir, sizeof(dir), "%s.git", top);
	if (access(dir, F_OK) < 0)
		return 0;

	int r = git_run(&(struct git_place){}, GIT_WORDS("rev-parse", "--resolve-git-dir", dir), -1,
			&unused, err);

	if (r == -ECHILD)
		return 0;
	rules->top_len = top_len;
	r = r ?: ignore_read_index(&rules->ignore, &place, err);
	r = r ?: ignore_open(&rules->ignore, &place, err);
	return r < 0 ? fail(err, r, "cannot tell what %.150s ignores: %.250s; " WITHOUT_GIT, top,
			    err->text) :
		       1;
}

/* The nearest repository at or above the root, if that is its owner's and does not ignore it. */
static int open_enclosing(const struct survey *s, const struct stat *root, struct rules *rules,
			  struct error *err)
{
	char top[PATH_MAX];
	struct stat st;
	size_t len = s->root_len;
	int r;

	while ((r = open_repository(s, len, rules, err)) == 0 && len > 0) {
		len = (const char *)memrchr(s->path, '/', len) - s->path;
		snprintf(top, sizeof(top), "%.*s/", (int)len, s->path);
		if (stat(top, &st) < 0 || st.st_uid != root->st_uid || st.st_dev != root->st_dev)
			return 0;
	}
	if (r <= 0 || len == s->root_len)
		return r;
	r = ignore_check(&rules->ignore, s->path + len + 1, err);
	if (r > 0)
		ignore_done(&rules->ignore);
	return r < 0 ? r : !r;
}

static int open_first_rules(struct survey *s, int dir, struct rules *rules, struct error *err)
{
	struct git_place place = { .dir = s->no_repository.path,
				   .work_tree = s->root_len ? s->path : "/" };
	struct stat st;
	int r = fstat(dir, &st) < 0 ? cannot_read(s, err) : open_enclosing(s, &st, rules, err);

	if (r != 0)
		return MIN(r, 0);
	rules->top_len = s->root_len;
	r = git_make_empty(&s->no_repository, err) ?: ignore_open(&rules->ignore, &place, err);
	/* It may never be needed. */
	return r == GIT_MISSING ? 0 : r;
}

/* git takes these without a word and matches nothing, so what they were to keep here would go. */
static int check_rules_text(const struct survey *s, int dir, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(RULES_BYTES_MAX);
	int r = file_read(dir, ".gitignore", &text);
	size_t line = 1, returns = 0;

	if (r == -EMSGSIZE)
		return fail(err, r, "%.300s/.gitignore is over %llu MiB", s->path,
			    RULES_BYTES_MAX / MIB);
	if (r < 0)
		return fail(err, r, "cannot read %.300s/.gitignore: %s", s->path, strerror(-r));
	for (size_t i = 0; i < text.len; i++) {
		if (text.data[i] == '\0')
			return fail(err, -EILSEQ,
				    "%.300s/.gitignore, line %zu: git cannot read UTF-16 or a NUL, "
				    "and would ignore too little; save it as UTF-8",
				    s->path, line);
		line += text.data[i] == '\n';
		returns += text.data[i] == '\r' && i + 1 < text.len;
	}
	if (line == 1 && returns > 0)
		return fail(
			err, -EILSEQ,
			"%.300s/.gitignore, line 1: git cannot read lines that end in CR alone, "
			"and would ignore too little; save it with LF or CRLF",
			s->path);
	return 0;
}

static int check_rules_file(const struct survey *s, const struct rules *rules, int dir,
			    struct error *err)
{
	struct stat st;

	if (s->all || fstatat(dir, ".gitignore", &st, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (!rules->ignore.git.pid)
		return fail(
			err, GIT_MISSING,
			"%.300s/.gitignore needs git, which is not in PATH; install it. " WITHOUT_GIT,
			s->path);
	if (S_ISFIFO(st.st_mode))
		return fail(err, -EINVAL, "%.300s/.gitignore is a pipe, on which git would wait",
			    s->path);
	if (S_ISLNK(st.st_mode))
		say("%s/.gitignore is a link, from which git 2.32 and later take no rules",
		    s->path);
	return S_ISREG(st.st_mode) ? check_rules_text(s, dir, err) : 0;
}

static int add_entry(struct survey *s, int dir, const char *name, const struct stat *st,
		     struct error *err)
{
	struct tree_entry *entry = &s->entry;
	const char *path = s->path + s->root_len + 1;
	ssize_t len = S_ISLNK(st->st_mode) ? readlinkat(dir, name, entry->target, PATH_MAX - 1) : 0;

	if (len < 0)
		return cannot_read(s, err);
	entry->target[len] = '\0';
	memcpy(entry->path, path, strlen(path) + 1);
	survey_describe(st, entry);
	if (entry->type != TREE_OTHER)
		return tree_entry_check(entry, err) ?: inventory_add(s->inventory, entry, err);
	say("leaving out %s, which is a pipe, a socket or a device", s->path);
	return 0;
}

static int visit_directory(struct survey *s, struct rules *rules, int fd, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): tree_entry_check() bounds it
static int visit(struct survey *s, struct rules *rules, int dir, const char *name,
		 struct error *err)
{
	struct stat st;

	if (strlen(s->path) >= PATH_MAX - 1)
		return fail(err, -ENAMETOOLONG, "a path is over %d bytes: %.300s...", PATH_MAX - 2,
			    s->path);

	int r = ignore_check(&rules->ignore, s->path + rules->top_len + 1, err);

	if (r != 0)
		return MIN(r, 0);
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : cannot_read(s, err);
	r = add_entry(s, dir, name, &st, err);
	if (r < 0 || !S_ISDIR(st.st_mode))
		return r;

	__attribute__((cleanup(rules_done))) struct rules inner = {};

	r = s->all ? 0 : open_repository(s, strlen(s->path), &inner, err);
	return r < 0 ? r :
		       visit_directory(s, r ? &inner : rules,
				       openat(dir, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
				       err);
}

/* It takes the descriptor. */
// NOLINTNEXTLINE(misc-no-recursion): tree_entry_check() bounds it
static int visit_directory(struct survey *s, struct rules *rules, int fd, struct error *err)
{
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	size_t len = strlen(s->path);

	if (!listing) {
		close_fd(&fd);
		return cannot_read(s, err);
	}

	int r = check_rules_file(s, rules, fd, err);

	for (const struct dirent *item; r == 0 && (errno = 0, item = readdir(listing));) {
		const char *name = item->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    (!s->all && strcasecmp(name, ".git") == 0))
			continue;
		snprintf(s->path + len, sizeof(s->path) - len, "/%s", name);
		r = visit(s, rules, fd, name, err);
		s->path[len] = '\0';
	}
	r = r ?: errno ? cannot_read(s, err) : 0;
	closedir(listing);
	return r;
}

int survey(const char *root, bool all, struct inventory *inventory, struct error *err)
{
	struct survey s = { .inventory = inventory, .all = all, .no_repository = TEMP_TREE_INIT };
	cleanup_close int dir = open(root, O_DIRECTORY | O_CLOEXEC);
	struct rules rules = {};

	if (dir < 0)
		return fail(err, -errno, "cannot read %s: %m", root);
	s.root_len = snprintf(s.path, sizeof(s.path), "%s", strcmp(root, "/") == 0 ? "" : root);

	int r = all ? 0 : open_first_rules(&s, dir, &rules, err);

	r = r ?: visit_directory(&s, &rules, take_fd(&dir), err);
	rules_done(&rules);
	temp_tree_done(&s.no_repository);
	inventory_sort(inventory);
	return r;
}
