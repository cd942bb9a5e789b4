/*
 * BROKER_ASK_REVIEW: whether a stream that a gateway has open may stay so, after a change of policy. The
 * answer is a BROKER_REPLY with no body, or a refusal.
 */
#pragma once

#include "lib/policy/terms.h"

struct review_request {
	char sandbox[SANDBOX_ID_SIZE];
	struct span deed; /* as it was asked with; perhaps empty */
	uint16_t port;	  /* of a connection; or 0 */
	uint32_t feeds;	  /* the commands to which it may be giving input */
	bool approved;
};

static inline void review_request_fields(struct wire *w, void *message)
{
	struct review_request *m = message;

	WIRE_TEXT(w, m->sandbox);
	wire_span(w, &m->deed, DEED_ENCODED_MAX);
	wire_u16(w, &m->port);
	wire_count(w, &m->feeds, FEEDS_ALL);
	wire_bool(w, &m->approved);
}
