/* What a certificate says, and whether to believe it. */
#include <arpa/inet.h>
#include <stdio.h>

#include <mbedtls/oid.h>

#include "lib/tls/pki_parse.h"

#define RSA_BITS_MIN 2048
#define PUBLIC_KEY_DER_MAX 4096
#define SUBJECT_TEXT_SIZE 4096

time_t pki_unix_time(const mbedtls_x509_time *t)
{
	struct tm parts = { .tm_year = t->year - 1900,
			    .tm_mon = t->mon - 1,
			    .tm_mday = t->day,
			    .tm_hour = t->hour,
			    .tm_min = t->min,
			    .tm_sec = t->sec };

	return timegm(&parts);
}

const char *pki_date(time_t when, char text[PKI_DATE_SIZE])
{
	struct tm parts;

	if (!gmtime_r(&when, &parts) || !strftime(text, PKI_DATE_SIZE, "%F %R UTC", &parts))
		snprintf(text, PKI_DATE_SIZE, "a distant date");
	return text;
}

static int key_fingerprint(const mbedtls_pk_context *key, char text[FINGERPRINT_SIZE],
			   struct error *err)
{
	unsigned char der[PUBLIC_KEY_DER_MAX];
	char digest[DIGEST_SIZE];
	int len = mbedtls_pk_write_pubkey_der(key, der, sizeof(der));

	if (len < 0)
		return pki_fail(err, "its public key cannot be read", len);
	pki_digest(&(mbedtls_x509_buf){ .p = der + sizeof(der) - len, .len = len }, digest);
	snprintf(text, FINGERPRINT_SIZE, "SHA256:%s", digest);
	return 0;
}

int pki_fingerprint(struct span pem, char fingerprint[FINGERPRINT_SIZE], struct error *err)
{
	cleanup_key mbedtls_pk_context key = {};

	return pki_parse_public_key(pem, &key, err) ?: key_fingerprint(&key, fingerprint, err);
}

static void take_text(char *text, size_t size, const mbedtls_x509_buf *value)
{
	if (!text[0])
		memcpy(text, value->p, MIN(value->len, size - 1));
}

static void read_subject(const mbedtls_x509_crt *cert, struct pki_info *info)
{
	struct peer *p = &info->peer;
	char all[SUBJECT_TEXT_SIZE] = "";

	for (const mbedtls_x509_name *n = &cert->subject; n; n = n->next) {
		if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_CN, &n->oid) == 0)
			take_text(p->name, sizeof(p->name), &n->val);
		else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_ORGANIZATION, &n->oid) == 0)
			take_text(p->tenant, sizeof(p->tenant), &n->val);
		else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_ORG_UNIT, &n->oid) == 0)
			take_text(p->role, sizeof(p->role), &n->val);
	}
	/* If it fails, what it had written is still a fair description. */
	mbedtls_x509_dn_gets(all, sizeof(all) - 1, &cert->subject);
	memcpy(info->subject, all, sizeof(info->subject) - 1);
	pki_digest(&cert->subject_raw, info->subject_hash);
}

static void read_hosts(const mbedtls_x509_crt *cert, struct pki_info *info)
{
	for (const mbedtls_x509_sequence *s = &cert->subject_alt_names; s && s->buf.p;
	     s = s->next) {
		int type = s->buf.tag & MBEDTLS_ASN1_TAG_VALUE_MASK;
		char host[PKI_HOST_SIZE] = "";

		if (type == MBEDTLS_X509_SAN_DNS_NAME)
			take_text(host, sizeof(host), &s->buf);
		else if (type == MBEDTLS_X509_SAN_IP_ADDRESS &&
			 s->buf.len == sizeof(struct in_addr))
			inet_ntop(AF_INET, s->buf.p, host, sizeof(host));
		else if (type == MBEDTLS_X509_SAN_IP_ADDRESS &&
			 s->buf.len == sizeof(struct in6_addr))
			inet_ntop(AF_INET6, s->buf.p, host, sizeof(host));
		if (host[0] && info->host_count++ < PKI_HOSTS_MAX)
			memcpy(info->hosts[info->host_count - 1], host, sizeof(host));
	}
}

static bool key_supported(const mbedtls_pk_context *key)
{
	if (mbedtls_pk_get_type(key) == MBEDTLS_PK_RSA)
		return mbedtls_pk_get_bitlen(key) >= RSA_BITS_MIN;

	const mbedtls_ecp_keypair *pair = mbedtls_pk_ec(*key);
	mbedtls_ecp_group_id curve = pair ? mbedtls_ecp_keypair_get_group_id(pair) :
					    MBEDTLS_ECP_DP_NONE;

	return curve == MBEDTLS_ECP_DP_SECP256R1 || curve == MBEDTLS_ECP_DP_SECP384R1 ||
	       curve == MBEDTLS_ECP_DP_SECP521R1;
}

static bool allows(const mbedtls_x509_crt *cert, const char *purpose, size_t len)
{
	return mbedtls_x509_crt_check_key_usage(cert, MBEDTLS_X509_KU_DIGITAL_SIGNATURE) == 0 &&
	       mbedtls_x509_crt_check_extended_key_usage(cert, purpose, len) == 0;
}

static int describe(const mbedtls_x509_crt *cert, struct pki_info *out, struct error *err)
{
	struct pki_info info = {
		.not_before = pki_unix_time(&cert->valid_from),
		.not_after = pki_unix_time(&cert->valid_to),
		.key_supported = key_supported(&cert->pk),
		.for_server = allows(cert, MBEDTLS_OID_SERVER_AUTH,
				     MBEDTLS_OID_SIZE(MBEDTLS_OID_SERVER_AUTH)),
		.for_client = allows(cert, MBEDTLS_OID_CLIENT_AUTH,
				     MBEDTLS_OID_SIZE(MBEDTLS_OID_CLIENT_AUTH)),
	};
	int r = pki_serial_of(&cert->serial, &info.peer, err) ?:
			key_fingerprint(&cert->pk, info.fingerprint, err);

	if (r < 0)
		return r;
	read_subject(cert, &info);
	read_hosts(cert, &info);
	pki_digest(&cert->issuer_raw, info.peer.issuer);
	info.peer.not_after_s = MAX(info.not_after, 0);
	/* Before version 3 there were no extensions, and a root could not say what it was. */
	if (cert->version < 3)
		info.is_ca = strcmp(info.peer.issuer, info.subject_hash) == 0;
	else
		info.is_ca = mbedtls_x509_crt_get_ca_istrue(cert) == 1 &&
			     !mbedtls_x509_crt_check_key_usage(cert, MBEDTLS_X509_KU_KEY_CERT_SIGN);
	*out = info;
	return 0;
}

int pki_read(struct span pem, size_t index, struct pki_info *info, struct error *err)
{
	cleanup_cert mbedtls_x509_crt chain = {};
	const mbedtls_x509_crt *cert = &chain;
	int count = pki_parse_chain(pem, &chain, err);

	if (count < 0)
		return count;
	if (index >= (size_t)count)
		return fail(err, -ENOENT, "it holds only %d certificates", count);
	while (index-- > 0)
		cert = cert->next;
	return describe(cert, info, err);
}

int pki_tidy(struct span pem, struct buf *out, struct error *err)
{
	cleanup_cert mbedtls_x509_crt chain = {};
	size_t before = out->len;
	int count = pki_parse_chain(pem, &chain, err);

	for (const mbedtls_x509_crt *cert = &chain; count > 0 && cert; cert = cert->next)
		count = pki_put_block(out, "CERTIFICATE", span_of(cert->raw.p, cert->raw.len), err) ?:
				count;
	if (count < 0)
		out->len = before;
	return count;
}

int pki_verify(struct span chain, struct span cas, struct error *err)
{
	cleanup_cert mbedtls_x509_crt certs = {};
	cleanup_cert mbedtls_x509_crt roots = {};
	uint32_t flags;
	int r = pki_parse_chain(chain, &certs, err);

	if (r < 0 || (r = pki_parse_chain(cas, &roots, err)) < 0)
		return r;
	if (mbedtls_x509_crt_verify(&certs, &roots, NULL, NULL, &flags, NULL, NULL) == 0)
		return 0;
	if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
		return fail(err, -EACCES, "it is not signed by that CA");
	if (flags & MBEDTLS_X509_BADCERT_EXPIRED)
		return fail(err, -EKEYEXPIRED, "it has expired, or its CA has");
	if (flags & MBEDTLS_X509_BADCERT_FUTURE)
		return fail(err, -EKEYEXPIRED, "it is not valid yet, or its CA is not");
	return fail(err, -EINVAL, "it uses a key or signature that is too weak");
}

int pki_validity(const char *pem, time_t *not_before, time_t *not_after)
{
	struct pki_info info;
	struct error err;

	if (pki_read(span_text(pem), 0, &info, &err) < 0)
		return -EBADMSG;
	*not_before = info.not_before;
	*not_after = info.not_after;
	return 0;
}
