/* What the network's thread waits for. Everything in this folder, once it is set up, is that thread's. */
#pragma once

#include "lib/error.h"
#include "lib/list.h"

/* Every deadline is this far off. */
#define DEADLINE_MS 5000

struct watch;
typedef void watch_fn(struct watch *w);

struct watch {
	int fd;
	watch_fn *ready;
	/* Events set these. The owner of a stream clears the first two when it meets EAGAIN. */
	bool readable, writable, failed;
};

struct deadline {
	struct list node;
	uint64_t due_ms; /* 0 unless it runs */
	void (*fire)(struct deadline *t);
};

int loop_init(struct error *err);
/* Waits for that long, or -1, and serves what has come. Returns whether anything had. */
bool loop_turn(int timeout_ms);

/* Each takes fd even if it fails, and returns 0 or -errno. */

/* ready is called for as long as there is input. */
int watch_input(struct watch *w, int fd, watch_fn *ready);
/* ready is called only when something changes. */
int watch_stream(struct watch *w, int fd, watch_fn *ready);
/* Calls it again, after the others, if the stream is readable or writable. */
void watch_again(struct watch *w);
/* Copes with an fd of -1. The watch may be freed at once. */
void watch_close(struct watch *w);

/* Starts it afresh. */
void deadline_start(struct deadline *t, void (*fire)(struct deadline *t));
void deadline_stop(struct deadline *t);
