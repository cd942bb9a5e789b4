#include "supervisor/depot/trash.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include "lib/log.h"

/* An item is flat, but one of a later release need not be. */
#define DEPTH_MAX 8
/* Lets a resume finish first, and many removals share a commit. */
#define GATHER_US 250000

void fresh_name(char name[FRESH_NAME_SIZE])
{
	unsigned long long words[2];

	while (getrandom(words, sizeof(words), 0) != sizeof(words))
		;
	snprintf(name, FRESH_NAME_SIZE, "%016llx%016llx", words[0], words[1]);
}

static int delete_tree(int dir, const char *name, void *depth)
{
	int deeper = *(int *)depth + 1;

	if (unlinkat(dir, name, 0) == 0)
		return 0;
	if (errno != EISDIR || deeper > DEPTH_MAX)
		return -errno;

	cleanup_close int inside = openat(dir, name, OPEN_DIRECTORY);
	int r = inside < 0 ? -errno : each_name(inside, delete_tree, &deeper);

	return r == 0 && unlinkat(dir, name, AT_REMOVEDIR) < 0 ? -errno : r;
}

int trash_put(struct depot *d, int dir, const char *name)
{
	char fresh[FRESH_NAME_SIZE];

	fresh_name(fresh);

	int r = renameat(dir, name, d->trash, fresh) < 0 ? -errno : 0;

	/* btrfs keeps a reserve for unlinking, which a rename cannot use. */
	if (r == -ENOSPC)
		r = delete_tree(dir, name, &(int){ 0 });
	pthread_mutex_lock(&d->lock);
	d->has_trash = true;
	pthread_cond_signal(&d->trashed);
	pthread_mutex_unlock(&d->lock);
	return r;
}

static int delete_or_report(int dir, const char *name, void *depth)
{
	int r = delete_tree(dir, name, depth);

	if (r < 0)
		log_line("delete " DEPOT_DIR "/trash/%s: %s", name, strerror(-r));
	return 0;
}

void trash_empty(struct depot *d)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&one_at_a_time);
	each_name(d->trash, delete_or_report, &(int){ 0 });
	pthread_mutex_unlock(&one_at_a_time);
}

void *trash_empty_forever(void *depot)
{
	struct depot *d = depot;

	for (;;) {
		pthread_mutex_lock(&d->lock);
		while (!d->has_trash)
			pthread_cond_wait(&d->trashed, &d->lock);
		d->has_trash = false;
		pthread_mutex_unlock(&d->lock);
		usleep(GATHER_US);
		trash_empty(d);
		/* Space is free only after a commit. This one leaves sandboxes' dirty pages alone. */
		ioctl(d->trash, BTRFS_IOC_START_SYNC, NULL);
	}
	return NULL;
}
