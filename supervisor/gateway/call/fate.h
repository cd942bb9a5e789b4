/*
 * Why a stream to a sandbox broke. The stream closes first, and the reason comes a moment later by way of
 * core and the broker. So whoever finds it closed waits for that, but not for long.
 */
#pragma once

#include <uv.h>

#include "lib/list.h"
#include "lib/node.h"
#include "supervisor/gateway/problem.h"

/* It starts as zeros. */
struct fate {
	struct list node;
	char sandbox[SANDBOX_ID_SIZE];
	int stream;
	bool watched, told;
	bool unkept;   /* its owner's to set: the broker holds the sandbox's only lease */
	bool orphaned; /* and that broker has gone */
	char why[ERROR_SIZE];
	uv_timer_t *timer; /* while it is awaited */
	uv_timer_cb then;
};

/* The stream is borrowed until fate_forget(). */
void fate_watch(struct fate *f, const char *sandbox, int stream);
void fate_forget(struct fate *f);

/*
 * For a stream that has closed. Returns false if there is nothing to wait for. If true, the timer calls back
 * once there is, or the time is up, and the owner leaves it alone meanwhile.
 */
bool fate_await(struct fate *f, uv_timer_t *timer, uv_timer_cb then);
static inline bool fate_is_awaited(const struct fate *f)
{
	return f->timer;
}
/* With the reason, or else with those words. */
void fate_problem(const struct fate *f, const char *otherwise, struct problem *problem);

/* For BROKER_ENDED. */
void fates_hear(const char *sandbox, const char *why);
void fates_lose_broker(void);
