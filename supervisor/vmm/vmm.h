/* All of one vmm's state, which main.c, start.c, orders.c and bake.c share. */
#pragma once

#include "supervisor/vmm/control.h"
#include "supervisor/vmm/machine/vcpus.h"
#include "supervisor/vmm/snapshot/bake.h"
#include "supervisor/vmm/snapshot/save.h"
#include "supervisor/vmm/warmup.h"

/* Below these, an event is a device's number. The door and the hatch add their own. */
enum source {
	SOURCE_CORE = DEVICES,
	SOURCE_STREAM,
	SOURCE_DOOR,
	SOURCE_DEPOT,
	SOURCE_VCPUS,
};

enum phase {
	PHASE_WARMING,
	PHASE_SETTLING,
	PHASE_WARM,
	PHASE_SERVING
};

/* What an order waits for. Meanwhile the next stays at the door. */
enum task {
	TASK_NONE,
	TASK_WAKING,   /* the agent, to reseed a guest that was saved */
	TASK_OFFERING, /* the depot, to ask for the save */
	TASK_FREEZING, /* the agent, here and below */
	TASK_THAWING,
	TASK_FINISHING,
};

struct vmm {
	struct vmm_msg start;
	struct buf start_bytes; /* that start's spans point into */
	enum phase phase;
	uint64_t settled_ms;
	bool unloadable, told_unreadable; /* see VMM_UNREADABLE */
	int epoll;
	bool vsock_due; /* once for all the events of a turn, which then share an interrupt */
	struct machine machine;
	struct vcpus vcpus;
	struct warmup warmup;
	struct bake bake;

	int door; /* -1 once the broker's end has closed */
	bool door_watched;
	enum task task;
	uint64_t offer_ends_ms;
	bool with_memory;
	struct delivery delivery;
	struct control control;
	struct saver saver;
};

static inline bool vmm_is_revived(const struct vmm *v)
{
	return v->start.start.mode == VMM_RESUME || v->start.start.mode == VMM_REBOOT;
}

/* Edge-triggered, so an eventfd never has to be read; but the door gives one message at a time. */
static inline int vmm_watch(struct vmm *v, int fd, uint32_t source, struct error *err)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u64 = source };

	if (source == SOURCE_STREAM)
		event.events = HOLDER_EVENTS;
	if (source == SOURCE_DOOR)
		event.events = EPOLLIN;
	if (epoll_ctl(v->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
		return fail(err, -errno, "watch a descriptor: %m");
	return 0;
}
