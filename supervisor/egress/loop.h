/*
 * Egress's event loop. An event only marks its watch and wakes a task. Tasks then run in turn, and
 * each may free itself or any other. With no task awake and no alarm set, the loop sleeps for good.
 */
#pragma once

#include <sys/uio.h>

#include "lib/clock.h"
#include "lib/error.h"
#include "lib/list.h"

struct task {
	void (*run)(struct task *task);
	struct list node, alarm;
	uint64_t alarm_ms;
};

/* Events come on edges: whoever finds that the socket would block clears the flag. */
struct watch {
	int fd; /* -1 when not in use */
	bool readable, writable;
	bool hung_up;  /* both ways */
	bool has_mark; /* an end, an error or urgent data, at which a read may stop short */
	struct task *task;
};

#define WATCH_INIT ((struct watch){ .fd = -1 })

int loop_init(struct error *err);
void loop_done(void);
/* Waits for events, at most until that time, and runs each task that is then awake once. */
void loop_turn(uint64_t until_ms);
/* Monotonic, and as of the start of this turn. */
uint64_t loop_now_ms(void);
/* Puts the loop's clock forward, so that a test need not wait for a deadline. */
void loop_skip(uint64_t ms);

void task_init(struct task *task, void (*run)(struct task *task));
void task_done(struct task *task);
/* It runs after those that are awake already. */
void task_wake(struct task *task);
/* It runs by then at the latest. Each run clears the alarm, whatever woke it. */
void task_wake_at(struct task *task, uint64_t ms);
/* Whether the time has come. If not, the task runs by then. */
bool task_reached(struct task *task, uint64_t ms);

/* Takes fd, also when it fails. Returns 0 or a negative errno. */
int watch_start(struct watch *watch, int fd, struct task *task);
/* Wakes the watch's task for a descriptor that stays the caller's, until that is closed. */
int watch_also(struct watch *watch, int fd);
/* Returns the descriptor, or -1, which the caller then owns. */
int watch_release(struct watch *watch);
/* Closes the descriptor, if there is one. */
void watch_stop(struct watch *watch);

/* For stream sockets; they keep the flags. Each returns a count, -EAGAIN or another -errno. */
int watch_read(struct watch *watch, void *data, size_t len);
int watch_write(struct watch *watch, struct iovec *parts, size_t count, int flags);
/* What the kernel holds that was written and has yet to reach the peer. */
size_t watch_held_bytes(const struct watch *watch);
