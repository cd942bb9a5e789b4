/*
 * What passes between a guest and a server that it may reach. A filter finds out what they speak,
 * checks the names and requests in it, and ends TLS where a rule or a credential calls for that.
 */
#pragma once

#include "lib/egress/order.h"
#include "supervisor/egress/side.h"

struct passage {
	const struct egress_order *order; /* it may be another at each call: keep nothing of it */
	struct target target;		  /* with the address that was connected to */
	struct side guest, server;
	/* Tells the sandbox's owner and the audit log of a refusal. */
	void (*denied)(struct passage *passage, const struct error *why);
	/*
	 * Before a request goes on, with the names of the credentials that it is to carry. Returns as
	 * consent_seek(), and is called again while it waits. A refusal goes to denied() next.
	 */
	int (*consent)(struct passage *passage, const char *method, const char *path,
		       struct span secrets, struct error *why);
	uint64_t requests; /* that are over, so the number of the one in hand */
};

struct filter;

/* NULL if there is no memory. */
struct filter *filter_new(struct passage *passage);
void filter_free(struct filter *f);

/*
 * Moves all that it can from each side's in to the other's out. The connection is over once both
 * outs have ended and been sent. After a negative errno, the server is reset, and so is the guest
 * once it has had what its out holds.
 */
int filter_advance(struct filter *f);

/* After a new order that still allows the target: whether what is under way may go on. */
bool filter_still_allowed(const struct filter *f, struct error *why);

/* Frees the buffers that are empty, for a connection at rest. */
void filter_trim(struct filter *f);
/* What it holds besides the passage's buffers. */
size_t filter_memory_bytes(const struct filter *f);
