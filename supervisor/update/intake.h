/* Whether the node may boot an update file. */
#pragma once

#include "lib/update/update_signature.h"

struct intake_terms {
	const struct trust *trust;
	const char *version; /* that runs */
	uint32_t format;     /* of the state */
	bool secure_boot;
};

/*
 * Reads the request of lib/msg/update_msg.h, and blocks. It reads no further than the head unless
 * that passes. On success file holds the whole update.
 */
int intake_read(int stream, const struct intake_terms *terms, struct buf *file,
		struct release *release, struct pki_info *signer, struct error *err);
