/* What a sandbox's network has refused: a bounded list, in which the same refusal is counted. */
#pragma once

#include "lib/agent_msg.h"

#define DENIALS_MAX 64

struct denial {
	const char *host;
	const char *reason;
	uint16_t port;	/* 0 for a look-up */
	uint32_t count; /* 0 if it only repeats one that was counted before this list began */
};

/* All zero is an empty one. Counts stop at UINT32_MAX. */
struct denials {
	size_t len;
	uint32_t omitted; /* refusals that found no room */
	struct denial *entries[DENIALS_MAX];
};

void denials_done(struct denials *d);

/* Copies it, or adds to its like. Returns the entry, or NULL if it is omitted, as one with no host is. */
const struct denial *denials_add(struct denials *d, const struct denial *one);
void denials_merge(struct denials *d, const struct denials *more);

/* Of an AGENT_DENIED, which it borrows. */
static inline struct denial denial_of(const struct agent_msg *m)
{
	return (struct denial){ m->denied.host, m->denied.reason, m->denied.port,
				MAX(m->denied.count, 1) };
}

struct denial_text {
	char text[DENIED_HOST_SIZE + ERROR_SIZE + sizeof("[]:65535: ")];
};

/* "HOST[:PORT]: REASON", with nothing escaped. */
struct denial_text denial_text(const struct denial *one);
