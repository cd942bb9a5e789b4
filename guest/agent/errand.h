/*
 * An operation that takes a connection over, and is served by blocking code on a thread of its own.
 * So a slow disk, a FIFO or a slow reader holds up nothing else. The thread is root, and its stack
 * is ERRAND_STACK_BYTES. It must keep to the C library's reentrant calls, and away from environ.
 */
#pragma once

#include <pthread.h>

#include "guest/agent/process/context.h"

#define ERRAND_STACK_BYTES (256 * KIB)

struct errand {
	int fd;			/* blocks */
	struct buf in;		/* after errand_receive(), what follows that frame */
	struct buf out;		/* put frames here */
	struct context context; /* without its env; its charter is the errand's own */
};

/*
 * Serves the request, which is the data of the connection's first frame. Afterwards out is sent, with
 * FAILED if the result is negative, and the connection is closed.
 */
typedef int errand_fn(struct errand *e, struct span request, struct error *err);

/* NULL unless that type of frame begins an errand. */
errand_fn *errand_for(enum agent_msg_type type);

/* Starts a thread with such a stack, for the caller to join or detach. Returns 0 or -errno. */
int errand_thread(pthread_t *thread, void *(*fn)(void *), void *arg);

/* On success it has taken *fd, the context's charter, and in, which starts with the request's frame. */
int errand_start(errand_fn *serve, int *fd, struct buf *in, struct context *context,
		 struct error *err);

/* Waits for a frame, whose spans last until the next call. -EPIPE if the host has closed. */
int errand_receive(struct errand *e, struct agent_msg *m, struct error *err);
/* Waits until all of out is sent. */
int errand_flush(struct errand *e, struct error *err);
