/* All that a node must remember to answer at all. partition.h keeps it. */
#pragma once

#include "lib/msg/plan.h"
#include "lib/tls/pki.h"
#include "lib/tls/trust.h"

#define RECORD_VERSION 1
/* As PEM. The chain then fits the one TLS record that mbedtls sends it in. */
#define CHAIN_MAX (16 * KIB)
#define END_UNKNOWN UINT64_MAX

struct revoked {
	struct revocation id;
	uint64_t not_after_s; /* of the certificate, or END_UNKNOWN */
};

struct record {
	char key[PKI_PEM_SIZE];
	char chain[CHAIN_MAX + 1]; /* empty until the node is enrolled */
	/*
	 * Of the last boot configuration that was taken from each source; or empty. With one for all,
	 * unplugging a rescue drive would bring back the file that it had hidden, and that file's CA.
	 */
	char boot_ids[SOURCE_APPLIED][DIGEST_SIZE];
	uint32_t config_source; /* enum config_source */
	uint32_t config_len;
	uint8_t config[CONFIG_BYTES_MAX];
	bool follows_loss; /* it replaces a damaged one, and no operator has taken note yet */
	uint32_t revoked_count;
	struct revoked revoked[REVOCATIONS_MAX];
};

wire_fn record_fields;

/* text is at most CONFIG_BYTES_MAX long. */
void record_set_config(struct record *record, struct span text, enum config_source source);
/*
 * Returns 1, 0 if the record already covers it, or -ENOSPC. Certificates that expired before now_s
 * are forgotten only when their room is needed, since the clock may be wrong.
 */
int record_revoke(struct record *record, const struct revoked *entry, uint64_t now_s);
bool revocation_covers(const struct revocation *revocation, const char *issuer, const char *serial);
