#include "guest/agent/file/match.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/agent/file/file_path.h"

struct search {
	int dir;
	char path[PATH_MAX];
	int depth;
	int entries;
	int matches;
	match_fn *found;
	void *argument;
	struct error *err;
};

/* What to look for in one directory. With no glob, everything; rest is for what matches. */
struct level {
	const char *glob;
	bool any_depth;
	const char *rest;
};

static int follow(struct search *s, const char *pattern);
static int list(struct search *s, const struct level *level);

static bool is_directory(const struct search *s, int flags)
{
	struct stat st;

	return fstatat(s->dir, s->path[0] ? s->path : ".", &st, flags) == 0 && S_ISDIR(st.st_mode);
}

static int append(struct search *s, const char *name)
{
	size_t len = strlen(s->path), room = sizeof(s->path) - len;
	bool slash = len > 0 && s->path[len - 1] != '/';

	if ((size_t)snprintf(s->path + len, room, "%s%s", slash ? "/" : "", name) >= room)
		return fail(s->err, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
	return 0;
}

/* The pattern is used up at s->path. */
static int arrive(struct search *s, int stat_flags)
{
	const struct level everything = { .glob = NULL };

	if (is_directory(s, stat_flags))
		return list(s, &everything);
	if (faccessat(s->dir, s->path, F_OK, 0) < 0 || is_directory(s, 0))
		return 0;
	s->matches++;
	return s->found(s->path, s->argument);
}

static int visit(struct search *s, const char *name, const struct level *level)
{
	if (!level->glob)
		return arrive(s, AT_SYMLINK_NOFOLLOW);
	if (fnmatch(level->glob, name, FNM_PERIOD) != 0)
		return 0;
	if (!level->any_depth)
		return level->rest[0] ? follow(s, level->rest) : arrive(s, AT_SYMLINK_NOFOLLOW);
	if (!is_directory(s, AT_SYMLINK_NOFOLLOW))
		return 0;

	int r = follow(s, level->rest);

	return r < 0 ? r : list(s, level);
}

static int list(struct search *s, const struct level *level)
{
	if (s->depth == MATCH_DEPTH_MAX)
		return fail(s->err, -ELOOP, "directories nest more than %d deep", MATCH_DEPTH_MAX);

	size_t len = strlen(s->path);
	cleanup_dir DIR *stream = dir_open(s->dir, len ? s->path : ".", true);
	const struct dirent *entry;
	int r = 0;

	if (!stream)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ?
			       0 :
			       fail(s->err, -errno, "%m");
	s->depth++;
	while (r == 0 && (entry = dir_next(stream))) {
		if (++s->entries > MATCH_ENTRIES_MAX)
			r = fail(s->err, -E2BIG, "the search passed %d entries", MATCH_ENTRIES_MAX);
		else if ((r = append(s, entry->d_name)) == 0)
			r = visit(s, entry->d_name, level);
		s->path[len] = '\0';
	}
	s->depth--;
	return r;
}

static bool is_any_depth(const char *pattern)
{
	return strncmp(pattern, "**", 2) == 0 && (pattern[2] == '/' || !pattern[2]);
}

static const char *after_part(const char *pattern)
{
	pattern += strcspn(pattern, "/");
	return pattern + strspn(pattern, "/");
}

static int follow_any_depth(struct search *s, const char *pattern)
{
	struct level level = { .glob = "*", .any_depth = true, .rest = pattern };

	while (is_any_depth(level.rest))
		level.rest = after_part(level.rest);
	if (!level.rest[0])
		return is_directory(s, 0) ? arrive(s, 0) : 0;

	/* None of the directories, then one more at a time. */
	size_t len = strlen(s->path);
	int r = follow(s, level.rest);

	s->path[len] = '\0';
	return r < 0 ? r : list(s, &level);
}

/* Goes on from s->path, and leaves it as it was. */
static int follow(struct search *s, const char *pattern)
{
	size_t len = strlen(s->path);
	char part[NAME_MAX + 1];
	int r = 0;

	for (; r == 0 && *pattern; pattern = after_part(pattern)) {
		size_t part_len = strcspn(pattern, "/");

		if (part_len > NAME_MAX)
			return fail(s->err, -ENAMETOOLONG, "a name is longer than %d bytes",
				    NAME_MAX);
		snprintf(part, sizeof(part), "%.*s", (int)part_len, pattern);
		if (strpbrk(part, "*?["))
			break;
		r = append(s, part);
	}
	if (r == 0 && !*pattern)
		r = arrive(s, 0);
	else if (r == 0 && is_any_depth(pattern))
		r = follow_any_depth(s, pattern);
	else if (r == 0)
		r = list(s, &(struct level){ .glob = part, .rest = after_part(pattern) });
	s->path[len] = '\0';
	return r;
}

int match_files(int dir, const char *pattern, match_fn *found, void *argument, struct error *err)
{
	struct search s = { .dir = dir, .found = found, .argument = argument, .err = err };
	int r;

	/* A name such as "data[1].csv" means the file, if there is one. */
	if (faccessat(dir, pattern, F_OK, 0) == 0) {
		r = append(&s, pattern);
		if (r == 0)
			r = arrive(&s, 0);
	} else {
		s.path[0] = pattern[0] == '/' ? '/' : '\0';
		r = pattern[0] ? follow(&s, pattern + strspn(pattern, "/")) : 0;
	}
	return r < 0 ? r : s.matches;
}
