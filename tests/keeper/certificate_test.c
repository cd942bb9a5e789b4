#include "tests/keeper/rig.h"

#include <stdio.h>

static char chain[2 * CHAIN_MAX];

/* Puts into chain a certificate for the node's own request, and then more. */
static void sign(struct pki_request request, const struct pki_pair *issuer, const char *more)
{
	cleanup_buf struct buf out = BUF_INIT(sizeof(chain));
	struct error err;

	request.subject = "CN=node";
	request.not_before += time(NULL) - 60;
	request.not_after += time(NULL) + 50 * DAY_S;
	assert_int_equal(rig_call(ADMIN_CERTIFICATE_GET, NULL), ADMIN_DONE);
	assert_int_equal(pki_sign(&request, span_text(rig_member("request")),
				  span_text(issuer->cert), span_text(issuer->key), &out, &err),
			 0);
	snprintf(chain, sizeof(chain), "%.*s%s", (int)out.len, out.data, more);
}

static int put(const char *pem)
{
	return rig_call(ADMIN_CERTIFICATE_SET, "{ss}", "certificate", pem);
}

static void assert_refused(const char *pem, const char *words)
{
	assert_int_equal(put(pem), ADMIN_INVALID);
	assert_contains(rig.reply, words);
	assert_int_equal(rig.heard[CORE_TRUST], 1);
}

static void chain_from_any_ca_is_shown_at_once_and_after_a_restart(void **state)
{
	struct pki_pair middle = rig_issue(PKI_AUTHORITY, "CN=middle", &rig.other_ca, 3 * DAY_S);

	(void)state;
	rig_boot();
	/* It starts a minute ahead of the node's clock. */
	sign((struct pki_request){ .use = PKI_SERVER, .not_before = 120 }, &middle, middle.cert);
	assert_string_equal(rig_member("fingerprint"), rig.identity.fingerprint);
	assert_string_equal(rig_member("certificate"), rig.cert);
	assert_null(strstr(rig.reply, "PRIVATE"));
	assert_int_equal(put(chain), ADMIN_DONE);
	assert_int_equal(strlen(rig_member("not_after")), strlen("2000-01-01T00:00:00Z"));
	assert_contains(rig.log, "gave the node a certificate");
	for (int boots = 0; boots < 2; boots++, rig_boot()) {
		assert_string_equal(rig.cert, chain);
		assert_true(rig.identity.enrolled);
		assert_int_equal(rig.identity.cert_not_after_s, rig_peer(middle.cert).not_after_s);
	}
	assert_null(strstr(rig.log, "kiln enroll"));
}

static void chain_that_would_not_serve_is_refused(void **state)
{
	struct pki_request server = { .use = PKI_SERVER };

	(void)state;
	rig_boot();
	assert_refused("", "no certificate");
	assert_refused(rig_issue(PKI_SERVER, "CN=node", &rig.ca, DAY_S).cert, "the node's key is");
	sign((struct pki_request){ .use = PKI_CLIENT }, &rig.ca, "");
	assert_refused(chain, "not meant for a server");
	sign((struct pki_request){ .use = PKI_SERVER, .not_before = DAY_S }, &rig.ca, "");
	assert_refused(chain, "is not valid before");
	sign((struct pki_request){ .use = PKI_SERVER, .not_after = -50 * DAY_S - 9 }, &rig.ca, "");
	assert_refused(chain, "the node's clock says");
	sign(server, &rig.ca, rig.other_ca.cert);
	assert_refused(chain, "not soundly signed");
	sign(server, &rig.ca, rig.ca.key);
	assert_refused(chain, "private key");

	sign(server, &rig.ca, rig.ca.cert);
	disk.sync_fails = true;
	assert_int_equal(put(chain), ADMIN_UNAVAILABLE);
	disk.sync_fails = false;
	rig_boot();
	assert_false(rig.identity.enrolled);
	assert_int_equal(put(chain), ADMIN_DONE);
}

static void chain_may_be_as_long_as_fits_its_limit(void **state)
{
	(void)state;
	rig_boot();
	sign((struct pki_request){ .use = PKI_SERVER }, &rig.ca, "");

	size_t len = strlen(chain), step = strlen(rig.ca.cert);

	while (len <= 16 * KIB)
		len += snprintf(chain + len, sizeof(chain) - len, "%s", rig.ca.cert);
	assert_refused(chain, "over 16384 bytes");
	chain[len - step] = '\0';
	assert_int_equal(put(chain), ADMIN_DONE);
	assert_string_equal(rig.cert, chain);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(chain_from_any_ca_is_shown_at_once_and_after_a_restart),
		rig_test(chain_that_would_not_serve_is_refused),
		rig_test(chain_may_be_as_long_as_fits_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
