/*
 * START_SYNC wakes a thread of btrfs's to do the commit. If that has only just ended another and is
 * not yet asleep, it misses the call and sleeps for 30 s, and the caller cannot be interrupted. So a
 * thread of ours asks again for as long as anybody waits.
 */
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "lib/file.h"
#include "lib/util.h"

#define PATIENCE_US 100000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static _Atomic int waiters;
static int own_dir = -1; /* the reminder's, once that runs. A process has one such file system */

static void *remind(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&lock);
		while (waiters == 0)
			pthread_cond_wait(&wanted, &lock);
		pthread_mutex_unlock(&lock);
		usleep(PATIENCE_US);
		/* Just after a commit that is under way, our call would be missed too. */
		ioctl(own_dir, BTRFS_IOC_WAIT_SYNC, NULL);
		usleep(PATIENCE_US);
		if (waiters > 0)
			ioctl(own_dir, BTRFS_IOC_START_SYNC, NULL);
	}
	return unused;
}

/* Without it a commit is as safe, so a failure is left for the next call to mend. */
static void start_reminder(int dir)
{
	struct statfs fs;
	pthread_t thread;

	if (fstatfs(dir, &fs) < 0 || fs.f_type != BTRFS_SUPER_MAGIC)
		return;
	own_dir = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (own_dir >= 0 && pthread_create(&thread, NULL, remind, NULL) != 0)
		close_fd(&own_dir);
}

int file_commit(int dir)
{
	uint64_t transaction;

	pthread_mutex_lock(&lock);
	if (own_dir < 0)
		start_reminder(dir);
	waiters++;
	pthread_cond_signal(&wanted);
	pthread_mutex_unlock(&lock);

	int r = ioctl(dir, BTRFS_IOC_START_SYNC, &transaction);

	waiters--;
	if (r == 0)
		r = ioctl(dir, BTRFS_IOC_WAIT_SYNC, &transaction);
	else if (errno == ENOTTY)
		r = fsync(dir);
	return r < 0 ? -errno : 0;
}
