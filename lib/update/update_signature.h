/* Who vouches for an update file. Messages start with "it" or "its". */
#pragma once

#include "lib/tls/pki.h"
#include "lib/tls/trust.h"
#include "lib/update/update_file.h"

/* A certificate's OU. Its holder can do nothing else, and no other role signs. */
#define ROLE_SIGNER_NAME "signer"

/* Appends a signature section for the manifest: the certificates in chain, and the key's signature. */
int update_sign(struct span manifest, struct span chain, struct span key, struct buf *out,
		struct error *err);
/* Whether the signature fits the manifest and is a signer's. Anybody can make such a certificate. */
int update_signer(const struct update_head *head, struct pki_info *signer, struct error *err);
/* The same, for a signer whom a trusted CA vouches for now, and who has not been revoked. */
int update_trusted_signer(const struct update_head *head, const struct trust *trust,
			  struct pki_info *signer, struct error *err);
/* Whether the whole file holds just what its manifest lists. */
int update_check_files(const struct update_head *head, struct span whole, struct error *err);
