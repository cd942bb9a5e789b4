/* The kernel's queue (NFQUEUE) of SYNs that wait for our verdict, and with them their connect(). */
#pragma once

#include "guest/agent/net/syn.h"
#include "lib/error.h"

enum verdict {
	VERDICT_PASS,	/* on to the redirect */
	VERDICT_REFUSE, /* with a reset */
	VERDICT_DROP,
};

/* The packet stays in the queue until its id has had a verdict. */
typedef void syn_fn(uint32_t id, const struct syn *syn);

int syn_queue_start(syn_fn *held, struct error *err);
void syn_queue_decide(uint32_t id, enum verdict verdict);
