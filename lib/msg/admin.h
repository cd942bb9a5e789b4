/*
 * An operator's request to the node itself. The broker allows and records it, then makes a stream
 * with one end for the gateway and one for core, which hands that to whoever serves the action.
 *
 * The gateway writes the request's JSON body, or for a GET its query string, and shuts its side
 * down. The server writes one encoded admin_reply and closes. Neither trusts the other.
 */
#pragma once

#include "lib/msg/wire.h"
#include "lib/util.h"

#define ADMIN_REQUEST_MAX (2 * MIB)
#define ADMIN_REPLY_MAX (16 * MIB)

enum admin_action {
	/* The keeper serves these. */
	ADMIN_CONFIG_GET,
	ADMIN_CONFIG_APPLY,
	ADMIN_CONFIG_CONFIRM,
	ADMIN_CERTIFICATE_GET,
	ADMIN_CERTIFICATE_SET,
	ADMIN_REVOCATIONS_GET,
	ADMIN_REVOKE,
	ADMIN_REBOOT,
	ADMIN_POWEROFF,
	ADMIN_SELFTEST,
	ADMIN_UPDATE_START,
	ADMIN_ROLLBACK,
	/* The broker serves these itself, and does not read the stream. */
	ADMIN_DRAIN_GET,
	ADMIN_DRAIN,
	ADMIN_DRAIN_END,
	/* Its request is that of lib/msg/update_msg.h, for a kiln-update. Core writes the reply. */
	ADMIN_UPDATE,
	/* kiln-disks serves these. The gateway writes an encoded disk_key_request, and no JSON. */
	ADMIN_UNLOCK,
	ADMIN_CHANGE_KEY,
	/* A kiln-report of its own serves each of these. */
	ADMIN_LOGS,
	ADMIN_SUPPORT,
	ADMIN_ACTIONS,
};

enum admin_outcome {
	ADMIN_DONE,
	ADMIN_INVALID,	   /* 400 invalid_request */
	ADMIN_CONFLICT,	   /* 409 conflict: not in the node's present state */
	ADMIN_UNAVAILABLE, /* 503 not_ready */
	ADMIN_WRONG_KEY,   /* 403 wrong_key */
	ADMIN_TOO_OFTEN,   /* 429 too_often */
	ADMIN_OUTCOMES,
};

struct admin_reply {
	uint32_t outcome; /* enum admin_outcome */
	struct span body; /* a JSON object if it was done, and else a message */
};

wire_fn admin_reply_fields;

/*
 * Writes a reply that is small enough for a new stream to take at once. After a failure the gateway
 * only sees the stream close. The caller's filter must allow sendmsg().
 */
void admin_reply_send(int stream, enum admin_outcome outcome, struct span body);
