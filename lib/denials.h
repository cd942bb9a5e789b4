/* What a sandbox's network has refused or failed to do: a bounded list, in which repeats are counted. */
#pragma once

#include "lib/msg/agent_msg.h"

#define DENIALS_MAX 64
/* Failures have room of their own, so that they hide no refusal. More are dropped. */
#define FAILURES_MAX 16
#define DENIAL_ENTRIES_MAX (DENIALS_MAX + FAILURES_MAX)

struct denial {
	const char *host;
	const char *reason;
	uint16_t port;	/* 0 for a look-up */
	uint32_t count; /* 0 if it only repeats one that was counted before this list began */
	bool failed;	/* it was allowed, and did not work */
};

/* All zero is an empty one. Counts stop at UINT32_MAX. */
struct denials {
	size_t len;
	size_t failures;  /* among them */
	uint32_t omitted; /* refusals that found no room */
	struct denial *entries[DENIAL_ENTRIES_MAX];
};

void denials_done(struct denials *d);

/* Copies it, or adds to its like. Returns the entry, or NULL if it is omitted, as one with no host is. */
const struct denial *denials_add(struct denials *d, const struct denial *one);
void denials_merge(struct denials *d, const struct denials *more);

/* Of an AGENT_DENIED, which it borrows. */
static inline struct denial denial_of(const struct agent_msg *m)
{
	return (struct denial){ m->denied.host, m->denied.reason, m->denied.port,
				MAX(m->denied.count, 1), m->denied.failed };
}

struct denial_text {
	char text[DENIED_HOST_SIZE + ERROR_SIZE + sizeof("could not look up []:65535: ")];
};

/* "denied HOST[:PORT]: REASON", or for a failure "could not ...", with nothing escaped. */
struct denial_text denial_text(const struct denial *one);
