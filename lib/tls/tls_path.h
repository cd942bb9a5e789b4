/* For tls.c: how a peer's certificate leads to a trusted CA, and whether it still does. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "lib/sha256.h"
#include "lib/tls/trust.h"

struct tls_authorities {
	mbedtls_x509_crt ca;
	struct buf digests;		 /* of each of those, as strings */
	const struct trust *revocations; /* or NULL */
};

/* It is kept so that looking again at thousands of connections need check no signature. */
struct tls_path {
	const struct tls_authorities *authorities; /* while it is being found */
	bool any_date;				   /* for the peer's own certificate */
	char anchor[DIGEST_SIZE];		   /* of the trusted CA's certificate */
	unsigned int count;
	struct revocation links[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE];
};

/* What a revocation would say. Returns false, with no serial, if that is too long. */
bool tls_identify(const mbedtls_x509_crt *cert, struct revocation *id);

/* Fills in the digests. Returns 0 or an error of buf_put(). */
int tls_authorities_index(struct tls_authorities *authorities);

/* The callback for mbedtls's verification, with a path that is empty but for its authorities. */
int tls_path_follow(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *flags);
/* As tls_recheck(), for the chain that the path was found in. */
int tls_path_recheck(struct tls_path *path, const mbedtls_x509_crt *chain,
		     struct tls_authorities *now);
