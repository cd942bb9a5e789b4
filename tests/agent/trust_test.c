#include "guest/agent/boot/trust.h"

#include "guest/agent/process/context.h"
#include "tests/support/temp_dir.h"

#define CA "-----ours-----\n"
#define DEBIAN "etc/ssl/certs/ca-certificates.crt"
#define RED_HAT "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
#define OWN "usr/local/share/ca-certificates/kiln-egress.crt"

static void install(void)
{
	struct error err;

	if (trust_install(".", span_text(CA), &err) < 0)
		fail_msg("%s", err.text);
}

/* A command's variable, or "" if it has none. given is the template's or the request's. */
static const char *variable(const char *name_and_sign, const char *given)
{
	static struct buf all = { .max = CONTEXT_ENV_MAX };
	struct context c = CONTEXT_INIT;
	const char *each;

	buf_drop(&all, all.len);
	assert_int_equal(buf_put_string(&c.env, given), 0);
	assert_int_equal(context_environment(&c, NULL, &all), 0);
	context_done(&c);
	for (struct cursor rest = cursor_of(buf_span(&all)); cursor_string(&rest, &each) == 0;)
		if (strncmp(each, name_and_sign, strlen(name_and_sign)) == 0)
			return each + strlen(name_and_sign);
	return "";
}

static void a_bundle_gets_it_once_on_a_line_of_its_own(void **state)
{
	(void)state;
	write_file(DEBIAN, "public");
	assert_int_equal(symlink("certs/ca-certificates.crt", "etc/ssl/cert.pem"), 0);
	install();
	assert_string_equal(text_of(DEBIAN), "public\n" CA);
	assert_string_equal(text_of(OWN), CA);
	assert_int_equal(access("etc/pki", F_OK), -1);
	assert_string_equal(variable("SSL_CERT_FILE=", "A=b"), "/" DEBIAN);
	assert_string_equal(variable("REQUESTS_CA_BUNDLE=", "A=b"), "/" DEBIAN);
	assert_string_equal(variable("NODE_EXTRA_CA_CERTS=", "A=b"), "/" OWN);
	assert_string_equal(variable("SSL_CERT_FILE=", "SSL_CERT_FILE=/mine"), "/mine");
}

static void red_hat_gets_it_through_its_links_and_as_an_anchor(void **state)
{
	(void)state;
	write_file(RED_HAT, "public\n");
	write_file("etc/pki/tls/certs/README", "");
	write_file("etc/pki/ca-trust/source/anchors/README", "");
	assert_int_equal(symlink("../../../../" RED_HAT, "etc/pki/tls/certs/ca-bundle.crt"), 0);
	install();
	assert_string_equal(text_of(RED_HAT), "public\n" CA);
	assert_string_equal(text_of("etc/pki/ca-trust/source/anchors/kiln-egress.crt"), CA);
	assert_string_equal(variable("AWS_CA_BUNDLE=", "A=b"), "/etc/pki/tls/certs/ca-bundle.crt");
}

static void a_root_with_no_bundle_gets_one_that_replaces_no_clients_own(void **state)
{
	(void)state;
	install();
	assert_string_equal(text_of(DEBIAN), CA);
	assert_string_equal(variable("SSL_CERT_FILE=", "A=b"), "");
	assert_string_equal(variable("NODE_EXTRA_CA_CERTS=", "A=b"), "/" OWN);
}

static void a_root_with_other_things_in_those_places_keeps_them(void **state)
{
	(void)state;
	write_file("usr", "a file");
	write_file(DEBIAN "/file", "in a directory");
	assert_int_equal(symlink("cert.pem", "etc/ssl/cert.pem"), 0);
	assert_int_equal(mkfifo("etc/ssl/ca-bundle.pem", 0600), 0);
	install();
	assert_string_equal(text_of("usr"), "a file");
	assert_int_equal(trust_variables().len, 0);
}

static void another_nodes_is_added_and_the_variables_stay(void **state)
{
	struct error err;

	(void)state;
	install();
	for (int i = 0; i < 2; i++)
		assert_int_equal(trust_install(".", span_text("theirs\n"), &err), 0);
	assert_string_equal(text_of(DEBIAN), CA "theirs\n");
	assert_string_equal(text_of(OWN), "theirs\n");
	assert_string_equal(variable("SSL_CERT_FILE=", "A=b"), "");
	assert_string_equal(variable("NODE_EXTRA_CA_CERTS=", "A=b"), "/" OWN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(a_bundle_gets_it_once_on_a_line_of_its_own),
		temp_dir_test(red_hat_gets_it_through_its_links_and_as_an_anchor),
		temp_dir_test(a_root_with_no_bundle_gets_one_that_replaces_no_clients_own),
		temp_dir_test(a_root_with_other_things_in_those_places_keeps_them),
		temp_dir_test(another_nodes_is_added_and_the_variables_stay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
