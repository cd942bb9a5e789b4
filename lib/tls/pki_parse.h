/* From PEM to mbedtls's objects, for pki*.c alone. Each object starts as all zeros. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "lib/sha256.h"
#include "lib/tls/pki.h"

#define PKI_DER_MAX (2 * MIB)
#define PKI_KEY_TYPES "use ECDSA (P-256 or P-384) or RSA (2048 bits or more)"

#define cleanup_key __attribute__((cleanup(mbedtls_pk_free)))
#define cleanup_cert __attribute__((cleanup(mbedtls_x509_crt_free)))

int pki_random(void *unused, unsigned char *out, size_t len);
/* Returns -EINVAL, with the words for a code of mbedtls. */
int pki_fail(struct error *err, const char *what, int library_code);

/* Decodes the next block with that label into der, and moves rest past it. Returns 1, 0 or -errno. */
int pki_next_block(struct span *rest, const char *label, struct buf *der, struct error *err);
int pki_put_block(struct buf *out, const char *label, struct span der, struct error *err);

/* Returns how many there are, at least 1; -ENOENT for none. */
int pki_parse_chain(struct span pem, mbedtls_x509_crt *chain, struct error *err);
int pki_parse_private_key(struct span pem, mbedtls_pk_context *key, struct error *err);
/* From a certificate, a signing request or a private key. */
int pki_parse_public_key(struct span pem, mbedtls_pk_context *key, struct error *err);

void pki_digest(const mbedtls_x509_buf *der, char text[DIGEST_SIZE]);
int pki_serial_of(const mbedtls_x509_buf *serial, struct peer *peer, struct error *err);
