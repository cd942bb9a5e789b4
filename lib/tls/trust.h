/*
 * Whom the node lets in, and how it proves who it is. The keeper encodes each into a sealed file,
 * which core passes on unread: the first to the broker and the gateway, the second to the gateway.
 */
#pragma once

#include "lib/msg/broker_msg.h"
#include "lib/util.h"

#define TRUST_PEM_MAX (1 * MIB)
#define REVOCATIONS_MAX 4096
#define TRUST_ENCODED_MAX (2 * MIB)

/* Both are in lower-case hexadecimal, as in struct peer. */
struct revocation {
	char issuer[sizeof(((struct peer *)0)->issuer)]; /* empty for any */
	char serial[sizeof(((struct peer *)0)->serial)];
};

struct trust {
	struct span ca; /* PEM. With none, nobody gets in. */
	uint32_t revoked_count;
	struct revocation revoked[REVOCATIONS_MAX];
	const struct keys *keys; /* those that the broker has minted, or NULL; not encoded */
};

/* PEM. */
struct credentials {
	struct span cert; /* the node's, then any intermediates */
	struct span key;
};

wire_fn trust_fields, credentials_fields;

bool trust_revokes(const struct trust *trust, const struct peer *peer);
