/* `kiln pki`, on a directory and against a node that the test plays. */
#include "tests/support/test.h"

#include <glob.h>
#include <sys/stat.h>

#include "cli/node/config_file.h"
#include "cli/pki/authority.h"
#include "tests/cli/lab.h"

#define REVOKE "POST /v1/node/revocations"
#define ISSUE(...) RUN(command_pki_issue, "--tenant", "a b", "--role", "Client", __VA_ARGS__)

static struct error err;

static mode_t mode_of(const char *path)
{
	struct stat st;

	assert_int_equal(stat(path, &st), 0);
	return st.st_mode & 07777;
}

/* The one file that matches, until the next call. */
static const char *only(const char *pattern)
{
	static char path[PATH_MAX];
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	snprintf(path, sizeof(path), "%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

static void assert_config_trusts_ca_pem(void)
{
	cleanup_buf struct buf ca = BUF_INIT(MIB);

	assert_int_equal(config_text_ca(span_text(scratch_read("d/kiln.yaml")), &ca), 0);
	assert_int_equal(buf_put(&ca, "", 1), 0);
	assert_string_equal(buf_text(&ca), scratch_read("d/ca.pem"));
}

static void init_makes_private_keys_once(void **state)
{
	(void)state;

	assert_out("kiln enroll HOST");
	assert_int_equal(mode_of("d"), 0700);
	assert_int_equal(mode_of("d/ca.key"), 0600);
	assert_int_equal(mode_of("d/operator.key"), 0600);
	assert_string_equal(lab_info("d/operator.pem").peer.role, "operator");
	assert_int_equal(lab_verify("d/operator.pem", "d/ca.pem"), 0);
	assert_config_trusts_ca_pem();

	lab_copy("d/ca.key", "before");
	assert_int_equal(RUN(command_pki_init, NULL), 1);
	assert_err("set up already");
	assert_int_equal(unlink("d/operator.pem") ?: unlink("d/ca.pem"), 0);
	assert_int_equal(RUN(command_pki_init, NULL), 1);
	assert_true(lab_same("d/ca.key", "before"));

	unsetenv("KILN_PKI");
	assert_int_equal(RUN(command_status, NULL), 1);
	assert_err("kiln pki init");
	assert_int_equal(RUN(command_pki_init, NULL), 0);
	assert_true(files_exist(".config/kiln/pki/ca.key"));
}

static void issue_gives_tenant_role_and_days_and_refuses_bad_names(void **state)
{
	(void)state;

	static const char *const names[] = { "ca", "CA", "../x", "a/b", ".a", "a,O=b", "a b", "" };

	assert_int_equal(ISSUE("me@example.org", "--days", "7"), 0);

	struct pki_info info = lab_info("d/me@example.org.pem");

	assert_string_equal(info.peer.name, "me@example.org");
	assert_string_equal(info.peer.tenant, "a b");
	assert_string_equal(info.peer.role, "client");
	assert_in_range(info.not_after - time(NULL), 6 * DAY_S, 7 * DAY_S);
	assert_false(info.is_ca || info.for_server);
	assert_int_equal(ISSUE("me@example.org"), 1);
	assert_err("kiln pki renew me@example.org");
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		assert_int_equal(ISSUE(names[i]), 2);
	assert_int_equal(ISSUE("x", "--tenant", "a,OU=operator"), 2);
	assert_int_equal(ISSUE("x", "--role", "root"), 2);
	assert_int_equal(RUN(command_pki_issue, "x", "--role", "client"), 2);

	assert_int_equal(ISSUE("long", "--days", "36500"), 0);
	assert_int_equal(lab_info("d/long.pem").not_after, lab_info("d/ca.pem").not_after);
	assert_int_equal(RUN(command_pki_list, NULL), 0);
	assert_out(info.peer.serial);
}

static void request_gives_its_key_but_not_its_subject(void **state)
{
	(void)state;

	cleanup_buf struct buf csr = BUF_INIT(MIB);

	assert_int_equal(pki_signing_request(span_text(scratch_read("node/node.key")),
					     "O=other,OU=operator,CN=boss", &csr, &err),
			 0);
	assert_int_equal(files_create("csr", buf_span(&csr), 0600, &err), 0);
	assert_int_equal(ISSUE("far", "--csr", "csr"), 0);
	assert_string_equal(lab_info("d/far.pem").fingerprint, lab_key);
	assert_string_equal(lab_info("d/far.pem").peer.role, "client");
	assert_false(files_exist("d/far.key"));
	assert_int_equal(RUN(command_pki_renew, "far"), 0);
	assert_string_equal(lab_info("d/far.pem").fingerprint, lab_key);
	scratch_write("csr", "nothing", 0);
	assert_int_equal(ISSUE("near", "--csr", "csr"), 1);
	assert_false(files_exist("d/near.pem"));
}

static void outside_intermediate_signs_or_is_asked(void **state)
{
	(void)state;

	struct pki_request request = { .use = PKI_AUTHORITY,
				       .subject = "CN=middle",
				       .not_after = time(NULL) + 900 * DAY_S };
	char both[2 * PKI_PEM_SIZE];
	struct pki_pair root, middle;

	assert_int_equal(authority_make(1000, &root, &err), 0);
	assert_int_equal(pki_issue(&request, &root, &middle, &err) ?: mkdir("o", 0700), 0);
	snprintf(both, sizeof(both), "%s%s", root.cert, middle.cert);
	scratch_write("root.pem", root.cert, 0600);
	scratch_write("o/ca.pem", both, 0600);
	assert_int_equal(RUN(command_pki_init, "--dir", "o"), 0);
	assert_out("o/operator.csr");
	assert_false(files_exist("o/operator.pem"));
	lab_copy("o/operator.key", "before");

	lab_copy("d/ca.key", "o/ca.key");
	assert_int_equal(RUN(command_pki_init, "--dir", "o"), 1);
	assert_err("not the key of any CA certificate");
	scratch_write("o/ca.key", middle.key, 0600);
	assert_int_equal(RUN(command_pki_init, "--dir", "o"), 0);
	assert_int_equal(lab_verify("o/operator.pem", "root.pem"), 0);
	assert_true(lab_same("o/operator.key", "before"));
	assert_int_equal(RUN(command_pki_renew, "--ca", "--finish", "--dir", "o"), 1);
	assert_string_equal(scratch_read("o/ca.pem"), both);

	scratch_write("middle.pem", middle.cert, 0600);

	pid_t child = START(command_pki_revoke, "middle.pem");

	assert_string_equal(json_text(mock_request(REVOKE), "certificate"), middle.cert);
	mock_document(200, "{\"added\":1}");
	assert_int_equal(scratch_wait(child), 0);
}

static struct pki_info take_revocation(void)
{
	scratch_write("sent", json_text(mock_request(REVOKE), "certificate"), 0600);
	mock_document(200, "{\"added\":1}");
	return lab_info("sent");
}

static void revoking_a_name_covers_its_renewals_and_bars_its_key(void **state)
{
	(void)state;

	assert_int_equal(ISSUE("bob") ?: ISSUE("bob.smith"), 0);

	struct pki_info first = lab_info("d/bob.pem");

	assert_int_equal(RUN(command_pki_renew, "bob", "--days", "500"), 0);
	assert_out("stays valid");
	assert_out(first.peer.serial);

	struct pki_info second = lab_info("d/bob.pem");

	assert_string_equal(second.subject, first.subject);
	assert_string_equal(second.fingerprint, first.fingerprint);
	assert_true(second.not_after > first.not_after);

	pid_t child = START(command_pki_revoke, "bob");

	assert_string_equal(take_revocation().peer.serial, second.peer.serial);
	assert_string_equal(take_revocation().peer.serial, first.peer.serial);
	assert_int_equal(scratch_wait(child), 0);

	lab_copy("d/bob.key", "before");
	assert_int_equal(RUN(command_pki_renew, "bob"), 1);
	assert_err("--new-key");
	assert_int_equal(RUN(command_pki_renew, "bob", "--new-key"), 0);
	assert_string_equal(lab_info("d/bob.pem").subject, first.subject);
	assert_string_not_equal(lab_info("d/bob.pem").fingerprint, first.fingerprint);
	assert_true(lab_same(only("d/issued/bob.*.key"), "before"));
	assert_int_equal(mode_of(only("d/issued/bob.*.key")), 0600);
	assert_int_equal(mode_of("d/bob.key"), 0600);
}

static void revoke_takes_a_file_serial_or_list_but_not_our_own(void **state)
{
	(void)state;

	char both[2 * PKI_PEM_SIZE];

	assert_int_equal(RUN(command_pki_revoke, "operator"), 1);
	assert_err("lock yourself out");
	assert_int_equal(RUN(command_pki_revoke, "d/ca.pem"), 1);
	assert_int_equal(RUN(command_pki_revoke, "nobody"), 1);
	assert_int_equal(RUN(command_pki_revoke, "--crl", "d/ca.key"), 1);
	assert_int_equal(RUN(command_pki_revoke, "--serial", "xyz"), 2);
	assert_int_equal(RUN(command_pki_revoke, "a", "--list"), 2);
	assert_false(mock_has_caller());

	assert_int_equal(ISSUE("bob"), 0);

	int len = snprintf(both, sizeof(both), "%s", scratch_read("d/bob.key"));

	snprintf(both + len, sizeof(both) - len, "%s", scratch_read("d/bob.pem"));
	scratch_write("both.pem", both, 0600);

	pid_t child = START(command_pki_revoke, "both.pem");

	take_revocation();
	assert_true(lab_same("sent", "d/bob.pem"));
	assert_int_equal(scratch_wait(child), 0);

	child = START(command_pki_revoke, "--serial", "0A:BC");
	assert_string_equal(json_text(mock_request(REVOKE), "serial"), "0abc");
	mock_document(200, "{\"added\":0}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("had already revoked");

	scratch_write("crl", "-----BEGIN X509 CRL-----\n", 0600);
	child = START(command_pki_revoke, "--crl", "crl");
	assert_contains(json_text(mock_request(REVOKE), "crl"), "X509 CRL");
	mock_document(200, "{\"added\":3}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("3 more");

	child = START(command_pki_revoke, "--list");
	mock_request("GET /v1/node/revocations");
	mock_json(json_pack("{s:[{s:s},{s:s}]}", "revocations", "serial",
			    lab_info("d/bob.pem").peer.serial, "serial", "\033[2J"));
	assert_int_equal(scratch_wait(child), 0);
	assert_out("  bob\n\\x1b[2J");
}

static int renew_operator_under(const char *config_path)
{
	pid_t child = START(command_pki_renew, "operator");

	mock_request("GET /v1/node/config");
	mock_json(json_pack("{s:s}", "config", scratch_read(config_path)));
	return scratch_wait(child);
}

static void rotation_trusts_both_until_nothing_needs_the_old(void **state)
{
	(void)state;

	lab_copy("d/ca.key", "old.key");
	lab_copy("d/kiln.yaml", "old.yaml");
	assert_int_equal(RUN(command_pki_renew, "--ca", "--finish"), 1);
	assert_int_equal(RUN(command_pki_renew, "--ca"), 0);
	assert_true(lab_same(only("d/issued/ca.*.key"), "old.key"));
	assert_int_equal(lab_verify("node/node.pem", "d/ca.pem"), 0);
	assert_config_trusts_ca_pem();

	assert_int_equal(renew_operator_under("old.yaml"), 1);
	assert_err("does not trust the new CA yet");
	assert_int_equal(RUN(command_pki_renew, "--ca", "--finish"), 1);
	assert_err("d/operator.pem is from an old CA");
	assert_int_equal(renew_operator_under("d/kiln.yaml"), 0);
	assert_int_equal(lab_verify("d/operator.pem", "node/ca.pem"), -EACCES);

	assert_int_equal(mkdir("d/nodes", 0700), 0);
	lab_copy("node/node.pem", "d/nodes/a_1.pem");
	assert_int_equal(RUN(command_pki_renew, "--ca", "--finish"), 1);
	assert_err("d/nodes/a_1.pem is from an old CA");
	assert_int_equal(RUN(command_pki_renew, "--ca", "--finish", "--force"), 0);
	assert_int_equal(lab_verify("d/operator.pem", "d/ca.pem"), 0);
	assert_int_equal(lab_verify("node/node.pem", "d/ca.pem"), -EACCES);
	assert_config_trusts_ca_pem();
}

static void no_key_or_special_file_is_replaced(void **state)
{
	(void)state;

	lab_copy("d/ca.key", "before");
	assert_int_equal(symlink("d/ca.key", "link") ?: mkfifo("pipe", 0600), 0);
	assert_int_equal(files_replace("link", span_text("x"), 0600, &err), -EEXIST);
	assert_int_equal(files_create("d/ca.key", span_text("x"), 0600, &err), -EEXIST);
	assert_int_equal(files_replace("pipe", span_text("x"), 0600, &err), -EINVAL);
	assert_true(lab_same("d/ca.key", "before"));
	only("d/ca.key*");

	scratch_write("d/ca.key", "no key", 0);
	assert_int_equal(files_replace("link", span_text("x"), 0644, &err), 0);
	assert_string_equal(scratch_read("d/ca.key"), "x");
	assert_int_equal(mode_of("d/ca.key"), 0600);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(init_makes_private_keys_once),
		LAB_TEST(issue_gives_tenant_role_and_days_and_refuses_bad_names),
		LAB_TEST(request_gives_its_key_but_not_its_subject),
		LAB_TEST(outside_intermediate_signs_or_is_asked),
		LAB_TEST(revoking_a_name_covers_its_renewals_and_bars_its_key),
		LAB_TEST(revoke_takes_a_file_serial_or_list_but_not_our_own),
		LAB_TEST(rotation_trusts_both_until_nothing_needs_the_old),
		LAB_TEST(no_key_or_special_file_is_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
