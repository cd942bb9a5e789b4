#include "init/console/archive.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/storage/log_files.h"

/* Each pass syncs, so they are kept apart. A power cut can cost this much of the log. */
#define REST_S 2
#define REST_AFTER_FAILURE_S 30

static struct {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	int memory_dir, disk_dir;
	bool due, urgent, copying;
} archive = { .lock = PTHREAD_MUTEX_INITIALIZER, .disk_dir = -1 };

static int open_made(int parent, const char *name)
{
	if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
		return -errno;

	int dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return dir < 0 ? -errno : dir;
}

static int empty_out(int dir)
{
	static const struct log_parts none;

	if (unlinkat(dir, LOG_BOOT_FILE, 0) < 0 && errno != ENOENT)
		return -errno;
	return log_parts_prune(dir, &none);
}

/* A power cut at any step leaves the last boot's log under one of the two names. */
static int move_aside(int disk_dir)
{
	cleanup_close int earlier = open_made(disk_dir, LOG_EARLIER);
	int r = earlier < 0 ? earlier : empty_out(earlier);

	return r == 0 && renameat(disk_dir, LOG_LATEST, disk_dir, LOG_EARLIER) < 0 ? -errno : r;
}

/* Returns the directory of this boot's copy. */
static int open_copy(int disk_dir, uint64_t boot)
{
	cleanup_close int dir = open_made(disk_dir, LOG_LATEST);
	uint64_t found = 0;
	int r = dir < 0 ? dir : log_boot_read(dir, &found);

	if (dir < 0 || (r == 0 && found == boot))
		return take_fd(&dir);
	if (r != -ENOENT) {
		close_fd(&dir);
		if ((r = move_aside(disk_dir)) < 0 ||
		    (r = dir = open_made(disk_dir, LOG_LATEST)) < 0)
			return r;
	}
	if ((r = empty_out(dir)) < 0 || (r = log_boot_write(dir, boot)) < 0)
		return r;
	return take_fd(&dir);
}

static int copy_part(int memory_dir, int copy_dir, uint64_t number)
{
	cleanup_close int from = log_part_open(memory_dir, number, O_RDONLY);

	if (from < 0)
		return from == -ENOENT ? 0 : from; /* dropped since it was listed */

	cleanup_close int to = log_part_open(copy_dir, number, O_WRONLY | O_CREAT);
	cleanup_buf struct buf news = BUF_INIT(LOG_PART_BYTES);
	off_t copied;
	int r;

	if (to < 0)
		return to;
	if ((copied = lseek(to, 0, SEEK_END)) < 0 || lseek(from, copied, SEEK_SET) < 0)
		return -errno;
	if ((r = read_all(from, &news)) < 0 || news.len == 0 ||
	    (r = write_all(to, news.data, news.len)) < 0)
		return r;
	return fdatasync(to) < 0 ? -errno : 0;
}

int archive_copy(int memory_dir, int disk_dir)
{
	struct log_parts parts;
	uint64_t boot = 0;
	int r;

	if ((r = log_boot_read(memory_dir, &boot)) < 0 ||
	    (r = log_parts_list(memory_dir, &parts)) < 0)
		return r;

	cleanup_close int copy_dir = open_copy(disk_dir, boot);

	r = copy_dir < 0 ? copy_dir : log_parts_prune(copy_dir, &parts);
	for (size_t i = 0; r == 0 && i < parts.count; i++)
		r = copy_part(memory_dir, copy_dir, parts.numbers[i]);
	return r;
}

static void await_turn(int rest_s, bool again)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_sec += rest_s;
	pthread_mutex_lock(&archive.lock);
	archive.copying = false;
	while (!archive.urgent && pthread_cond_timedwait(&archive.wake, &archive.lock, &until) == 0)
		;
	while (!(archive.due || again) || archive.disk_dir < 0)
		pthread_cond_wait(&archive.wake, &archive.lock);
	archive.due = archive.urgent = false;
	archive.copying = true;
	pthread_mutex_unlock(&archive.lock);
}

static void *copy_forever(void *unused)
{
	int last = 0;

	await_turn(0, false);
	for (;;) {
		int r = archive_copy(archive.memory_dir, archive.disk_dir);

		if (r < 0 && r != last)
			log_line("the log cannot be copied to the state disk, and may not outlast "
				 "this boot: %s",
				 strerror(-r));
		else if (r == 0 && last < 0)
			log_line("the log is on the state disk again");
		last = r;
		await_turn(r < 0 ? REST_AFTER_FAILURE_S : REST_S, r < 0);
	}
	return unused;
}

int archive_start(int memory_dir)
{
	pthread_condattr_t attributes;
	pthread_t thread;

	archive.memory_dir = memory_dir;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&archive.wake, &attributes);
	return -pthread_create(&thread, NULL, copy_forever, NULL);
}

void archive_set_disk(int disk_dir)
{
	pthread_mutex_lock(&archive.lock);
	if (archive.disk_dir < 0)
		archive.disk_dir = take_fd(&disk_dir);
	pthread_mutex_unlock(&archive.lock);
	close_fd(&disk_dir);
	archive_wake(true);
}

void archive_wake(bool urgent)
{
	pthread_mutex_lock(&archive.lock);
	archive.due = true;
	archive.urgent |= urgent;
	pthread_cond_signal(&archive.wake);
	pthread_mutex_unlock(&archive.lock);
}

bool archive_idle(void)
{
	pthread_mutex_lock(&archive.lock);

	bool idle = archive.disk_dir < 0 || (!archive.due && !archive.copying);

	pthread_mutex_unlock(&archive.lock);
	return idle;
}
