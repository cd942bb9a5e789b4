/* One place in the pool, and the vmm that fills it: warmed, offered, used once, destroyed. */
#pragma once

#include "lib/channel.h"
#include "supervisor/core/egress.h"
#include "supervisor/core/service.h"
#include "supervisor/core/template.h"

struct slot {
	struct template *template; /* NULL while the slot is free */
	struct templates *templates;
	enum slot_state state;
	enum vmm_mode mode;
	uint64_t serial;
	uint64_t cost_bytes; /* its template may change while it is busy */
	char sandbox[SANDBOX_ID_SIZE];
	uint64_t since_ms; /* in this state */
	bool idle;	   /* its CPU priority */
	bool hurried;
	bool offered; /* the broker has it, and has not been asked to give it up */
	bool leaving; /* it will be ENDING soon */
	bool saved;
	char problem[ERROR_SIZE]; /* what the vmm said of its failure */
	int cgroup;
	int stream_fd; /* until it is offered */
	int door_fd;
	int record_fd; /* the broker's, if it keeps the sandbox; see CORE_KEEP */
	struct service *broker;
	struct child vmm;
	struct watch channel;
	struct watch lease;
	struct egress egress;
};

struct slot_order {
	uint32_t index; /* gives its user and cgroup */
	uint64_t serial;
	const char *node_name;
	int kvm;
	struct service *broker;
	struct templates *templates;
	struct template *template;
	bool urgent;
	bool rehearse;
};

/* Leaves the slot WARMING, or free after a failure. Either way the template hears the outcome. */
void slot_start(struct slot *slot, const struct slot_order *order);

/* For a WARM slot: makes the descriptors that go to the broker. Closing the lease ends the slot. */
int slot_lend(struct slot *slot, struct channel_fds *fds);
void slot_mark_busy(struct slot *slot);
/* For a BUSY slot: takes the record. From here on only slot_end() ends it, and not its lease. */
void slot_keep(struct slot *slot, int record_fd);
/* Whether it is BUSY, and only just. slot_tend() asks to be called when that ends. */
bool slot_is_young(const struct slot *slot, uint64_t now_ms);
/* Takes the wish, unless the slot is ENDING. */
void slot_set_wish(struct slot *slot, int *wish_fd);
/* Kills the vmm and the egress. The slot, and with it their users, is free once both are reaped. */
void slot_end(struct slot *slot);
/* Due after either is. */
void slot_reaped(struct slot *slot);
/* Sends CORE_GONE. */
void slot_tell_gone(struct service *broker, uint64_t serial, const char *why);

/* A request waits: lets a WARMING or ENDING slot have its share of the CPU. */
void slot_hurry(struct slot *slot, bool skip_rehearsal);
/* Applies its time limits. Returns when to call again. */
uint64_t slot_tend(struct slot *slot, uint64_t now_ms);
