/* One place in the pool, and the vmm that fills it: warmed, offered, used once, destroyed. */
#pragma once

#include "lib/msg/channel.h"
#include "supervisor/core/pool/egress.h"
#include "supervisor/core/pool/template.h"
#include "supervisor/core/service/service.h"

/*
 * The slots in use. A BUSY one that has nothing due rests: it is then only a part of three sums, so
 * that the work for an event does not grow with the number of idle sandboxes.
 */
struct roster {
	struct list astir;
	uint32_t resting;
	uint64_t resting_bytes, resting_kept_bytes;
};

struct slot {
	struct roster *roster;	     /* NULL while the slot is free */
	struct list node;	     /* unless it rests */
	struct template *template;   /* NULL if it is made from a save */
	struct template_files files; /* its template's, which it may outlast */
	struct revival revival;
	bool answer_due; /* a CORE_REVIVED */
	struct templates *templates;
	enum slot_state state;
	enum vmm_mode mode;
	uint64_t serial;
	uint64_t cost_bytes; /* its template may change while it is busy */
	uint32_t cpus;
	uint32_t warming_max_ms;
	char sandbox[SANDBOX_ID_SIZE];
	uint64_t since_ms; /* in this state */
	bool idle;	   /* its CPU priority */
	bool hurried;
	bool offered; /* the broker has it, and has not been asked to give it up */
	bool leaving; /* it will be ENDING soon */
	bool saved;
	bool lent;		  /* the broker has been given its lease */
	bool finishing;		  /* it has been sent VMM_FINISH */
	char problem[ERROR_SIZE]; /* why it was lost, in its vmm's words if that had any */
	int cgroup;		  /* its vmm's */
	bool has_copies;	  /* of an isolated tenant's */
	struct shell shell;	  /* its vmm's, while it is ENDING */
	int stream_fd;		  /* until it is offered */
	int door_fd;
	int record_fd;	 /* the broker's, if it keeps the sandbox; see CORE_KEEP */
	int standing_fd; /* likewise; see CORE_STANDING */
	struct service *broker;
	struct child vmm;
	struct watch channel;
	struct watch lease;
	struct pulse pulse;
	struct egress egress;
};

struct slot_order {
	uint32_t index; /* gives its user and cgroup */
	uint64_t serial;
	const char *node_name;
	int kvm;
	struct service *broker;
	struct templates *templates;
	struct roster *roster;
	struct template *template; /* one of these two is NULL */
	const struct revival *revival;
	bool urgent;
	bool rehearse;
};

/* Leaves the slot WARMING, or free after a failure. Its template hears the outcome. Of a revival's
 * failure, the broker does. */
void slot_start(struct slot *slot, const struct slot_order *order);

/* For a WARM slot: adds the descriptors that go to the broker: its stream if it has one, its lease and
 * its door. Closing the lease ends the slot. */
int slot_lend(struct slot *slot, struct channel_fds *fds);
void slot_mark_busy(struct slot *slot);
/* For a BUSY slot: takes the record. From here on only slot_end() ends it, and not its lease. */
void slot_keep(struct slot *slot, int record_fd);
/* Whether it is BUSY, and only just. slot_tend() asks to be called when that ends. */
bool slot_is_young(const struct slot *slot, uint64_t now_ms);
/* Whether it is WARMING, and counts against how many may be at once. Likewise. */
bool slot_is_starting(const struct slot *slot, uint64_t now_ms);
/* Takes the wish, unless the slot is ENDING. */
void slot_set_wish(struct slot *slot, int *wish_fd);
/* Takes it, if the slot is BUSY. Returns whether it has. */
bool slot_set_standing(struct slot *slot, int *standing_fd);
/* Kills the vmm and the egress. The slot, and with it their users, is free once both are reaped. */
void slot_end(struct slot *slot);
/* The vmm has gone, or must, without our asking. Ends the slot, and tells whom it concerns. */
void slot_lost(struct slot *slot, const char *otherwise);
/* Due after either is reaped. */
void slot_reaped(struct slot *slot);
/* For a BUSY slot: has its guest write out its volumes, and its vmm then exit. */
void slot_finish(struct slot *slot);
/* Sends a CORE_REVIVED that says why not. */
void slot_tell_not_revived(struct service *broker, uint64_t token, const char *why);
/* These two send CORE_GONE and CORE_ENDED. */
void slot_tell_gone(struct service *broker, uint64_t serial, const char *why);
void slot_tell_ended(struct service *broker, uint64_t serial, const char *why);

/* For a BUSY slot with nothing due. */
void slot_rest(struct slot *slot);
/* Due before any change that the pool must act on. */
void slot_rouse(struct slot *slot);

/* A request waits: lets a WARMING or ENDING slot have its share of the CPU. */
void slot_hurry(struct slot *slot, bool skip_rehearsal);
/* Applies its time limits. Returns when to call again. */
uint64_t slot_tend(struct slot *slot, uint64_t now_ms);
