#include "supervisor/depot/depot.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "lib/log.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/depot/trash.h"

#define STALL_MS 60000
#define TRIM_WAIT_MS 30000

static int open_made(int dir, const char *path)
{
	mkdirat(dir, path, 0700);
	return openat(dir, path, OPEN_DIRECTORY);
}

static int throw_out(int dir, const char *name, void *depot)
{
	trash_put(depot, dir, name);
	return 0;
}

int depot_open(struct depot *d, int state, int packed_blank, struct error *err)
{
	struct stat st;

	*d = (struct depot){
		.state = state,
		.packed_blank = packed_blank,
		.core = -1,
		.low_bytes = STATE_LOW_BYTES,
		.first_word_ms = FREEZE_MAX_MS + STALL_MS,
		.stall_ms = STALL_MS,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.trashed = PTHREAD_COND_INITIALIZER,
		.has_trash = true,
	};
	if ((d->top = open_made(state, DEPOT_DIR)) < 0 || flock(d->top, LOCK_EX) < 0 ||
	    (d->items = open_made(state, DEPOT_ITEMS)) < 0 ||
	    (d->work = open_made(d->top, "work")) < 0 ||
	    (d->trash = open_made(d->top, "trash")) < 0 || fstat(d->top, &st) < 0)
		return fail(err, -errno, "open the directory " DEPOT_DIR ": %m");
	d->device = st.st_dev;
	/* They may be new. If the disk fails now, so will whatever is stored in them. */
	fsync(d->top);
	fsync(state);
	each_name(d->work, throw_out, d);
	return 0;
}

static uint64_t free_bytes(const struct depot *d)
{
	struct statvfs fs;

	return fstatvfs(d->top, &fs) < 0 ? 0 : (uint64_t)fs.f_bavail * fs.f_frsize;
}

static bool fits(struct depot *d, uint64_t bytes, uint64_t taken)
{
	uint64_t spare = free_bytes(d);

	pthread_mutex_lock(&d->lock);

	bool ok = spare >= d->low_bytes + d->uncounted_bytes + bytes;

	d->uncounted_bytes += ok ? taken : 0;
	pthread_mutex_unlock(&d->lock);
	return ok;
}

/* btrfs counts what is written or deleted only when it commits, which may be 30 s later. */
static void recount(struct depot *d)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&one_at_a_time);
	trash_empty(d);
	pthread_mutex_lock(&d->lock);

	uint64_t counted = d->uncounted_bytes;

	pthread_mutex_unlock(&d->lock);
	syncfs(d->top);
	pthread_mutex_lock(&d->lock);
	d->uncounted_bytes -= counted;
	pthread_mutex_unlock(&d->lock);
	pthread_mutex_unlock(&one_at_a_time);
}

/* Users' bakes can be made again. Returns whether core has looked for some to drop. */
static bool have_bakes_dropped(const struct depot *d, uint64_t bytes)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	static struct core_msg m = { .type = CORE_TRIM };
	struct channel_fds theirs = { .count = 1 };
	int ends[2];

	if (d->core < 0 || channel_pair(ends) < 0)
		return false;
	theirs.fd[0] = ends[1];
	pthread_mutex_lock(&one_at_a_time);
	m.coming_bytes = bytes;

	bool asked = channel_send(d->core, core_msg_fields, &m, &theirs) == 0;

	channel_fds_done(&theirs);
	poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, TRIM_WAIT_MS);
	pthread_mutex_unlock(&one_at_a_time);
	close(ends[0]);
	return asked;
}

static int find_room(struct depot *d, uint64_t bytes, uint64_t taken, struct error *err)
{
	if (fits(d, bytes, taken))
		return 0;
	recount(d);
	if (fits(d, bytes, taken) || (have_bakes_dropped(d, bytes) && fits(d, bytes, taken)))
		return 0;
	return fail(
		err, FAIL_FULL,
		"the node's state disk is full: %llu MiB is free, this needs %llu MiB more, and "
		"%llu MiB must stay free",
		free_bytes(d) / MIB, ALIGN_UP(bytes, MIB) / MIB, d->low_bytes / MIB);
}

int depot_has_room(struct depot *d, uint64_t bytes, struct error *err)
{
	return find_room(d, bytes, 0, err);
}

int depot_take_room(struct depot *d, uint64_t bytes, struct error *err)
{
	return find_room(d, bytes, bytes, err);
}

int depot_within_quota(uint64_t bytes, uint64_t bytes_max, struct error *err)
{
	if (bytes <= bytes_max)
		return 0;
	return fail(err, FAIL_OVER_QUOTA,
		    "it needs at least %llu MiB, and the tenant's quota has %llu MiB left",
		    ALIGN_UP(bytes, MIB) / MIB, bytes_max / MIB);
}

int depot_private_clone(const struct depot *d, int from, uint64_t bytes, struct error *err)
{
	cleanup_close int clone = openat(d->work, ".", O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC,
					 0600);
	int r = clone < 0 ? -errno : file_clone(from, clone);

	if (r == 0 && ftruncate(clone, (off_t)bytes) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "make a private copy: %s", strerror(-r)) : take_fd(&clone);
}

void depot_commit(int dir)
{
	if (file_commit(dir) == 0)
		return;
	log_line("sync the state disk: %m");
	_exit(1);
}
