/* mbedtls's own PEM reader skips a damaged entry, and cannot say what is wrong with one. */
#include "lib/tls/pki_parse.h"

#include <mbedtls/base64.h>
#include <mbedtls/error.h>
#include <mbedtls/pem.h>
#include <mbedtls/x509_csr.h>
#include <psa/crypto.h>

#include "lib/text/hex.h"
#include "lib/text/scan.h"

#define MARK_SIZE 64
#define KEY_TEXT_MAX MIB
/* In one call of getentropy(). */
#define ENTROPY_BYTES_MAX 256
/* An error of mbedtls is the sum of a high-level code, in these bits, and a low-level one. */
#define HIGH_LEVEL_BITS 0xff80

int pki_random(void *unused, unsigned char *out, size_t len)
{
	(void)unused;
	for (size_t at = 0; at < len; at += ENTROPY_BYTES_MAX)
		if (getentropy(out + at, MIN(len - at, ENTROPY_BYTES_MAX)) < 0)
			return MBEDTLS_ERR_ECP_RANDOM_FAILED;
	return 0;
}

int pki_fail(struct error *err, const char *what, int library_code)
{
	char why[ERROR_SIZE / 2];
	int high = -(-library_code & HIGH_LEVEL_BITS);

	if (high == MBEDTLS_ERR_X509_UNKNOWN_SIG_ALG || high == MBEDTLS_ERR_PK_UNKNOWN_PK_ALG ||
	    high == MBEDTLS_ERR_PK_UNKNOWN_NAMED_CURVE)
		return fail(err, -EINVAL,
			    "%s: its type of key or signature is not supported; " PKI_KEY_TYPES,
			    what);
	mbedtls_strerror(library_code, why, sizeof(why));
	return fail(err, -EINVAL, "%s: %s", what, why);
}

int pki_next_block(struct span *rest, const char *label, struct buf *der, struct error *err)
{
	char first[MARK_SIZE], last[MARK_SIZE];

	snprintf(first, sizeof(first), "-----BEGIN %s-----", label);
	snprintf(last, sizeof(last), "-----END %s-----", label);

	const uint8_t *begin = span_find(*rest, first);
	const uint8_t *end = span_find(*rest, last);

	if (!begin && !end)
		return 0;
	if (!end)
		return fail(err, -EINVAL, "it lacks the line %s; copy all of it", last);
	if (!begin || end < begin + strlen(first))
		return fail(err, -EINVAL, "it lacks the line %s; copy all of it", first);

	struct span body = span_of(begin + strlen(first), end - begin - strlen(first));

	if (!span_find(body, "\n"))
		return fail(err, -EINVAL,
			    "its lines have been joined into one; keep the line ends");
	buf_drop(der, der->len);
	if (buf_reserve(der, body.len) < 0)
		return fail(err, -EMSGSIZE, "it is over %zu bytes", der->max);
	if (mbedtls_base64_decode(der->data, body.len, &der->len, body.data, body.len) != 0) {
		der->len = 0;
		return fail(err, -EINVAL,
			    "the text after %s is damaged or unevenly indented; copy it again",
			    first);
	}
	*rest = span_from(*rest, end + strlen(last));
	return 1;
}

int pki_put_block(struct buf *out, const char *label, struct span der, struct error *err)
{
	char first[MARK_SIZE], last[MARK_SIZE];
	size_t size = 2 * (der.len + MARK_SIZE);
	cleanup_free unsigned char *text = malloc(size);

	snprintf(first, sizeof(first), "-----BEGIN %s-----\n", label);
	snprintf(last, sizeof(last), "-----END %s-----\n", label);
	if (!text || mbedtls_pem_write_buffer(first, last, der.data, der.len, text, size, &size))
		return fail(err, -ENOMEM, "out of memory");
	if (buf_put(out, text, size - 1) < 0)
		return fail(err, -EMSGSIZE, "it is over %zu bytes", out->max);
	return 0;
}

int pki_parse_chain(struct span pem, mbedtls_x509_crt *chain, struct error *err)
{
	cleanup_buf struct buf der = BUF_INIT(PKI_DER_MAX);
	int count = 0, r;

	if (psa_crypto_init() != PSA_SUCCESS)
		return fail(err, -EIO, "cannot start the cryptography library");
	while ((r = pki_next_block(&pem, "CERTIFICATE", &der, err)) > 0) {
		if (++count > PKI_CERTIFICATES_MAX)
			return fail(err, -EMSGSIZE, "it holds over %d certificates",
				    PKI_CERTIFICATES_MAX);
		r = mbedtls_x509_crt_parse_der(chain, der.data, der.len);
		if (r != 0) {
			fail(err, 0, "its certificate %d cannot be read", count);
			return pki_fail(err, err->text, r);
		}
	}
	if (r == 0 && count == 0)
		return fail(err, -ENOENT,
			    "it holds no certificate; one starts with -----BEGIN CERTIFICATE-----");
	return r ?: count;
}

bool pki_has_private_key(struct span pem)
{
	return span_find(pem, "PRIVATE KEY-----") != NULL;
}

int pki_parse_private_key(struct span pem, mbedtls_pk_context *key, struct error *err)
{
	if (!pki_has_private_key(pem) || pem.len > KEY_TEXT_MAX)
		return fail(err, -EINVAL, "it holds no private key in PEM form");

	cleanup_free char *text = strndup((const char *)pem.data, pem.len);

	if (!text || psa_crypto_init() != PSA_SUCCESS)
		return fail(err, -ENOMEM, "out of memory");

	size_t size = strlen(text) + 1;
	int r = mbedtls_pk_parse_key(key, (unsigned char *)text, size, NULL, 0, pki_random, NULL);

	explicit_bzero(text, size);
	if (r == MBEDTLS_ERR_PK_PASSWORD_REQUIRED)
		return fail(err, -EINVAL, "its key has a password; `openssl pkey` removes that");
	return r ? pki_fail(err, "its private key cannot be read", r) : 0;
}

static void move_key(mbedtls_pk_context *to, mbedtls_pk_context *key)
{
	*to = *key;
	mbedtls_pk_init(key);
}

static int parse_request(struct span der, mbedtls_pk_context *key, struct error *err)
{
	__attribute__((cleanup(mbedtls_x509_csr_free))) mbedtls_x509_csr csr = {};
	unsigned char hash[MBEDTLS_MD_MAX_SIZE];
	int r = psa_crypto_init() ?: mbedtls_x509_csr_parse_der(&csr, der.data, der.len);

	if (r != 0)
		return pki_fail(err, "its signing request cannot be read", r);

	/* mbedtls 3.6 has no call that checks a request's signature. */
	const mbedtls_md_info_t *md = mbedtls_md_info_from_type(csr.MBEDTLS_PRIVATE(sig_md));

	if (mbedtls_md(md, csr.cri.p, csr.cri.len, hash) != 0 ||
	    mbedtls_pk_verify_ext(csr.MBEDTLS_PRIVATE(sig_pk), csr.MBEDTLS_PRIVATE(sig_opts),
				  &csr.pk, csr.MBEDTLS_PRIVATE(sig_md), hash,
				  mbedtls_md_get_size(md), csr.MBEDTLS_PRIVATE(sig).p,
				  csr.MBEDTLS_PRIVATE(sig).len) != 0)
		return fail(err, -EINVAL, "its signing request is not signed by the key in it");
	move_key(key, &csr.pk);
	return 0;
}

int pki_parse_public_key(struct span pem, mbedtls_pk_context *key, struct error *err)
{
	cleanup_buf struct buf der = BUF_INIT(PKI_DER_MAX);
	cleanup_cert mbedtls_x509_crt cert = {};
	struct span rest = pem;
	int r = pki_next_block(&rest, "CERTIFICATE REQUEST", &der, err) ?:
			pki_next_block(&rest, "NEW CERTIFICATE REQUEST", &der, err);

	if (r != 0)
		return r < 0 ? r : parse_request(buf_span(&der), key, err);
	r = pki_parse_chain(pem, &cert, err);
	if (r == -ENOENT && pki_has_private_key(pem))
		return pki_parse_private_key(pem, key, err);
	if (r == -ENOENT)
		return fail(err, r, "it holds no certificate, signing request or key in PEM form");
	if (r > 0)
		move_key(key, &cert.pk);
	return MIN(r, 0);
}

void pki_digest(const mbedtls_x509_buf *der, char text[DIGEST_SIZE])
{
	sha256_of(span_of(der->p, der->len), text);
}

int pki_serial_of(const mbedtls_x509_buf *serial, struct peer *peer, struct error *err)
{
	/* DER puts a zero ahead of a high bit, which tools that print serials leave out. */
	size_t pad = serial->len > 1 && serial->p[0] == 0;

	if (serial->len == 0 || HEX_SIZE(serial->len - pad) > sizeof(peer->serial))
		return fail(err, -EINVAL, "its serial number is empty or over %zu bytes",
			    sizeof(peer->serial) / 2);
	hex_encode(peer->serial, serial->p + pad, serial->len - pad);
	return 0;
}
