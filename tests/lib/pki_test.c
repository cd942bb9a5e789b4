#include "tests/support/test.h"

#include <mbedtls/oid.h>
#include <mbedtls/x509_crt.h>

#include "lib/tls/pki.h"
#include "lib/util.h"

static struct pki_pair issue(struct pki_request request, const struct pki_pair *issuer)
{
	struct pki_pair pair;
	struct error err;

	request.not_before = time(NULL) - 60;
	request.not_after = request.not_after ?: time(NULL) + 3600;
	if (pki_issue(&request, issuer, &pair, &err) < 0)
		fail_msg("%s", err.text);
	return pair;
}

static struct pki_pair authority(void)
{
	return issue((struct pki_request){ .use = PKI_AUTHORITY, .subject = "CN=ca" }, NULL);
}

static void parse(mbedtls_x509_crt *cert, const struct pki_pair *pair)
{
	mbedtls_x509_crt_init(cert);
	assert_int_equal(mbedtls_x509_crt_parse(cert, (const uint8_t *)pair->cert,
						strlen(pair->cert) + 1),
			 0);
}

static uint32_t verify(const struct pki_pair *leaf, const struct pki_pair *ca, const char *host)
{
	__attribute__((cleanup(mbedtls_x509_crt_free))) mbedtls_x509_crt cert, trusted;
	uint32_t flags;

	parse(&cert, leaf);
	parse(&trusted, ca);
	mbedtls_x509_crt_verify(&cert, &trusted, NULL, host, &flags, NULL, NULL);
	return flags;
}

static void server_is_valid_for_its_hosts_under_its_authority_only(void **state)
{
	(void)state;

	struct pki_pair ca = authority(), other = authority();
	struct pki_request request = { .use = PKI_SERVER,
				       .subject = "CN=node",
				       .hosts = { "localhost", "127.0.0.1", "::1" } };
	struct pki_pair node = issue(request, &ca);

	for (size_t i = 0; request.hosts[i]; i++)
		assert_int_equal(verify(&node, &ca, request.hosts[i]), 0);
	assert_int_equal(verify(&node, &ca, "127.0.0.2"), MBEDTLS_X509_BADCERT_CN_MISMATCH);
	assert_int_equal(verify(&node, &other, "localhost"), MBEDTLS_X509_BADCERT_NOT_TRUSTED);
}

static void client_has_what_strict_verifiers_need_and_cannot_serve(void **state)
{
	(void)state;

	__attribute__((cleanup(mbedtls_x509_crt_free))) mbedtls_x509_crt cert, signer;
	struct pki_pair ca = authority();
	struct pki_pair client =
		issue((struct pki_request){ .use = PKI_CLIENT, .subject = "O=dev,CN=me" }, &ca);

	parse(&cert, &client);
	parse(&signer, &ca);
	assert_true(mbedtls_x509_crt_has_ext_type(&signer, MBEDTLS_X509_EXT_KEY_USAGE));
	assert_int_equal(mbedtls_x509_crt_get_ca_istrue(&cert), 0);
	assert_int_equal(signer.subject_key_id.len, 20);
	assert_memory_equal(cert.authority_key_id.keyIdentifier.p, signer.subject_key_id.p, 20);
	assert_int_equal(
		mbedtls_x509_crt_check_extended_key_usage(&cert, MBEDTLS_OID_CLIENT_AUTH, 8), 0);
	assert_int_not_equal(
		mbedtls_x509_crt_check_extended_key_usage(&cert, MBEDTLS_OID_SERVER_AUTH, 8), 0);
}

static void dates_are_kept_on_both_sides_of_2050(void **state)
{
	(void)state;

	time_t wanted = 2600000000, from, to;
	struct pki_pair ca = issue((struct pki_request){ .subject = "CN=ca", .not_after = wanted },
				   NULL);

	assert_int_equal(pki_validity(ca.cert, &from, &to), 0);
	assert_in_range(from, time(NULL) - 600, time(NULL) - 60);
	assert_int_equal(to, wanted);
	assert_int_equal(pki_validity(ca.key, &from, &to), -EBADMSG);
}

static void authority_with_the_wrong_key_is_refused(void **state)
{
	(void)state;

	struct pki_pair ca = authority(), other = authority(), out;
	struct pki_request request = { .use = PKI_CLIENT, .subject = "CN=me" };
	struct error err;

	assert_int_equal(pki_issue(&request, &ca, &out, &err), 0);
	memcpy(ca.key, other.key, sizeof(ca.key));
	assert_int_equal(pki_issue(&request, &ca, &out, &err), -EINVAL);
	assert_contains(err.text, "not a matching");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(server_is_valid_for_its_hosts_under_its_authority_only),
		cmocka_unit_test(client_has_what_strict_verifiers_need_and_cannot_serve),
		cmocka_unit_test(dates_are_kept_on_both_sides_of_2050),
		cmocka_unit_test(authority_with_the_wrong_key_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
