/* A thread that syncs one file, so that a slow disk holds up none of the guest's other devices. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>

struct syncer {
	int fd, done_fd;
	sem_t wanted;
	bool busy;   /* atomic */
	bool failed; /* for good, since Linux reports a lost write only once */
	bool clean;  /* the main thread's: a sync has been asked for since the last write */
};

/* The thread lasts as long as the process, and has its caller's filter. Both fds are borrowed. */
int syncer_start(struct syncer *s, int fd, int done_fd);

static inline void syncer_note_write(struct syncer *s)
{
	s->clean = false;
}

/* Returns 0 if all writes are on the disk, -EIO, or -EAGAIN: ask again when the eventfd says so. */
int syncer_sync(struct syncer *s);
