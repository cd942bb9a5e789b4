/* Makes keys, certificates and signing requests. */
#include "lib/tls/pki.h"

#include <arpa/inet.h>
#include <assert.h>

#include <mbedtls/asn1write.h>
#include <mbedtls/oid.h>
#include <mbedtls/x509_csr.h>

#include "lib/tls/pki_parse.h"

#define SERIAL_BYTES 16
#define TIME_SIZE sizeof("YYYYMMDDhhmmss")
#define MADE_DER_MAX (32 * KIB)
#define KEY_ID_MAX 64

#define cleanup_draft __attribute__((cleanup(mbedtls_x509write_crt_free)))

/* A static function that takes no err returns 0 or a code of mbedtls. */

static int set_serial(mbedtls_x509write_cert *draft)
{
	unsigned char serial[SERIAL_BYTES];
	int r = pki_random(NULL, serial, sizeof(serial));

	if (r != 0)
		return r;
	/* Positive, and with no leading zero, which DER forbids. */
	serial[0] = (serial[0] & 0x3f) | 0x40;
	return mbedtls_x509write_crt_set_serial_raw(draft, serial, sizeof(serial));
}

static bool format_time(time_t when, char text[TIME_SIZE])
{
	struct tm parts;

	return gmtime_r(&when, &parts) && strftime(text, TIME_SIZE, "%Y%m%d%H%M%S", &parts) > 0;
}

static int set_validity(mbedtls_x509write_cert *draft, const struct pki_request *request)
{
	char from[TIME_SIZE], to[TIME_SIZE];

	if (!format_time(request->not_before, from) || !format_time(request->not_after, to))
		return MBEDTLS_ERR_X509_INVALID_DATE;
	return mbedtls_x509write_crt_set_validity(draft, from, to);
}

static int set_use(mbedtls_x509write_cert *draft, enum pki_use use)
{
	if (use == PKI_AUTHORITY || use == PKI_LAST_AUTHORITY)
		return mbedtls_x509write_crt_set_basic_constraints(draft, 1, use == PKI_AUTHORITY ? -1 : 0) ?:
			       mbedtls_x509write_crt_set_key_usage(
				       draft,
				       MBEDTLS_X509_KU_KEY_CERT_SIGN | MBEDTLS_X509_KU_CRL_SIGN);

	char server[] = MBEDTLS_OID_SERVER_AUTH, client[] = MBEDTLS_OID_CLIENT_AUTH;
	mbedtls_asn1_sequence purpose = {
		.buf = { .tag = MBEDTLS_ASN1_OID,
			 .p = (unsigned char *)(use == PKI_SERVER ? server : client),
			 .len = sizeof(server) - 1 },
	};
	int r = mbedtls_x509write_crt_set_basic_constraints(draft, 0, -1);

	static_assert(sizeof(server) == sizeof(client), "one length serves both");
	r = r ?: mbedtls_x509write_crt_set_key_usage(draft, MBEDTLS_X509_KU_DIGITAL_SIGNATURE);
	return r ?: mbedtls_x509write_crt_set_ext_key_usage(draft, &purpose);
}

static int set_hosts(mbedtls_x509write_cert *draft, const char *const hosts[PKI_HOSTS_MAX])
{
	mbedtls_x509_san_list list[PKI_HOSTS_MAX] = {};
	unsigned char addresses[PKI_HOSTS_MAX][sizeof(struct in6_addr)];

	for (size_t i = 0; i < PKI_HOSTS_MAX && hosts[i]; i++) {
		mbedtls_x509_buf *name = &list[i].node.san.unstructured_name;

		list[i].node.type = MBEDTLS_X509_SAN_IP_ADDRESS;
		name->p = addresses[i];
		if (inet_pton(AF_INET, hosts[i], name->p) == 1) {
			name->len = sizeof(struct in_addr);
		} else if (inet_pton(AF_INET6, hosts[i], name->p) == 1) {
			name->len = sizeof(struct in6_addr);
		} else {
			list[i].node.type = MBEDTLS_X509_SAN_DNS_NAME;
			name->p = (unsigned char *)hosts[i];
			name->len = strlen(hosts[i]);
		}
		if (i > 0)
			list[i - 1].next = &list[i];
	}
	return hosts[0] ? mbedtls_x509write_crt_set_subject_alternative_name(draft, list) : 0;
}

/* By way of text, a name would lose its string types and any attribute that it repeats. */
static int copy_name(mbedtls_asn1_named_data **to, const mbedtls_x509_name *name)
{
	for (; name && name->oid.p; name = name->next) {
		mbedtls_asn1_named_data *part = NULL;

		if (name->MBEDTLS_PRIVATE(next_merged))
			return MBEDTLS_ERR_X509_FEATURE_UNAVAILABLE;
		if (!mbedtls_asn1_store_named_data(&part, (const char *)name->oid.p, name->oid.len,
						   name->val.p, name->val.len))
			return MBEDTLS_ERR_X509_ALLOC_FAILED;
		/* The writer works from the end. */
		part->val.tag = name->val.tag;
		part->next = *to;
		*to = part;
	}
	return 0;
}

/* CAs derive the identifier of their key in several ways, and verifiers compare it. */
static int set_issuer(mbedtls_x509write_cert *draft, const mbedtls_x509_crt *ca)
{
	const mbedtls_x509_buf *id = &ca->subject_key_id;
	unsigned char value[4 + KEY_ID_MAX] = { MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE,
						id->len + 2, MBEDTLS_ASN1_CONTEXT_SPECIFIC,
						id->len };
	int r = copy_name(&draft->MBEDTLS_PRIVATE(issuer), &ca->subject);

	if (r != 0 || id->len == 0 || id->len > KEY_ID_MAX)
		return r ?: mbedtls_x509write_crt_set_authority_key_identifier(draft);
	memcpy(value + 4, id->p, id->len);
	return mbedtls_x509write_crt_set_extension(
		draft, MBEDTLS_OID_AUTHORITY_KEY_IDENTIFIER,
		MBEDTLS_OID_SIZE(MBEDTLS_OID_AUTHORITY_KEY_IDENTIFIER), 0, value, 4 + id->len);
}

static int set_names(mbedtls_x509write_cert *draft, const char *subject,
		     const mbedtls_x509_crt *old, const mbedtls_x509_crt *ca)
{
	int r = subject ? mbedtls_x509write_crt_set_subject_name(draft, subject) :
			  copy_name(&draft->MBEDTLS_PRIVATE(subject), &old->subject);

	if (r != 0 || ca->version)
		return r ?: set_issuer(draft, ca);
	r = subject ? mbedtls_x509write_crt_set_issuer_name(draft, subject) :
		      copy_name(&draft->MBEDTLS_PRIVATE(issuer), &old->subject);
	return r ?: mbedtls_x509write_crt_set_authority_key_identifier(draft);
}

static int load_issuer(struct span cert_pem, struct span key_pem, mbedtls_x509_crt *cert,
		       mbedtls_pk_context *key, struct error *err)
{
	if (pki_parse_private_key(key_pem, key, err) < 0)
		return fail(err, -EINVAL, "the CA's key: %s", err->text);
	if (cert_pem.len == 0)
		return 0;
	if (pki_parse_chain(cert_pem, cert, err) < 0)
		return fail(err, -EINVAL, "the CA's certificate: %s", err->text);
	if (mbedtls_pk_check_pair(&cert->pk, key, pki_random, NULL) != 0)
		return fail(err, -EINVAL,
			    "the CA's certificate and key are not a matching PEM pair");
	return 0;
}

int pki_sign(const struct pki_request *request, struct span holder, struct span issuer_cert,
	     struct span issuer_key, struct buf *out, struct error *err)
{
	cleanup_key mbedtls_pk_context key = {};
	cleanup_key mbedtls_pk_context signer = {};
	cleanup_cert mbedtls_x509_crt ca = {};
	cleanup_cert mbedtls_x509_crt old = {};
	cleanup_draft mbedtls_x509write_cert draft;
	unsigned char der[MADE_DER_MAX];

	mbedtls_x509write_crt_init(&draft);

	int r = pki_parse_public_key(holder, &key, err) ?:
			load_issuer(issuer_cert, issuer_key, &ca, &signer, err);

	if (r < 0 || (!request->subject && (r = pki_parse_chain(holder, &old, err)) < 0))
		return r;
	mbedtls_x509write_crt_set_md_alg(&draft, MBEDTLS_MD_SHA256);
	mbedtls_x509write_crt_set_subject_key(&draft, &key);
	mbedtls_x509write_crt_set_issuer_key(&draft, &signer);
	r = set_names(&draft, request->subject, &old, &ca);
	r = r ?: set_serial(&draft);
	r = r ?: set_validity(&draft, request);
	r = r ?: set_use(&draft, request->use);
	r = r ?: set_hosts(&draft, request->hosts);
	r = r ?: mbedtls_x509write_crt_set_subject_key_identifier(&draft);
	r = r ?: mbedtls_x509write_crt_der(&draft, der, sizeof(der), pki_random, NULL);
	if (r == MBEDTLS_ERR_X509_FEATURE_UNAVAILABLE)
		return fail(err, -EINVAL,
			    "a name joins attributes with +, which kiln cannot copy; use openssl");
	if (r < 0) {
		fail(err, 0, "cannot make a certificate for %s",
		     request->subject ?: "that subject");
		return pki_fail(err, err->text, r);
	}
	return pki_put_block(out, "CERTIFICATE", span_of(der + sizeof(der) - r, r), err);
}

int pki_key_new(char pem[PKI_PEM_SIZE], struct error *err)
{
	cleanup_key mbedtls_pk_context key = {};
	int r = mbedtls_pk_setup(&key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY));

	r = r	  ?:
		    mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(key), pki_random,
					NULL);
	r = r ?: mbedtls_pk_write_key_pem(&key, (unsigned char *)pem, PKI_PEM_SIZE);
	return r ? pki_fail(err, "cannot make a key", r) : 0;
}

int pki_issue(const struct pki_request *request, const struct pki_pair *issuer,
	      struct pki_pair *out, struct error *err)
{
	cleanup_buf struct buf cert = BUF_INIT(PKI_PEM_SIZE - 1);
	struct pki_pair made = {};
	int r = pki_key_new(made.key, err);

	if (r == 0)
		r = pki_sign(request, span_text(made.key), span_text(issuer ? issuer->cert : ""),
			     span_text(issuer ? issuer->key : made.key), &cert, err);
	if (r < 0)
		return r;
	memcpy(made.cert, cert.data, cert.len);
	*out = made;
	return 0;
}

int pki_signing_request(struct span key_pem, const char *subject, struct buf *out,
			struct error *err)
{
	__attribute__((cleanup(mbedtls_x509write_csr_free))) mbedtls_x509write_csr draft = {};
	cleanup_key mbedtls_pk_context key = {};
	unsigned char der[MADE_DER_MAX];
	int r = pki_parse_private_key(key_pem, &key, err);

	if (r < 0)
		return r;
	mbedtls_x509write_csr_set_md_alg(&draft, MBEDTLS_MD_SHA256);
	mbedtls_x509write_csr_set_key(&draft, &key);
	r = mbedtls_x509write_csr_set_subject_name(&draft, subject);
	r = r ?: mbedtls_x509write_csr_der(&draft, der, sizeof(der), pki_random, NULL);
	if (r < 0)
		return pki_fail(err, "cannot make a signing request", r);
	return pki_put_block(out, "CERTIFICATE REQUEST", span_of(der + sizeof(der) - r, r), err);
}
