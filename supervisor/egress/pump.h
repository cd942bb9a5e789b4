/*
 * An open connection: bytes between the guest's stream, the filter and the server's socket, at the
 * order's pace. An end is passed on as an end, and anything else as a reset.
 */
#pragma once

#include "supervisor/egress/consent.h"
#include "supervisor/egress/filter.h"
#include "supervisor/egress/guest.h"
#include "supervisor/egress/room.h"
#include "supervisor/egress/server.h"

/* With one party gone, how long the other may keep what is left from moving. */
#define PUMP_STUCK_MS 15000
/* With the guest done, how long a server may take none of what the kernel still holds for it. */
#define PUMP_ORPHAN_MS 120000

/* Bytes that have been booked at the order's rate. */
struct allowance {
	size_t bytes;
	uint64_t from_ms, per_s;
};

struct pump {
	enum {
		PUMP_UNUSED,
		PUMP_OPEN,
		PUMP_PARTING,  /* the server is gone, and the guest gets what is left */
		PUMP_DRAINING, /* the kernel still holds bytes, which count as our memory */
		PUMP_OVER,
	} phase;
	struct task *task;
	struct passage passage;
	struct guest guest;
	struct server server;
	struct room room;
	bool inward; /* its server is a gateway: it has no filter, and the order's limits are not for it */
	struct filter *filter;
	struct allowance allowances[WAYS];
	uint64_t moved_ms;
	size_t held_bytes;	/* for the server, when it was last seen draining */
	struct consent consent; /* for the connection; the owner seeks it */
	bool frozen;		/* the owner's to set, while it waits for that: nothing moves */
	struct consent request_consent;
	uint64_t request; /* which that is for */
	/* Due before the filter sees more of the guest's bytes. It may freeze it, or call pump_cut(). */
	void (*check)(struct pump *pump);
};

/* Takes the guest's stream, also when it fails. Returns 0 or a negative errno. */
int pump_init(struct pump *p, int guest_fd, struct task *task, void (*check)(struct pump *pump));
/* A server that is still there is reset. */
void pump_done(struct pump *p);

/* Once it has a room, a server and a target. early is what came after the guest's first frame. */
int pump_start(struct pump *p, struct span early, struct error *why);
/* In place of that: the guest gets what it has been told, and then its stream is closed. */
void pump_part(struct pump *p);
/* Resets both parties, and tells the guest and the broker why. */
void pump_cut(struct pump *p, const struct error *why);
/* Due whenever the task runs, after any of those three. */
void pump_advance(struct pump *p);
