/* One question, put to the order's resolvers in turn until one of them answers it. */
#pragma once

#include "supervisor/egress/dns.h"
#include "supervisor/egress/loop.h"

/* Each resolver gets the first wait, and then each gets the second. */
#define ASK_FIRST_WAIT_MS 1000
#define ASK_SECOND_WAIT_MS 3000
/* For this long, one that has answered in another's place is asked first. */
#define ASK_DETOUR_MS 30000

struct ask {
	int result; /* -EINPROGRESS, 0, -ENOENT, or why the last resolver was of no use */
	struct dns_answer answer;
	struct buf reply; /* for a type other than an address: as dns_put_relayed() has it */

	const char *name;
	struct dns_query query;
	struct task *task;
	struct watch socket;
	uint32_t first_resolver, tries;
	struct ip resolver;
	uint64_t deadline_ms;
	bool over_tcp, sent;
	struct buf stream;
};

/* Borrows name. Nothing is sent before ask_advance(). */
void ask_init(struct ask *a, const char *name, uint16_t type, struct task *task);
void ask_done(struct ask *a);
/* Due whenever the task runs. Returns a->result. */
int ask_advance(struct ask *a);
