/*
 * Copies from a sandbox, which chooses the names and links, to this machine. Below the target, each
 * step is one checked name in a directory that is held open, and no link is ever followed.
 */
#include <fcntl.h>
#include <libgen.h>

#include "cli/storage/copy_out.h"
#include "cli/local/below.h"
#include "cli/local/draft.h"

/* For a directory and all above it together. */
#define LISTED_BYTES_MAX (64 * MIB)
#define DIRECTORY_FLAGS (O_DIRECTORY | O_CLOEXEC)

struct sink {
	struct copy *copy;
	int fd;
};

static int on_bytes(void *context, struct span bytes, struct error *err)
{
	const struct sink *sink = context;
	struct copy *copy = sink->copy;
	struct pollfd writable = { .fd = sink->fd, .events = POLLOUT };

	if (copy->bytes_max &&
	    copy->progress.bytes + copy->progress.moved + bytes.len > copy->bytes_max)
		return fail(err, -EFBIG, "the files come to over %llu MiB, with %s",
			    copy->bytes_max / MIB, copy->remote.text);
	for (size_t at = 0; at < bytes.len;) {
		ssize_t n = write(sink->fd, bytes.data + at, bytes.len - at);

		if (n < 0 && errno != EAGAIN)
			return copy_fail(copy, -errno, "write", err);
		if (n < 0)
			poll(&writable, 1, -1);
		at += MAX(n, 0);
	}
	progress_add(&copy->progress, bytes.len);
	return 0;
}

int copy_download(struct copy *copy, int fd, unsigned long long size, struct error *err)
{
	progress_begin_file(&copy->progress, copy->remote.text, size);
	return copy_route(copy, "/files", NULL, NULL, err) ?: copy_receive(copy, fd, err);
}

int copy_receive(struct copy *copy, int fd, struct error *err)
{
	struct sink sink = { copy, fd };
	int r = api_download(&copy->api, copy->route.text, on_bytes, &sink, err);

	while (r == 0 && !copy->api.reply.complete)
		r = api_step(&copy->api, NULL, 0, copy->wait_ms ?: API_SANDBOX_MS, err);
	return r == -ECONNRESET ?
		       fail(err, r, "%.200s was cut short: %s", copy->remote.text, err->text) :
		       r;
}

static int stream_file(struct copy *copy, int fd, const struct guest_entry *entry,
		       struct error *err)
{
	int r = fd < 0 ? copy_fail(copy, -errno, "write", err) :
			 copy_download(copy, fd, entry->size, err);

	progress_end_file(&copy->progress, r == 0);
	return r;
}

static int fetch_file(struct copy *copy, const struct guest_entry *entry, int dir, const char *name,
		      struct error *err)
{
	cleanup_draft struct draft draft = DRAFT_INIT;
	int r = draft_file(&draft, dir, entry->mode & 0777);

	r = r < 0 ? copy_fail(copy, r, "write", err) :
		    copy_download(copy, draft.fd, entry->size, err);
	if (r == 0 && (r = draft_publish(&draft, name)) < 0)
		copy_fail(copy, r, "write", err);
	progress_end_file(&copy->progress, r == 0);
	return r;
}

int copy_make_link(struct copy *copy, const char *target, int dir, const char *name,
		   struct error *err)
{
	cleanup_draft struct draft draft = DRAFT_INIT;
	int r = draft_link(&draft, dir, target) ?: draft_publish(&draft, name);

	copy->progress.links += r == 0;
	return r < 0 ? copy_fail(copy, r, "write", err) : 0;
}

static int fetch_entry(struct copy *copy, const struct guest_entry *entry, int dir,
		       const char *name, int depth, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int fetch_child(struct copy *copy, const json_t *item, int dir, int depth, struct error *err)
{
	size_t remote_len = strlen(copy->remote.text), local_len = strlen(copy->local.text);
	char name[NAME_MAX + 1];
	struct guest_entry entry;

	if (guest_entry_name(item, name) < 0 || guest_entry_read(item, &entry) < 0)
		return fail(err, -EINVAL,
			    "not writing \"%.200s\" of %.200s, which no directory could hold",
			    json_text(item, "name"), copy->remote.text);

	int r = copy_path_add(&copy->remote, name, err);

	r = r ?: copy_path_add(&copy->local, name, err);
	r = r ?: fetch_entry(copy, &entry, dir, name, depth + 1, err);
	copy->remote.text[remote_len] = copy->local.text[local_len] = '\0';
	return r;
}

int copy_list(struct copy *copy, json_t **items, struct error *err)
{
	int r = copy_route(copy, "/files/list", NULL, NULL, err);

	r = r ?: api_ask(&copy->api, "GET", copy->route.text, NULL, API_SANDBOX_MS, err);
	if (r < 0)
		return r;

	json_t *entries = json_object_get(copy->api.reply.document, "entries");
	size_t bytes = copy->api.reply.document_bytes;

	if (!json_is_array(entries))
		return fail(err, -EBADMSG, "the node sent no listing of %s", copy->remote.text);
	if (bytes > LISTED_BYTES_MAX - copy->listed_bytes)
		return fail(err, -EMSGSIZE, "the listings are over %llu MiB, down to %s",
			    LISTED_BYTES_MAX / MIB, copy->remote.text);
	copy->listed_bytes += bytes;
	*items = json_incref(entries);
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int fetch_children(struct copy *copy, int dir, int depth, struct error *err)
{
	cleanup_json json_t *items = NULL;
	size_t listed_bytes = copy->listed_bytes;
	int r = copy_list(copy, &items, err);

	for (size_t i = 0; r == 0 && i < json_array_size(items); i++)
		r = copy_go_on(copy, fetch_child(copy, json_array_get(items, i), dir, depth, err),
			       err);
	copy->listed_bytes = listed_bytes;
	return r;
}

/* One that is there already keeps its mode. A new one is ours to write in until it is full. */
// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int fetch_directory(struct copy *copy, mode_t mode, int parent, const char *name, int depth,
			   struct error *err)
{
	mode_t lent = S_IRWXU & ~mode;
	struct stat st;

	if (depth >= COPY_DEPTH_MAX)
		return fail(err, -EMSGSIZE, "directories are over %d deep: %s", COPY_DEPTH_MAX,
			    copy->remote.text);

	bool made = mkdirat(parent, name, (mode & 0777) | lent) == 0;

	if (!made && errno != EEXIST)
		return copy_fail(copy, -errno, "make", err);

	cleanup_close int dir = openat(parent, name,
				       (made ? O_RDONLY : O_SEARCH) | O_NOFOLLOW | DIRECTORY_FLAGS);

	if (dir < 0)
		return copy_fail(copy, -errno, "open", err);
	copy->progress.directories++;

	int r = fetch_children(copy, dir, depth, err);

	if (r == 0 && made && lent &&
	    (fstat(dir, &st) < 0 || fchmod(dir, st.st_mode & 07777 & ~lent) < 0))
		return copy_fail(copy, -errno, "set the mode of", err);
	return r;
}

static const char *kind_of(mode_t mode)
{
	return S_ISDIR(mode) ? "directory" :
	       S_ISLNK(mode) ? "link" :
	       S_ISREG(mode) ? "file" :
			       "special file";
}

int copy_check_place(const struct copy *copy, mode_t mode, int dir, const char *name,
		     struct error *err)
{
	struct stat old;

	if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (S_ISDIR(mode) ? !S_ISDIR(old.st_mode) :
			     !S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode)))
		return fail(err, -EEXIST, "not replacing the %s %s with a %s", kind_of(old.st_mode),
			    copy->local.text, kind_of(mode));
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int fetch_entry(struct copy *copy, const struct guest_entry *entry, int dir,
		       const char *name, int depth, struct error *err)
{
	if (!(entry->mode & S_IFMT)) {
		copy_note_special(copy, copy->remote.text);
		return 0;
	}
	if (copy_check_place(copy, entry->mode, dir, name, err) < 0)
		return -EEXIST;
	if (S_ISDIR(entry->mode))
		return fetch_directory(copy, entry->mode, dir, name, depth, err);
	return S_ISLNK(entry->mode) ? copy_make_link(copy, entry->target, dir, name, err) :
				      fetch_file(copy, entry, dir, name, err);
}

static int fetch_into(struct copy *copy, const struct guest_entry *entry, const char *path,
		      const char *name, struct error *err)
{
	cleanup_close int dir = open(path, O_SEARCH | DIRECTORY_FLAGS);

	if (dir < 0)
		return copy_fail(copy, -errno, "write", err);
	if (name[0])
		return fetch_entry(copy, entry, dir, name, 0, err);
	/* The user named a directory, whatever the guest says of it. */
	return fetch_children(copy, dir, 0, err);
}

int copy_check_target(const char *target, struct stat *st, struct error *err)
{
	/* An earlier copy may have put it there, and then the guest chose where it leads. */
	if (lstat(target, st) == 0 && S_ISLNK(st->st_mode))
		return fail(
			err, -EDESTADDRREQ,
			"%.200s is a link; if it leads to the directory that you mean, end it with \"/\"",
			target);
	return 0;
}

static int fetch_to_path(struct copy *copy, const struct place *source,
			 const struct guest_entry *entry, bool several, struct error *err)
{
	struct copy_path parent = copy->local, last = copy->local;
	const char *target = copy->local.text;
	bool slash = target[strlen(target) - 1] == '/';
	char name[NAME_MAX + 1];
	struct stat st = {};

	if (copy_check_target(target, &st, err) < 0)
		return -EDESTADDRREQ;
	if (S_ISDIR(st.st_mode)) {
		if (place_name(source, name) < 0)
			return copy_fail(copy, -ENAMETOOLONG, "write in", err);
		return copy_path_add(&copy->local, name, err) ?:
			       fetch_into(copy, entry, parent.text, name, err);
	}
	if (several || (slash && !S_ISDIR(entry->mode)))
		return fail(err, -EDESTADDRREQ, "there is no directory %s", target);
	if (S_ISREG(entry->mode) && (S_ISCHR(st.st_mode) || S_ISFIFO(st.st_mode))) {
		cleanup_close int fd = open(target, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

		return stream_file(copy, fd, entry, err);
	}
	return fetch_into(copy, entry, dirname(parent.text), basename(last.text), err);
}

static int fetch_source(struct copy *copy, const struct place *source, const struct place *target,
			bool several, struct error *err)
{
	const char *path = source->path, *last = strrchr(path, '/');
	bool streams = target->kind == PLACE_STREAM;
	/* The node drops these endings, which to the kernel mean what a link leads to. */
	bool as_directory = last && (strcmp(last, "/") == 0 || strcmp(last, "/.") == 0);
	struct guest_entry entry = {};
	int r = copy_path_set(&copy->remote, path, err);

	r = r ?: copy_path_set(&copy->local, streams ? "standard output" : target->path, err);
	r = r ?: copy_stat(copy, copy->follow || streams || as_directory, &entry, err);
	if (r < 0)
		return r;
	if (as_directory && !S_ISDIR(entry.mode))
		return fail(err, -ENOTDIR, "%s is not a directory in the sandbox", path);
	if (!(entry.mode & S_IFMT))
		return fail(err, -EINVAL,
			    "%s is a pipe, a socket or a device; read it with `kiln exec`", path);
	if (streams && S_ISDIR(entry.mode))
		return fail(err, -EISDIR,
			    "%s is a directory; for an archive, use `kiln exec ID -- tar -c`",
			    path);
	if (streams)
		return stream_file(copy, STDOUT_FILENO, &entry, err);
	r = fetch_to_path(copy, source, &entry, several, err);
	if (r == 0 && S_ISLNK(entry.mode))
		copy_note_link(copy, path);
	return r;
}

int copy_out(struct copy *copy, const struct place *source, const struct place *target,
	     bool several, struct error *err)
{
	return copy_go_on(copy, fetch_source(copy, source, target, several, err), err);
}
