/*
 * Looking a name up, once it has been judged. Those who want the same thing at the same time share
 * the queries, and addresses are kept for as long as their records say. It judges no address.
 */
#pragma once

#include "supervisor/egress/dns.h"
#include "supervisor/egress/loop.h"

#define LOOKUP_CACHE_NAMES 128
#define LOOKUP_TTL_MAX_S 300
/* Any more wait for their turn. */
#define LOOKUP_SEARCHES_MAX 64

/* The families take turns, IPv4 first. */
struct addresses {
	uint32_t count;
	struct ip all[2 * DNS_ADDRESSES_MAX];
};

struct lookup {
	/* -EINPROGRESS, 0, -ENOENT for no such name, -EACCES past a limit, or another failure. */
	int result;
	struct error why;
	struct addresses addresses; /* for A or AAAA, those of both; there may be none */
	struct buf reply;	    /* for any other type */

	struct list node;
	struct search *search;
	struct task *task;
};

/* The result may be there at once. Otherwise the task is woken when it is. */
void lookup_start(struct lookup *l, const char *name, uint16_t type, struct task *task);
/* Also for one that is all zeros. No more is sent for a name that nobody waits for. */
void lookup_done(struct lookup *l);

/* Empties the cache. */
void lookups_forget(void);
