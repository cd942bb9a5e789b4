/* Copies from this machine into a sandbox. No link below a source is followed. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "cli/local/draft.h"
#include "cli/storage/copy.h"

#define STEP_BYTES (64 * KIB)

/* Whatever fails, the body gets no end, and so the sandbox keeps what it had. */
static int send_more(struct copy *copy, int fd, struct error *err)
{
	static uint8_t data[STEP_BYTES];
	ssize_t n = read(fd, data, sizeof(data));

	if (n < 0)
		return errno == EAGAIN ? 0 : copy_fail(copy, -errno, "read", err);
	progress_add(&copy->progress, n);
	return api_send(&copy->api, span_of(data, n), err);
}

int copy_send(struct copy *copy, int fd, bool is_ready, struct error *err)
{
	struct api *api = &copy->api;
	int r = 0;

	while (r == 0 && !api->reply.complete) {
		bool has_room = api->body_open && tls_unsent(api->connection.tls) < STEP_BYTES;
		struct pollfd readable = { .fd = has_room ? fd : -1, .events = POLLIN };

		/* So a short file leaves with its head and its end, in one write. */
		if (!has_room || !is_ready)
			r = api_step(api, &readable, 1,
				     has_room	   ? -1 :
				     copy->wait_ms ?:
						     API_SANDBOX_MS,
				     err);
		if (r == 0 && has_room && (is_ready || readable.revents))
			r = send_more(copy, fd, err);
	}
	return r;
}

/* Unless it keeps_mode, the file has the mode that it had in the sandbox, or the usual one. */
static int send_file(struct copy *copy, int fd, bool keeps_mode, struct error *err)
{
	char mode[16];
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return copy_fail(copy, -errno, "read", err);
	snprintf(mode, sizeof(mode), "%u", st.st_mode & 0777);
	progress_begin_file(&copy->progress, copy->local.text,
			    S_ISREG(st.st_mode) ? st.st_size : 0);

	int r = copy_route(copy, "/files", "mode", keeps_mode ? mode : NULL, err);

	r = r ?: api_upload(&copy->api, copy->route.text, err);
	r = r ?: copy_send(copy, fd, S_ISREG(st.st_mode), err);
	if (r == 0 && copy->api.body_open)
		r = fail(err, -EBADMSG, "the node answered before it had all of the file");
	progress_end_file(&copy->progress, r == 0);
	return r;
}

static json_t *bytes_of(const char *text)
{
	return json_from_bytes(span_text(text));
}

static int make_link(struct copy *copy, const char *path, const char *target, struct error *err)
{
	return copy_post(copy, "/files/symlink",
			 json_pack("{s:o,s:o}", "path", bytes_of(path), "target", bytes_of(target)),
			 err);
}

/* By a move, since a removal would take a whole directory. */
static int replace_with_link(struct copy *copy, const char *target, struct error *err)
{
	struct copy_path draft = copy->remote;
	char *slash = strrchr(draft.text, '/');
	struct guest_entry old;
	int r = copy_stat(copy, false, &old, err);

	if (r == 0 && S_ISDIR(old.mode))
		return fail(err, -EISDIR, "%s is a directory in the sandbox, and a link here",
			    copy->remote.text);
	*(slash ? slash + 1 : draft.text) = '\0';
	r = r ?: copy_path_add(&draft, draft_name().text, err);
	r = r ?: make_link(copy, draft.text, target, err);
	return r     ?:
		       copy_post(copy, "/files/move",
				 json_pack("{s:o,s:o}", "from", bytes_of(draft.text), "to",
					   bytes_of(copy->remote.text)),
				 err);
}

/* Apart, to keep its paths out of each level's stack. */
__attribute__((noinline)) static int send_link(struct copy *copy, int dir, const char *name,
					       struct error *err)
{
	char target[PATH_MAX] = "";

	if (readlinkat(dir, name, target, sizeof(target) - 1) < 0)
		return copy_fail(copy, -errno, "read", err);

	int r = make_link(copy, copy->remote.text, target, err);

	if (r == -EREMOTEIO && reply_refused_as(&copy->api.reply, "exists"))
		r = replace_with_link(copy, target, err);
	copy->progress.links += r == 0;
	return r;
}

static int send_entry(struct copy *copy, int dir, const char *name, bool follow, int depth,
		      struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int send_children(struct copy *copy, DIR *listing, int depth, struct error *err)
{
	size_t remote_len = strlen(copy->remote.text), local_len = strlen(copy->local.text);
	const struct dirent *item;

	while ((errno = 0, item = readdir(listing))) {
		if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
			continue;

		int r = copy_path_add(&copy->remote, item->d_name, err);

		r = r ?: copy_path_add(&copy->local, item->d_name, err);
		r = r ?: send_entry(copy, dirfd(listing), item->d_name, false, depth + 1, err);
		copy->remote.text[remote_len] = copy->local.text[local_len] = '\0';
		if (copy_go_on(copy, r, err) < 0)
			return r;
	}
	return errno ? copy_fail(copy, -errno, "read", err) : 0;
}

/* It takes the descriptor. */
// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int send_directory(struct copy *copy, int fd, mode_t mode, int depth, struct error *err)
{
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing) {
		close_fd(&fd);
		return copy_fail(copy, -errno, "read", err);
	}

	int r = copy_post(copy, "/files/mkdir",
			  json_pack("{s:o,s:i}", "path", bytes_of(copy->remote.text), "mode",
				    (int)(mode & 0777)),
			  err);

	copy->progress.directories += r == 0;
	r = r ?: send_children(copy, listing, depth, err);
	closedir(listing);
	return r;
}

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int send_entry(struct copy *copy, int dir, const char *name, bool follow, int depth,
		      struct error *err)
{
	int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW);
	struct stat st;

	if (fstatat(dir, name, &st, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return copy_fail(copy, -errno, "read", err);
	if (S_ISLNK(st.st_mode))
		return send_link(copy, dir, name, err);
	if (S_ISDIR(st.st_mode) && depth >= COPY_DEPTH_MAX)
		return fail(err, -ELOOP, "directories are over %d deep: %s", COPY_DEPTH_MAX,
			    copy->local.text);
	if (S_ISDIR(st.st_mode))
		return send_directory(copy, openat(dir, name, flags | O_DIRECTORY), st.st_mode,
				      depth, err);
	if (!S_ISREG(st.st_mode)) {
		copy_note_special(copy, copy->local.text);
		return 0;
	}

	cleanup_close int fd = openat(dir, name, flags);

	return send_file(copy, fd, true, err);
}

/* Sets copy->remote to what the source is to become. */
static int aim(struct copy *copy, const struct place *source, bool is_directory, const char *target,
	       bool several, struct error *err)
{
	char name[NAME_MAX + 1];
	struct guest_entry there;
	int r = copy_path_set(&copy->remote, target[0] ? target : ".", err);

	r = r ?: copy_stat(copy, true, &there, err);
	if (r < 0 && r != -ENOENT)
		return r;

	bool slash = target[0] && target[strlen(target) - 1] == '/';
	bool into = r == 0 ? S_ISDIR(there.mode) : slash && (several || !is_directory);

	if (!into && (several || (r == 0 && slash)))
		return fail(err, -EDESTADDRREQ, "%s is not a directory in the sandbox%s", target,
			    r == 0 ? "" : "; end it with \"/\" to have one made");
	if (into && source->kind == PLACE_STREAM)
		return fail(err, -EISDIR,
			    "standard input needs a file's name, and %s is a directory's",
			    copy->remote.text);
	if (into && place_name(source, name) < 0)
		return copy_fail(copy, -ENAMETOOLONG, "read", err);
	return into ? copy_path_add(&copy->remote, name, err) : 0;
}

/* /dev/stdin, and what a shell gives for <(COMMAND), are links that nobody wants as links. */
static bool is_stream(const char *path, mode_t mode)
{
	return S_ISLNK(mode) ? strcmp(path, "/dev/stdin") == 0 ||
				       fnmatch("/dev/fd/*", path, FNM_PATHNAME) == 0 ||
				       fnmatch("/proc/self/fd/*", path, FNM_PATHNAME) == 0 :
			       !S_ISREG(mode) && !S_ISDIR(mode);
}

static int send_source(struct copy *copy, const struct place *source, const char *target,
		       bool several, struct error *err)
{
	const char *path = source->path;
	struct stat st;

	if (source->kind == PLACE_STREAM) {
		int r = copy_path_set(&copy->local, "standard input", err);

		r = r ?: aim(copy, source, false, target, several, err);
		return r ?: send_file(copy, STDIN_FILENO, false, err);
	}
	if (copy_path_set(&copy->local, path, err) < 0)
		return -ENAMETOOLONG;
	if ((copy->follow ? stat : lstat)(path, &st) < 0)
		return copy_fail(copy, -errno, "read", err);

	int r = aim(copy, source, S_ISDIR(st.st_mode), target, several, err);

	if (r < 0)
		return r;
	if (is_stream(path, st.st_mode)) {
		cleanup_close int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

		return send_file(copy, fd, false, err);
	}
	if (S_ISLNK(st.st_mode))
		copy_note_link(copy, path);
	return send_entry(copy, AT_FDCWD, path, copy->follow, 0, err);
}

int copy_in(struct copy *copy, const struct place *source, const char *target, bool several,
	    struct error *err)
{
	return copy_go_on(copy, send_source(copy, source, target, several, err), err);
}
