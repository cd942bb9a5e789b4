/*
 * Makes P-256 keys and certificates that strict verifiers accept, and reads those of others. Spans
 * are PEM text, which need not be terminated and is not trusted. A message says what is wrong with
 * the text as "it ...", and the caller adds where the text came from.
 */
#pragma once

#include <time.h>

#include "lib/msg/broker_msg.h"

#define PKI_PEM_SIZE 4096
#define PKI_HOSTS_MAX 32
#define PKI_HOST_SIZE 256
#define PKI_CERTIFICATES_MAX 256 /* in one text */
#define PKI_DATE_SIZE sizeof("YYYY-MM-DD hh:mm UTC")

enum pki_use {
	PKI_AUTHORITY,
	PKI_SERVER,
	PKI_CLIENT,
	PKI_LAST_AUTHORITY, /* it may sign for no further CA */
};

struct pki_request {
	enum pki_use use;
	const char *subject;		  /* such as "O=dev,OU=operator,CN=me"; \2C is a comma */
	const char *hosts[PKI_HOSTS_MAX]; /* a server's names and addresses; the rest NULL */
	time_t not_before;
	time_t not_after;
};

/* Both are PEM text. */
struct pki_pair {
	char cert[PKI_PEM_SIZE];
	char key[PKI_PEM_SIZE];
};

struct pki_info {
	struct peer peer;  /* of an attribute that is repeated, the first; cut to fit */
	char subject[257]; /* all of it, for messages; cut to fit */
	char subject_hash[sizeof(((struct peer *)0)->issuer)]; /* peer.issuer of what it signs */
	char fingerprint[FINGERPRINT_SIZE];
	time_t not_before;
	time_t not_after;
	bool is_ca;
	bool for_server; /* nothing in it forbids that use */
	bool for_client;
	bool key_supported; /* by lib/tls/tls.h */
	size_t host_count;  /* past PKI_HOSTS_MAX they are only counted */
	char hosts[PKI_HOSTS_MAX][PKI_HOST_SIZE];
};

/* Making things (pki.c). What is appended to a buffer is PEM with no terminator. */

int pki_key_new(char pem[PKI_PEM_SIZE], struct error *err);
/* Makes a key and its certificate, signed by issuer, or by the new key if that is NULL. */
int pki_issue(const struct pki_request *request, const struct pki_pair *issuer,
	      struct pki_pair *out, struct error *err);
/*
 * Appends a certificate for the key of holder: a certificate, a signing request (whose signature is
 * checked) or a private key. With a certificate, request->subject may be NULL to keep its subject.
 * The issuer's key is ECDSA or RSA. With an empty issuer_cert the new certificate is self-signed.
 */
int pki_sign(const struct pki_request *request, struct span holder, struct span issuer_cert,
	     struct span issuer_key, struct buf *out, struct error *err);
/* Appends a signing request (CSR). */
int pki_signing_request(struct span key, const char *subject, struct buf *out, struct error *err);

/* Reading things (pki_read.c). Blocks of another kind, and text between blocks, are passed over. */

/* The certificate at index, from 0. -ENOENT if there are not so many. */
int pki_read(struct span pem, size_t index, struct pki_info *info, struct error *err);
/* Of the key in a certificate, a signing request (whose signature is checked) or a private key. */
int pki_fingerprint(struct span pem, char fingerprint[FINGERPRINT_SIZE], struct error *err);
/* Appends the certificates alone, in the usual layout. Returns their number, at least 1. */
int pki_tidy(struct span pem, struct buf *out, struct error *err);
bool pki_has_private_key(struct span pem);
/* Whether the first certificate leads, through the others, to one in cas, and all are valid now. */
int pki_verify(struct span chain, struct span cas, struct error *err);
/* When the first certificate in the PEM text is valid. Returns 0 or -EBADMSG. */
int pki_validity(const char *pem, time_t *not_before, time_t *not_after);

/* Returns text. */
const char *pki_date(time_t when, char text[PKI_DATE_SIZE]);

struct mbedtls_x509_time;

time_t pki_unix_time(const struct mbedtls_x509_time *t);

/* Revocations (pki_revoked.c). */

/* Takes hexadecimal in any case, with colons, spaces, 0x or leading zeros, into peer->serial. */
int pki_serial(const char *text, struct peer *peer, struct error *err);
/*
 * Calls each, until it fails, with the issuer and serial of every entry in one or more revocation
 * lists. A list must be signed by one of cas, or by a CA in crl itself that leads to one. After a
 * failure the caller drops what it was told.
 */
int pki_read_crl(struct span crl, struct span cas,
		 int (*each)(void *context, const struct peer *revoked, struct error *err),
		 void *context, struct error *err);
