#include "lib/tls/tls_path.h"

#include "lib/text/hex.h"
#include "lib/tls/pki_parse.h"

int tls_authorities_index(struct tls_authorities *authorities)
{
	char digest[DIGEST_SIZE];
	int r = 0;

	for (const mbedtls_x509_crt *ca = &authorities->ca; r == 0 && ca && ca->raw.len > 0;
	     ca = ca->next) {
		pki_digest(&ca->raw, digest);
		r = buf_put_string(&authorities->digests, digest);
	}
	return r;
}

bool tls_identify(const mbedtls_x509_crt *cert, struct revocation *id)
{
	/* DER puts a zero ahead of a high bit, which tools that print serials leave out. */
	size_t pad = cert->serial.len > 1 && cert->serial.p[0] == 0;
	bool fits = HEX_SIZE(cert->serial.len - pad) <= sizeof(id->serial);

	pki_digest(&cert->issuer_raw, id->issuer);
	hex_encode(id->serial, cert->serial.p + pad, fits ? cert->serial.len - pad : 0);
	return fits;
}

static bool is_revoked(const struct tls_authorities *by, const struct revocation *id)
{
	struct peer holder;

	memcpy(holder.issuer, id->issuer, sizeof(holder.issuer));
	memcpy(holder.serial, id->serial, sizeof(holder.serial));
	return by->revocations && trust_revokes(by->revocations, &holder);
}

static bool is_self_issued(const mbedtls_x509_crt *cert)
{
	return cert->issuer_raw.len == cert->subject_raw.len &&
	       memcmp(cert->issuer_raw.p, cert->subject_raw.p, cert->issuer_raw.len) == 0;
}

/* mbedtls calls this for each certificate of the path, from the CA's down to the peer's own. */
int tls_path_follow(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *flags)
{
	struct tls_path *path = context;
	bool top = !path->anchor[0];

	if (top)
		pki_digest(&cert->raw, path->anchor);
	if (depth == 0 && path->any_date)
		*flags &= ~(uint32_t)(MBEDTLS_X509_BADCERT_EXPIRED | MBEDTLS_X509_BADCERT_FUTURE);
	/* Nobody revokes a root, and its serial may well equal one that it gave out. */
	if (top && depth > 0 && is_self_issued(cert))
		return 0;
	if (path->count == ARRAY_LEN(path->links))
		return MBEDTLS_ERR_X509_FATAL_ERROR;
	tls_identify(cert, &path->links[path->count]);
	if (is_revoked(path->authorities, &path->links[path->count++]))
		*flags |= MBEDTLS_X509_BADCERT_REVOKED;
	return 0;
}

int tls_path_recheck(struct tls_path *path, const mbedtls_x509_crt *chain,
		     struct tls_authorities *now)
{
	struct tls_path other = { .authorities = now, .any_date = true };
	uint32_t flags;

	for (unsigned int i = 0; i < path->count; i++)
		if (is_revoked(now, &path->links[i]))
			return -EKEYREVOKED;
	if (now->digests.len > 0 &&
	    memmem(now->digests.data, now->digests.len, path->anchor, DIGEST_SIZE))
		return 0;
	/* Its CA may have been issued anew, with the same key. */
	if (mbedtls_x509_crt_verify((mbedtls_x509_crt *)chain, &now->ca, NULL, NULL, &flags,
				    tls_path_follow, &other) != 0)
		return flags == MBEDTLS_X509_BADCERT_REVOKED ? -EKEYREVOKED : -EACCES;
	*path = other;
	return 0;
}
