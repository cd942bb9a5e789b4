/*
 * What a guest and egress say to each other, in the frames of lib/msg/frame.h. The guest calls the
 * host's vsock port EGRESS_PORT once for each look-up or connection. Any program in it can do that.
 *
 *   guest:   LOOK_UP                            egress:  FOUND | NO_NAME | DENIED | FAILED
 *   guest:   OPEN                               egress:  CONNECTED | DENIED | FAILED
 *   then     DATA* END                          and      { DATA | DENIED }* END
 *
 * An END is a half-close. A stream that closes before its END stands for a reset, either way. A later
 * DENIED only tells of a refusal: of one request, or of the connection if the stream then closes.
 *
 * A snapshot holds the agent that it was made with, so a type keeps its number and its fields.
 */
#pragma once

#include "lib/egress/grant.h"
#include "lib/msg/frame.h"

#define EGRESS_PORT 1025
/* The vmm resets any more, and any before the hand-over. The extra ones carry look-ups and refusals. */
#define RELAY_STREAMS_MAX (EGRESS_CONNECTIONS_MAX + 64)
#define RELAY_DATA_MAX (64 * KIB)
#define RELAY_FRAME_MAX (RELAY_DATA_MAX + 16)

enum relay_msg_type {
	/* Guest to egress. */
	RELAY_LOOK_UP, /* look_up */
	RELAY_OPEN,    /* open */
	/* Both ways. */
	RELAY_DATA, /* data */
	RELAY_END,
	/* Egress to guest. */
	RELAY_FOUND, /* data: nothing for A and AAAA, whose addresses stay on the host; else the reply */
	RELAY_NO_NAME,
	RELAY_CONNECTED,
	RELAY_DENIED, /* why: a rule or a limit forbids it */
	RELAY_FAILED, /* why: it is allowed, but the resolver, the network or the server failed */
	RELAY_MSG_TYPES
};

struct relay_msg {
	uint32_t type; /* enum relay_msg_type */
	union {
		struct {
			char name[HOST_NAME_SIZE];
			uint16_t record_type; /* as DNS numbers them */
		} look_up;
		struct {
			char host[HOST_NAME_SIZE]; /* a name, or an address as text */
			uint16_t port;
		} open;
		struct span data;
		char why[ERROR_SIZE];
	};
};

wire_fn relay_msg_fields;

static inline int relay_put(struct buf *out, const struct relay_msg *m)
{
	return frame_put(out, relay_msg_fields, m);
}

static inline int relay_take(struct span in, struct relay_msg *m)
{
	return frame_take(in, RELAY_FRAME_MAX, relay_msg_fields, m);
}
