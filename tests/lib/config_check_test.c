#include "tests/support/outside_ca.h"

#include "lib/config/check.h"

static struct node_config config;
static struct config_mistakes mistakes;

/* Checks what the script prints, after a first line of the file. */
static void check(const char *script)
{
	shell("(echo 'name: a'; %s) >file", script);
	memset(&mistakes, 0, sizeof(mistakes));
	node_config_check(span_text(text_of("file")), &config, &mistakes);
}

static void sound_pastes_pass(void **state)
{
	static const char *const scripts[] = {
		"echo 'ca: |'; sed 's/^/  /' ca.pem; echo 'smt: true'",
		"echo 'ca: |-'; cat ca.pem big.pem | sed 's/^/      /; s/$/\\r/'",
		"echo 'ca: |'; (echo '# ours'; cat ca.pem; echo; openssl x509 -text -in big.pem) | sed 's/^/ /'",
		"echo 'ca: |'; sed 's/^/  /' ca.pem; echo 'egress:'; echo '  ca: |'; sed 's/^/    /' big.pem",
		"printf 'ca: \"'; sed 's/$/\\\\n/' ca.pem | tr -d '\\n'; echo '\"'",
	};
	struct error warning;

	(void)state;
	outside_issue("ca", NULL, "");
	outside_issue("big", NULL, "-newkey ec -pkeyopt ec_paramgen_curve:P-384");
	for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
		check(scripts[i]);
		assert_string_equal(mistakes.at[0].text, "");
		assert_false(node_config_ca_warning(&config, time(NULL) + 60, &warning));
	}
	assert_true(node_config_ca_warning(&config, time(NULL) + 31 * 86400, &warning));
	assert_contains(warning.text, "line 2: ca: \"CN=ca\" expired on 2");
	assert_true(node_config_ca_warning(&config, time(NULL) - 86400, &warning));
	assert_contains(warning.text, "is not valid before");
	check("true");
	assert_int_equal(mistakes.count, 0);
	assert_true(node_config_ca_warning(&config, time(NULL), &warning));
	assert_contains(warning.text, "no `ca`");
}

static void each_wrong_paste_has_its_line_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "echo 'ca: |'; cat ca.pem", "line 3: ca: this line of a certificate is badly" },
		{ "echo 'ca: |'; sed '1s/^/  /' ca.pem", "line 4: ca: this line" },
		{ "echo 'ca: |'; sed 's/^/  /; 4s/^/ /' ca.pem", "line 6: ca: this line" },
		{ "echo 'ca: >'; sed 's/^/  /' ca.pem", "line 2: ca: YAML has joined" },
		{ "echo 'ca:'; sed 's/^/  /' ca.pem", "line 2: ca: YAML has joined" },
		{ "echo 'ca: ./ca.pem'", "line 2: ca: it holds no certificate, and cannot name" },
		{ "echo 'ca: |'; sed '$d; s/^/  /' ca.pem; echo 'smt: true'",
		  "lacks the line -----END" },
		{ "echo 'ca: |'; cat ca.pem ca.pem | sed '1d; s/^/  /'",
		  "lacks the line -----BEGIN" },
		{ "echo 'ca: |'; sed '3d; s/^/  /' ca.pem", "certificate 1 cannot be read" },
		{ "echo 'ca: |'; cat ca.pem ca.key | sed 's/^/  /'", "private key" },
		{ "echo 'ca: |'; cat ca.pem leaf.pem | sed 's/^/  /'",
		  "\"CN=leaf\" is not a CA's" },
		{ "echo 'egress:'; echo ' ca: ./ca.pem'",
		  "line 3: egress.ca: it holds no certificate" },
		{ "echo 'egress:'; echo ' ca: |'; sed 's/^/  /' ca.pem ca.key",
		  "line 3: egress.ca: it holds a private key" },
		{ "echo 'ca: |'; sed 's/^/  /' ca.pem; echo 'egress:'; echo ' ca: |'; sed 's/^/  /' leaf.pem",
		  "egress.ca: the certificate of \"CN=leaf\" is not a CA's" },
		{ "echo 'egress:'; echo ' ca: |'; sed 's/^/  /; 4s/^/ /' ca.pem",
		  "line 7: egress.ca: this line" },
		{ "echo 'ca: |'; sed 's/^/  /' weak.pem", "too weak" },
		{ "echo 'ca: |'; sed 's/^/  /' edwards.pem", "not supported; use ECDSA" },
	};

	(void)state;
	outside_issue("ca", NULL, "");
	outside_issue("leaf", "ca", "-addext basicConstraints=CA:false");
	outside_issue("weak", NULL, "-newkey rsa:1024");
	outside_issue("edwards", NULL, "-newkey ed25519");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		check(cases[i][0]);
		assert_contains(mistakes.at[0].text, cases[i][1]);
		assert_int_equal(mistakes.count, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(sound_pastes_pass),
		temp_dir_test(each_wrong_paste_has_its_line_and_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
