#include "supervisor/vmm/device/syncer.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/util.h"

static void *sync_forever(void *argument)
{
	struct syncer *s = argument;

	for (;;) {
		if (sem_wait(&s->wanted) < 0)
			continue;
		s->failed |= fdatasync(s->fd) < 0;
		__atomic_store_n(&s->busy, false, __ATOMIC_RELEASE);
		eventfd_write(s->done_fd, 1);
	}
	return NULL;
}

int syncer_start(struct syncer *s, int fd, int done_fd)
{
	pthread_t thread;

	*s = (struct syncer){ .fd = fd, .done_fd = done_fd };
	sem_init(&s->wanted, 0, 0);
	return -pthread_create(&thread, NULL, sync_forever, s);
}

int syncer_sync(struct syncer *s)
{
	if (__atomic_load_n(&s->busy, __ATOMIC_ACQUIRE))
		return -EAGAIN;
	if (s->clean)
		return s->failed ? -EIO : 0;
	s->clean = true;
	__atomic_store_n(&s->busy, true, __ATOMIC_RELAXED);
	sem_post(&s->wanted);
	return -EAGAIN;
}
