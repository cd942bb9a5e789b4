/* Work on the default loop that runs when one of its sockets is ready, or when it is due. */
#pragma once

#include <uv.h>

#include "lib/clock.h"
#include "lib/util.h"

/* After this many rounds of progress a task lets the others run. */
#define TASK_ROUNDS 8

struct task {
	uv_timer_t timer;
	void (*run)(struct task *task);
	void *memory;
};

static inline uint64_t task_now_ms(void)
{
	return uv_now(uv_default_loop());
}

static inline void task_init(struct task *task, void (*run)(struct task *task))
{
	uv_timer_init(uv_default_loop(), &task->timer);
	task->run = run;
}

static inline void task_on_due(uv_timer_t *timer)
{
	struct task *task = container_of(timer, struct task, timer);

	task->run(task);
}

/* Replaces the time that was set before. 0 is the loop's next turn. */
static inline void task_due(struct task *task, uint64_t when_ms)
{
	if (when_ms == NEVER)
		uv_timer_stop(&task->timer);
	else
		uv_timer_start(&task->timer, task_on_due, when_ms - MIN(when_ms, task_now_ms()), 0);
}

static inline void task_on_closed(uv_handle_t *handle)
{
	free(container_of(handle, struct task, timer)->memory);
}

/* Ends the task, and later frees the memory that it is part of. */
static inline void task_free(struct task *task, void *memory)
{
	task->memory = memory;
	uv_close((uv_handle_t *)&task->timer, task_on_closed);
}
