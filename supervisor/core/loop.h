/*
 * Core's event loop. Events only change state. After each batch the owner of the loop looks at that
 * state, does what is due, and says when it next needs to look.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/clock.h"
#include "lib/error.h"
#include "lib/list.h"

struct watch {
	int fd;				    /* -1 when not in use */
	void (*ready)(struct watch *watch); /* readable, or hung up */
};

struct child {
	pid_t pid; /* 0 when there is none */
	void (*exited)(struct child *child, int status);
	struct list node;
};

int loop_init(struct error *err);
/* Waits for events, at most until the monotonic time, and handles them. */
void loop_wait(uint64_t until_ms);

/* Takes fd, also when it fails. Returns 0 or a negative errno. */
int watch_start(struct watch *watch, int fd, void (*ready)(struct watch *watch));
/* The same, but ready is called only once it has hung up. */
int watch_start_hangup(struct watch *watch, int fd, void (*ready)(struct watch *watch));
/* Closes the descriptor, if there is one. No event for it is delivered afterwards. */
void watch_stop(struct watch *watch);
/* As watch_start() and watch_stop(), for a descriptor that outlasts the watch: a failure leaves it, and the end returns it. */
int watch_lend(struct watch *watch, int *fd, void (*ready)(struct watch *watch));
int watch_release(struct watch *watch);

void child_adopt(struct child *child, pid_t pid, void (*exited)(struct child *child, int status));
void child_kill(const struct child *child);
/* "exited with status 1" or "was killed by signal 9". The text lasts until the next call. */
const char *child_fate(int status);
