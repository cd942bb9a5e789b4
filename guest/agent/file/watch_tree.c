/*
 * inotify watches single directories, and its events are read some time after the fact. So a
 * directory is searched once it is watched, and known by its watch rather than by its path.
 */
#include "guest/agent/file/watch_tree.h"

#include <search.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "guest/agent/file/file_entry.h"
#include "guest/agent/file/file_path.h"
#include "lib/list.h"

#define EVENTS                                                                                     \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_ONLYDIR | IN_EXCL_UNLINK | IN_MASK_ADD)
#define READ_BYTES (16 * KIB)

struct directory {
	int wd;
	struct directory *parent; /* NULL for the root, and between the two halves of a move */
	struct list node, children;
	uint32_t cookie; /* of that move */
	char *name;
};

struct watch_tree {
	int fd;
	bool recursive, with_entries;
	bool started; /* what is found from now on is news */
	watch_tell_fn *tell;
	void *listener;
	struct directory *root;
	void *by_wd; /* a tree of tsearch() */
	size_t count;
	struct list moving;
	uint32_t upload_cookie;
	size_t root_len;
	char path[PATH_MAX]; /* starts with the root's; the rest is that of the file in hand */
	struct entry_reader reader;
	struct files_msg message;
};

static int compare_wds(const void *a, const void *b)
{
	return ((const struct directory *)a)->wd - ((const struct directory *)b)->wd;
}

static struct directory *find(const struct watch_tree *t, int wd)
{
	struct directory **found = tfind(&(struct directory){ .wd = wd }, &t->by_wd, compare_wds);

	return found ? *found : NULL;
}

static void free_directory(void *directory)
{
	free(((struct directory *)directory)->name);
	free(directory);
}

/* With all that is below it, from the bottom up. */
static void forget(struct watch_tree *t, struct directory *top)
{
	for (struct directory *d = top, *next; d; d = next) {
		while (!list_empty(&d->children))
			d = container_of(d->children.next, struct directory, node);
		next = d == top ? NULL : d->parent;
		inotify_rm_watch(t->fd, d->wd);
		tdelete(d, &t->by_wd, compare_wds);
		list_remove(&d->node);
		free_directory(d);
		t->count--;
	}
}

static int attach(struct directory *d, struct directory *parent, const char *name)
{
	char *copy = strdup(name);

	if (!copy)
		return -ENOMEM;
	free(d->name);
	d->name = copy;
	d->parent = parent;
	list_remove(&d->node);
	list_append(&parent->children, &d->node);
	return 0;
}

static bool is_within(const struct directory *d, const struct directory *ancestor)
{
	while (d && d != ancestor)
		d = d->parent;
	return d;
}

/* Puts the directory's path in t->path. Returns its level, from 1; 0 if it has left the tree. */
static int locate(struct watch_tree *t, const struct directory *d)
{
	const char *names[TREE_DEPTH_MAX];
	int count = 0;

	for (; d->parent; d = d->parent) {
		if (count == TREE_DEPTH_MAX)
			return -ELOOP;
		names[count++] = d->name;
	}
	t->path[t->root_len] = '\0';
	for (int i = count; i-- > 0;)
		if (path_append(t->path, names[i]) < 0)
			return -ENAMETOOLONG;
	return d == t->root ? count + 1 : 0;
}

static int fail_at(const struct watch_tree *t, int code, struct error *err)
{
	if (code == -ELOOP && t->root)
		return fail(err, code, "the tree is over %d directories deep at " PATH_FORMAT,
			    TREE_DEPTH_MAX, t->path);
	if (code == -E2BIG)
		return fail(err, code, "the tree has over %d directories to watch",
			    WATCH_DIRECTORIES_MAX);
	if (code == -ENOSPC)
		return fail(
			err, -EMFILE,
			"the sandbox watches as many directories as fs.inotify.max_user_watches allows");
	return path_fail(err, code, "watch", t->path);
}

/* Of the file at t->path. */
static int tell(struct watch_tree *t, enum event_kind kind, struct error *err)
{
	struct file_event *event = &t->message.event;
	const char *name = t->path + t->root_len;

	event->kind = kind;
	event->name = span_text(name[0] ? name + (name[0] == '/') : ".");
	event->has_entry = t->with_entries && kind != EVENT_REMOVE && kind != EVENT_RENAME &&
			   entry_read(&t->reader, t->path, false, &event->entry) == 0;
	return t->tell(t->listener, &t->message, err);
}

static bool is_upload(const char *name)
{
	return strncmp(name, UPLOAD_NAME_PREFIX, strlen(UPLOAD_NAME_PREFIX)) == 0;
}

static int add(struct watch_tree *t, int wd, struct directory **out)
{
	if (t->count == WATCH_DIRECTORIES_MAX)
		return -E2BIG;

	struct directory *d = calloc(1, sizeof(*d));

	if (!d)
		return -ENOMEM;
	d->wd = wd;
	list_init(&d->node);
	list_init(&d->children);
	if (!tsearch(d, &t->by_wd, compare_wds)) {
		free(d);
		return -ENOMEM;
	}
	t->count++;
	*out = d;
	return 0;
}

static int enter(struct watch_tree *t, struct directory *parent, const char *name, int level,
		 struct error *err);

/* What was made before its directory was watched gets the events that it would have had. */
static int tell_found(struct watch_tree *t, struct error *err)
{
	int r = tell(t, EVENT_CREATE, err);
	struct stat st;

	if (r == 0 && lstat(t->path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0)
		r = tell(t, EVENT_WRITE, err);
	return r;
}

/* d is at t->path. */
static int search(struct watch_tree *t, struct directory *d, int level, bool news,
		  struct error *err)
{
	cleanup_dir DIR *dir = dir_open(AT_FDCWD, t->path, d == t->root);
	const struct dirent *item;
	int r = 0;

	if (!dir)
		return errno == ENOENT || errno == ENOTDIR ? 0 : fail_at(t, -errno, err);
	while (r == 0 && (item = dir_next(dir))) {
		if ((r = path_append(t->path, item->d_name)) < 0)
			return fail_at(t, r, err);
		if (news && !is_upload(item->d_name))
			r = tell_found(t, err);
		if (r == 0 && (item->d_type == DT_DIR || item->d_type == DT_UNKNOWN))
			r = enter(t, d, item->d_name, level + 1, err);
		path_ascend(t->path);
	}
	return r;
}

/* Watches the directory at t->path and those below it. One that is known may have moved here. */
static int enter(struct watch_tree *t, struct directory *parent, const char *name, int level,
		 struct error *err)
{
	int wd = inotify_add_watch(t->fd, t->path, EVENTS | IN_DONT_FOLLOW), r = 0;

	/* If it has moved on, an event that is yet to be read says where. */
	if (wd < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : fail_at(t, -errno, err);

	struct directory *d = find(t, wd);
	bool known = d;

	if (known && is_within(parent, d))
		return 0;
	if (level > TREE_DEPTH_MAX)
		r = -ELOOP;
	else if (!known)
		r = add(t, wd, &d);
	if (r < 0 || (r = attach(d, parent, name)) < 0)
		return fail_at(t, r, err);
	return search(t, d, level, t->started && !known, err);
}

static void begin_move(struct watch_tree *t, struct directory *parent,
		       const struct inotify_event *event)
{
	list_for_each(struct directory, d, &parent->children) {
		if (strcmp(d->name, event->name) != 0)
			continue;
		d->parent = NULL;
		d->cookie = event->cookie;
		list_remove(&d->node);
		list_append(&t->moving, &d->node);
	}
}

static int end_move(struct watch_tree *t, struct directory *parent,
		    const struct inotify_event *event)
{
	int r = 0;

	list_for_each(struct directory, d, &t->moving)
		if (r == 0 && d->cookie == event->cookie)
			r = attach(d, parent, event->name);
	return r;
}

static int take_own_event(struct watch_tree *t, struct directory *d, uint32_t mask,
			  struct error *err)
{
	if (d != t->root) {
		/* IN_MOVE_SELF comes last, so a move that has not ended by then leads outside. */
		if ((mask & IN_IGNORED) || ((mask & IN_MOVE_SELF) && !d->parent))
			forget(t, d);
		return 0;
	}
	t->path[t->root_len] = '\0';
	if (mask & IN_ATTRIB)
		return tell(t, EVENT_CHMOD, err);
	if (mask & IN_MODIFY)
		return 0;
	return tell(t, mask & IN_MOVE_SELF ? EVENT_RENAME : EVENT_REMOVE, err) ?:
										 fail(err, -ENOENT,
										      "the watched directory " PATH_FORMAT " was moved or removed", t->path);
}

/* The kernel calls a file with no name "#" and its inode's number, or on an overlay "/". */
static bool is_nameless(const struct watch_tree *t, const struct inotify_event *event)
{
	const char *name = event->name;
	struct stat st;

	return name[0] == '/' ||
	       ((event->mask & (IN_ATTRIB | IN_MODIFY)) && name[0] == '#' && name[1] &&
		!name[1 + strspn(name + 1, "0123456789")] && lstat(t->path, &st) < 0);
}

static enum event_kind kind_of(uint32_t mask)
{
	if (mask & (IN_CREATE | IN_MOVED_TO))
		return EVENT_CREATE;
	if (mask & IN_MOVED_FROM)
		return EVENT_RENAME;
	if (mask & IN_DELETE)
		return EVENT_REMOVE;
	return mask & IN_MODIFY ? EVENT_WRITE : EVENT_CHMOD;
}

static int take_event(struct watch_tree *t, const struct inotify_event *event, struct error *err)
{
	struct directory *d = find(t, event->wd);
	int level, r;

	if (event->mask & IN_Q_OVERFLOW)
		return fail(err, -EAGAIN, "events were lost: they came faster than they were read");
	if (!d)
		return 0;
	if (event->len == 0)
		return take_own_event(t, d, event->mask, err);
	/* An upload that replaces a file is only a write to it, which comes next. */
	if (is_upload(event->name) && (event->mask & IN_MOVED_FROM))
		t->upload_cookie = event->cookie;
	if (is_upload(event->name) || (event->cookie && event->cookie == t->upload_cookie))
		return 0;
	if ((r = level = locate(t, d)) < 0 || (r = path_append(t->path, event->name)) < 0)
		return fail_at(t, r, err);
	if (level == 0 || is_nameless(t, event))
		return 0;
	if ((r = tell(t, kind_of(event->mask), err)) < 0 || !t->recursive ||
	    !(event->mask & IN_ISDIR))
		return r;
	if (event->mask & IN_MOVED_FROM)
		begin_move(t, d, event);
	if ((event->mask & IN_MOVED_TO) && (r = end_move(t, d, event)) < 0)
		return fail_at(t, r, err);
	return event->mask & (IN_CREATE | IN_MOVED_TO) ? enter(t, d, event->name, level + 1, err) :
							 0;
}

int watch_tree_read(struct watch_tree *t, struct error *err)
{
	_Alignas(struct inotify_event) char bytes[READ_BYTES];
	int waiting = 0, r = 0;
	ssize_t n;

	/* Only what waits now, or a busy directory would keep the caller here for ever. */
	ioctl(t->fd, FIONREAD, &waiting);
	for (; r == 0 && waiting > 0 && (n = read(t->fd, bytes, sizeof(bytes))) > 0; waiting -= n) {
		for (ssize_t at = 0; r == 0 && at < n;) {
			const struct inotify_event *event = (const void *)(bytes + at);

			r = take_event(t, event, err);
			at += sizeof(*event) + event->len;
		}
	}
	/*
	 * No event says that a directory above the root has moved, or that the root was removed while
	 * a program is in it. But its path then leads nowhere, or to a directory with another watch.
	 */
	t->path[t->root_len] = '\0';
	if (r == 0 && inotify_add_watch(t->fd, t->path, EVENTS) != t->root->wd &&
	    ioctl(t->fd, FIONREAD, &waiting) == 0 && !waiting)
		r = take_own_event(t, t->root, IN_DELETE_SELF, err);
	return r;
}

static int start(struct watch_tree *t, struct error *err)
{
	int wd = t->fd < 0 ? -1 : inotify_add_watch(t->fd, t->path, EVENTS);
	int r = wd < 0 ? -errno : add(t, wd, &t->root);

	if (r < 0)
		return fail_at(t, r, err);
	return t->recursive ? search(t, t->root, 1, false, err) : 0;
}

int watch_tree_new(const struct files_ask *ask, watch_tell_fn *tell_listener, void *listener,
		   struct watch_tree **out, struct error *err)
{
	struct watch_tree *t = calloc(1, sizeof(*t));

	if (!t)
		return path_fail(err, -ENOMEM, "watch", ask->path);
	t->recursive = ask->recursive;
	t->with_entries = ask->with_entries;
	t->tell = tell_listener;
	t->listener = listener;
	t->root_len = snprintf(t->path, sizeof(t->path), "%s", ask->path);
	t->reader = ENTRY_READER_INIT;
	t->message.type = FILES_EVENT;
	list_init(&t->moving);
	t->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	int r = start(t, err);

	if (r < 0) {
		watch_tree_free(t);
		return r;
	}
	t->started = true;
	*out = t;
	return 0;
}

void watch_tree_free(struct watch_tree *t)
{
	if (!t)
		return;
	close_fd(&t->fd);
	tdestroy(t->by_wd, free_directory);
	free(t);
}

int watch_tree_fd(const struct watch_tree *t)
{
	return t->fd;
}
