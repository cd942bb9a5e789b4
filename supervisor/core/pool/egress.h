/*
 * A slot's egress process. It is started when the guest first reaches out, which shows as a readable
 * hatch, and again if it has died and the guest calls. Core reads nothing from it or from the hatch.
 */
#pragma once

#include "supervisor/core/service/service.h"

struct slot;

struct egress {
	uint32_t index;	    /* the slot's; gives its user and cgroup */
	int hatch_fd;	    /* the receiving end, unless it is in the watch */
	struct watch hatch; /* while none runs and none is called for */
	bool called;
	int wish_fd; /* see CORE_WISH */
	int ledger_fd;
	int channel_fd;
	struct child child;
	uint64_t started_ms;
	struct backoff backoff;
	struct pulse pulse;
};

#define EGRESS_INIT(slot_index)  \
	{ .index = (slot_index), \
	  .hatch_fd = -1,        \
	  .hatch.fd = -1,        \
	  .wish_fd = -1,         \
	  .ledger_fd = -1,       \
	  .channel_fd = -1 }

/* Returns the vmm's end of a new hatch, for the caller, or a negative errno. */
int egress_make_hatch(struct egress *e);
/* For a BUSY slot: starts and links as is due. A start uses up one of *starts. Returns when to call again. */
uint64_t egress_tend(struct slot *slot, uint64_t now_ms, uint32_t *starts);
/* Joins it to the broker, if both run. Due whenever a broker begins to serve. */
void egress_link(struct slot *slot);
/* Kills it and closes everything. slot_reaped() follows if it ran. */
void egress_end(struct egress *e);
