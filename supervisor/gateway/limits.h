/* The gateway's deadlines and shared bounds, and the memory that counts against them. */
#pragma once

#include "supervisor/gateway/problem.h"

struct conn;

struct limits {
	uint32_t connections; /* of clients and guests */
	uint32_t strangers;   /* connections that have yet to show a certificate */
	/* To long-lived sandboxes; fewer, so that they never shut everybody out. */
	uint32_t streams;
	/* Of the connections, those of guests: one's, one tenant's, and all. */
	uint32_t sandbox_connections, tenant_connections, guest_connections;
	uint32_t handshake_ms;
	uint32_t idle_ms;     /* between requests */
	uint32_t head_ms;     /* from a request's first byte to the end of its headers */
	uint32_t body_gap_ms; /* without a byte of the body */
	uint32_t body_ms;     /* for all of it */
	uint32_t reader_ms;   /* without the client taking a byte of the reply */
	uint32_t linger_ms;   /* for the client to stop sending, once we have closed */
	uint32_t probe_ms;    /* between checks on a client that we are not reading */
	uint32_t trim_ms;     /* from traffic until the buffers that are empty are given back */
	uint32_t broker_ms;   /* above the longest time that the broker may queue a request */
	uint32_t storage_ms;  /* in its place, where the broker may wait for a save or a resume */
	uint32_t deliver_ms;  /* for the agent to take the files and the command */
	uint32_t collect_ms;  /* from the command's exit to the last collected file */
	uint32_t overdue_ms;  /* past a command's timeout, for its agent to say something */
	uint32_t admin_ms;    /* for the node to take an operator's request, and answer it */
	uint32_t fate_ms;     /* for the broker to say why a stream has closed */
	uint32_t agent_ms;    /* for an operation in a sandbox to make any progress */
	uint32_t search_ms;   /* for one page of the audit log */
	uint32_t form_files;  /* in one upload */
	size_t reply_bytes;   /* of a list, or any JSON that is made whole before it is sent */
	/* Past the first, new work is refused, which leaves room for what runs to finish. */
	size_t admit_bytes;
	size_t memory_bytes;
	size_t guest_bytes; /* in place of both, for what a guest asks */
};

/* Only tests change these. */
extern struct limits limits;

/* Whoever has a stream to a long-lived sandbox counts it here. */
extern uint32_t streams_open;
/* Returns 0 if there is room for another, as there is for a tenant that has few; or a negative errno. */
int streams_admit(const struct conn *c, struct problem *problem);

/* Sets memory_bytes, and the other two in proportion. */
void memory_set_budget(size_t bytes);
/* Records that the owner of *share now holds this much. It sets 0 before it goes. */
void memory_hold(size_t *share, size_t bytes);
size_t memory_held(void);
/* Past this, a request that grows is ended. */
size_t memory_limit(bool begun, bool for_guest);
