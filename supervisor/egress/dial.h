/*
 * Connecting to one of a target's addresses. Each is judged just before it is dialled. One that is
 * slow to answer is joined by the next, and the first to connect wins.
 */
#pragma once

#include "lib/egress/judge.h"
#include "supervisor/egress/lookup.h"

#define DIAL_WAIT_MS 20000
#define DIAL_STAGGER_MS 250
#define DIAL_ATTEMPTS_MAX 3

/* Judges a target by the order as it is now, and sets its own. */
typedef bool dial_judge(struct target *target, struct error *why);
dial_judge dial_may_reach;
/* The grant has no say in a proxy. */
dial_judge dial_may_proxy;

struct dial {
	struct target target; /* in the end, with the address that answered */
	dial_judge *judge;
	struct addresses addresses;
	uint32_t next;
	int receive_bytes;
	struct task *task;
	struct attempt {
		struct watch socket;
		struct ip address;
		uint64_t since_ms;
	} attempts[DIAL_ATTEMPTS_MAX];
	uint64_t next_ms, deadline_ms;
	int error; /* of the last attempt */
};

/* Moves *next past the next address that may be reached, and puts that in the target. */
bool dial_pick(const struct addresses *addresses, uint32_t *next, dial_judge *judge,
	       struct target *target, struct error *why);

/* There is at least one address. receive_bytes is for address_connect(). */
void dial_init(struct dial *d, const struct target *target, const struct addresses *addresses,
	       dial_judge *judge, int receive_bytes, struct task *task);
/* Also for one that is all zeros. */
void dial_done(struct dial *d);
/*
 * Due whenever the task runs. Returns a connected socket, which the caller owns; -EINPROGRESS;
 * -EACCES if no address may be reached; or -EIO.
 */
int dial_advance(struct dial *d, struct error *why);
