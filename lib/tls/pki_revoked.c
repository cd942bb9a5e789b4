/* The ways to name a revoked certificate, brought to the form that struct peer has. */
#include <ctype.h>
#include <stdio.h>

#include <mbedtls/x509_crl.h>

#include "lib/tls/pki_parse.h"

#define CRLS_MAX 16

int pki_serial(const char *text, struct peer *peer, struct error *err)
{
	/* The first is kept for a zero that makes whole bytes of an odd number of digits. */
	char digits[sizeof(peer->serial) + 1] = "0";
	size_t count = 0;
	bool any = false;

	while (isspace((unsigned char)*text))
		text++;
	if (text[0] == '0' && tolower((unsigned char)text[1]) == 'x')
		text += 2;
	for (; *text; text++) {
		int c = tolower((unsigned char)*text);

		if (c == ':' || isspace(c))
			continue;
		any = isxdigit(c);
		if (!any)
			break;
		if (count == sizeof(peer->serial) - 1)
			return fail(err, -EINVAL, "it is over %zu bytes", sizeof(peer->serial) / 2);
		if (count > 0 || c != '0')
			digits[++count] = (char)c;
	}
	if (!any)
		return fail(err, -EINVAL,
			    "it is not a hexadecimal number, as `openssl x509 -serial` prints one");
	if (count == 0)
		digits[++count] = '0';
	memcpy(peer->serial, digits + 1 - count % 2, count + count % 2 + 1);
	return 0;
}

/* mbedtls 3.6 checks a list's signature only as part of checking a certificate against it. */
static bool signed_by(const mbedtls_x509_crl *crl, mbedtls_x509_crt *ca)
{
	const mbedtls_md_info_t *md = mbedtls_md_info_from_type(crl->MBEDTLS_PRIVATE(sig_md));
	unsigned char hash[MBEDTLS_MD_MAX_SIZE];

	return crl->issuer_raw.len == ca->subject_raw.len &&
	       memcmp(crl->issuer_raw.p, ca->subject_raw.p, crl->issuer_raw.len) == 0 &&
	       mbedtls_x509_crt_check_key_usage(ca, MBEDTLS_X509_KU_CRL_SIGN) == 0 &&
	       mbedtls_md(md, crl->tbs.p, crl->tbs.len, hash) == 0 &&
	       mbedtls_pk_verify_ext(crl->MBEDTLS_PRIVATE(sig_pk), crl->MBEDTLS_PRIVATE(sig_opts),
				     &ca->pk, crl->MBEDTLS_PRIVATE(sig_md), hash,
				     mbedtls_md_get_size(md), crl->MBEDTLS_PRIVATE(sig).p,
				     crl->MBEDTLS_PRIVATE(sig).len) == 0;
}

static bool is_trusted(const mbedtls_x509_crl *crl, mbedtls_x509_crt *roots,
		       mbedtls_x509_crt *brought)
{
	uint32_t flags;

	for (mbedtls_x509_crt *ca = roots; ca && ca->version; ca = ca->next)
		if (signed_by(crl, ca))
			return true;
	for (mbedtls_x509_crt *ca = brought; ca && ca->version; ca = ca->next)
		if (mbedtls_x509_crt_get_ca_istrue(ca) == 1 && signed_by(crl, ca) &&
		    mbedtls_x509_crt_verify(ca, roots, NULL, NULL, &flags, NULL, NULL) == 0)
			return true;
	return false;
}

int pki_read_crl(struct span crl, struct span cas,
		 int (*each)(void *context, const struct peer *revoked, struct error *err),
		 void *context, struct error *err)
{
	cleanup_buf struct buf der = BUF_INIT(PKI_DER_MAX);
	cleanup_cert mbedtls_x509_crt roots = {};
	cleanup_cert mbedtls_x509_crt brought = {};
	int count = 0, r = pki_parse_chain(cas, &roots, err);

	if (r < 0 || ((r = pki_parse_chain(crl, &brought, err)) < 0 && r != -ENOENT))
		return r;
	while ((r = pki_next_block(&crl, "X509 CRL", &der, err)) > 0) {
		__attribute__((cleanup(mbedtls_x509_crl_free))) mbedtls_x509_crl list = {};
		struct peer revoked = {};

		if (++count > CRLS_MAX)
			return fail(err, -EMSGSIZE, "it holds over %d revocation lists", CRLS_MAX);
		if ((r = mbedtls_x509_crl_parse_der(&list, der.data, der.len)) != 0)
			return pki_fail(err, "it is damaged, or has a critical extension", r);
		if (!is_trusted(&list, &roots, &brought))
			return fail(
				err, -EACCES,
				"it is not signed by a trusted CA; if an intermediate signed it, append that one's certificate");
		pki_digest(&list.issuer_raw, revoked.issuer);
		for (const mbedtls_x509_crl_entry *e = &list.entry; e && e->raw.p; e = e->next)
			if ((r = pki_serial_of(&e->serial, &revoked, err)) < 0 ||
			    (r = each(context, &revoked, err)) < 0)
				return r;
	}
	if (r == 0 && count == 0)
		return fail(
			err, -EINVAL,
			"it holds no revocation list; one starts with -----BEGIN X509 CRL-----");
	return r;
}
