/* Takes a request to its operation. Those that are a single system call are here too. */
#include "guest/agent/file/files.h"

#include <stdio.h>
#include <sys/stat.h>

#include "guest/agent/confine/fence.h"
#include "guest/agent/file/file_entry.h"
#include "guest/agent/file/file_path.h"

int files_tell(struct errand *e, const struct files_msg *m, struct error *err)
{
	int r = agent_put_family(&e->out, AGENT_FILES, files_msg_fields, m);

	if (r < 0)
		return fail(err, r, "make a reply: %s", strerror(-r));
	return e->out.len >= AGENT_DATA_MAX ? errand_flush(e, err) : 0;
}

int files_tell_entry(struct errand *e, const char *path, bool follow, struct error *err)
{
	struct entry_reader reader = ENTRY_READER_INIT;
	struct files_msg m = { .type = FILES_ENTRY };
	int r = entry_read(&reader, path, follow, &m.entry);

	return r < 0 ? path_fail(err, r, "look at", path) : files_tell(e, &m, err);
}

static int files_stat(struct errand *e, const struct files_ask *ask, struct error *err)
{
	return files_tell_entry(e, ask->path, ask->follow, err);
}

static int own(const struct errand *e, const char *path)
{
	return lchown(path, e->context.account.uid, e->context.account.gid);
}

static int files_mkdir(struct errand *e, const struct files_ask *ask, struct error *err)
{
	bool has_mode = ask->mode != MODE_UNSPECIFIED;
	int r = path_make_parents(&e->context, ask->path, err);
	struct stat st;

	if (r < 0)
		return r;
	if (mkdir(ask->path, has_mode ? 0700 : 0755) == 0) {
		if (own(e, ask->path) < 0 || (has_mode && chmod(ask->path, ask->mode) < 0))
			return path_fail(err, -errno, "make the directory", ask->path);
	} else if (errno != EEXIST) {
		return path_fail(err, -errno, "make the directory", ask->path);
	} else if (stat(ask->path, &st) < 0 || !S_ISDIR(st.st_mode)) {
		/* To a strict caller, EEXIST means that the directory is there. */
		return fail(err, ask->strict ? -ENOTDIR : -EEXIST,
			    PATH_FORMAT " exists and is not a directory", ask->path);
	} else if (ask->strict) {
		return fail(err, -EEXIST, "the directory " PATH_FORMAT " exists", ask->path);
	}
	return files_tell_entry(e, ask->path, true, err);
}

static int files_move(struct errand *e, const struct files_ask *ask, struct error *err)
{
	char to[PATH_MAX];
	struct stat st;
	int r;

	if (lstat(ask->path, &st) < 0)
		return path_fail(err, path_lookup_error(), "move", ask->path);
	if (!S_ISDIR(st.st_mode) && path_names_directory(ask->other))
		return fail(err, -ENOTDIR, PATH_FORMAT " names a directory; add the file's name",
			    ask->other);
	if ((r = path_resolve(e->context.account.home, ask->other, to, err)) < 0 ||
	    (r = path_make_parents(&e->context, to, err)) < 0)
		return r;
	if (rename(ask->path, to) < 0)
		return fail(err, -errno, "move %.200s to %.200s: %s", ask->path, to,
			    errno == EXDEV ? "they are on different file systems" :
					     strerror(errno));
	return files_tell_entry(e, to, false, err);
}

static int files_symlink(struct errand *e, const struct files_ask *ask, struct error *err)
{
	int r = path_make_parents(&e->context, ask->path, err);

	if (r < 0)
		return r;
	if (symlink(ask->other, ask->path) < 0 || own(e, ask->path) < 0)
		return path_fail(err, -errno, "make the link", ask->path);
	return files_tell_entry(e, ask->path, false, err);
}

static file_operation_fn *const operations[FILES_MSG_TYPES] = {
	[FILES_READ] = files_read,
	[FILES_WRITE] = files_write,
	[FILES_STAT] = files_stat,
	[FILES_LIST] = files_list,
	[FILES_MKDIR] = files_mkdir,
	[FILES_MOVE] = files_move,
	[FILES_SYMLINK] = files_symlink,
	[FILES_REMOVE] = files_remove,
	[FILES_WATCH] = files_watch,
	[FILES_WATCHER_START] = files_watcher_start,
	[FILES_WATCHER_POLL] = files_watcher_poll,
	[FILES_WATCHER_STOP] = files_watcher_stop,
};

/* Landlock lets anybody look at a file's attributes, and watch it. */
static int check_readable(const char *path, struct error *err)
{
	struct stat st;

	if (stat(path, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)))
		return 0;

	cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return fd < 0 && errno == EACCES ? path_fail(err, -EACCES, "look at", path) : 0;
}

static int keep_terms(const struct context *c, struct files_msg *m, struct error *err)
{
	bool looks = m->type == FILES_WATCH || m->type == FILES_WATCHER_START ||
		     m->type == FILES_STAT;

	if (m->type == FILES_WRITE)
		fence_prepare(c, m->ask.path, FENCE_FILE);
	if (m->type == FILES_MKDIR && fence_prepare(c, m->ask.path, FENCE_DIRECTORY))
		m->ask.strict = false;

	int r = fence_this_thread(c, err);

	return r == 0 && looks && context_is_confined(c) ? check_readable(m->ask.path, err) : r;
}

int files_serve(struct errand *e, struct span request, struct error *err)
{
	char path[PATH_MAX];
	struct files_msg m;
	int r;

	if (wire_decode(files_msg_fields, &m, request) < 0 || !operations[m.type])
		return fail(err, -EBADMSG, "the agent got a bad request about files");
	if ((m.type == FILES_WRITE || m.type == FILES_SYMLINK) && path_names_directory(m.ask.path))
		return fail(err, -EISDIR, PATH_FORMAT " names a directory", m.ask.path);
	if ((r = path_resolve(e->context.account.home, m.ask.path, path, err)) < 0)
		return r;
	memcpy(m.ask.path, path, strlen(path) + 1);
	if ((r = keep_terms(&e->context, &m, err)) < 0 ||
	    (r = operations[m.type](e, &m.ask, err)) < 0)
		return r;
	r = agent_put_mark(&e->out, AGENT_DONE);
	return r < 0 ? fail(err, r, "make a reply: %s", strerror(-r)) : 0;
}
