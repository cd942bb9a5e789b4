#include "guest/agent/file/upload.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "guest/agent/confine/fence.h"
#include "guest/agent/file/file_path.h"
#include "lib/file.h"

struct opening {
	struct upload *upload;
	const struct context *context;
	char full[PATH_MAX];
	mode_t mode;
};

static int open_file(void *opening, struct error *err)
{
	/* Without O_NONBLOCK, a FIFO by that name would stop the agent. */
	const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	struct opening *o = opening;
	const struct context *c = o->context;
	struct upload *u = o->upload;
	const char *full = o->full;
	/* A link through /proc/self would show the command another file than the one approved. */
	bool is_approved = c->charter && c->charter->terms.approved;
	struct stat st;
	int r = path_make_parents(c, full, err);

	if (r < 0)
		return fail(err, r, "files: %s: %s", u->name, err->text);

	cleanup_close int fd = open(full, flags | O_CREAT | O_EXCL, 0600);
	bool made = fd >= 0;

	if (!made && errno == EEXIST)
		fd = open(full, flags | O_TRUNC | (is_approved ? O_NOFOLLOW : 0));
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, -errno, "files: %s: %m", u->name);
	if (!S_ISREG(st.st_mode))
		return fail(err, -EINVAL, "files: %s is not a regular file", u->name);
	if ((made && fchown(fd, c->account.uid, c->account.gid) < 0) || fchmod(fd, o->mode) < 0)
		return fail(err, -errno, "files: %s: %m", u->name);
	u->fd = take_fd(&fd);
	snprintf(u->made, sizeof(u->made), "%s", made ? full : "");
	return 0;
}

int upload_open(struct upload *u, const char *path, mode_t mode, const struct context *c,
		struct error *err)
{
	struct opening o = { .upload = u, .context = c, .mode = mode };
	int r = context_path(c, path, o.full, err);

	snprintf(u->name, sizeof(u->name), "%s", path);
	if (r < 0)
		return fail(err, r, "files: %s: %s", u->name, err->text);
	fence_prepare(c, o.full, FENCE_FILE);
	return fence_call(c, open_file, &o, err);
}

int upload_write(struct upload *u, struct span bytes, struct error *err)
{
	int r = write_all(u->fd, bytes.data, bytes.len);

	return r < 0 ? fail(err, r, "files: %s: %s", u->name, strerror(-r)) : 0;
}

static int remove_made(void *path, struct error *err)
{
	(void)err;
	return unlink(path);
}

void upload_abandon(struct upload *u, const struct context *c)
{
	if (u->fd < 0)
		return;
	(void)!ftruncate(u->fd, 0);
	close_fd(&u->fd);
	/* A command may have put a link in the path by now, so this too stays within the fence. */
	if (u->made[0])
		fence_call(c, remove_made, u->made, &(struct error){ "" });
}
