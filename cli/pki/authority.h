/* The CA of a directory: the certificates that are trusted, and the one of them that signs. */
#pragma once

#include "cli/pki/pki_dir.h"

#define DAY_S (24L * 60 * 60)
#define CA_DAYS 3650
#define HOLDER_DAYS 365
#define DAYS_MAX 36500

struct authority {
	struct cert_file trusted;
	struct buf key;	    /* empty if the directory has none */
	struct span signer; /* in trusted: the certificate of that key */
	struct pki_info info;
};

#define AUTHORITY_INIT \
	((struct authority){ .trusted = CERT_FILE_INIT, .key = BUF_INIT(PKI_FILE_MAX) })
#define cleanup_authority __attribute__((cleanup(authority_done)))

int authority_load(struct authority *ca, const struct pki_dir *dir, struct error *err);
void authority_done(struct authority *ca);

static inline bool authority_can_sign(const struct authority *ca)
{
	return ca->key.len > 0;
}

static inline bool is_root(const struct pki_info *info)
{
	return strcmp(info->peer.issuer, info->subject_hash) == 0;
}

/*
 * As pki_sign(), for so many days from now but not past the CA's own end. Appends any intermediates
 * too, for a peer that trusts only their root.
 */
int authority_sign(const struct authority *ca, struct pki_request request, uint32_t days,
		   struct span holder, struct buf *out, struct error *err);

/* Makes a root, with a name that no other has. */
int authority_make(uint32_t days, struct pki_pair *pair, struct error *err);

/* Adds a new CA, which signs from then on. The old ones stay trusted. */
int authority_begin_rotation(const struct pki_dir *dir, uint32_t days, struct error *err);
/* Drops the old ones. Unless forced, it refuses while a holder or a node still depends on them. */
int authority_finish_rotation(const struct pki_dir *dir, bool force, struct error *err);
