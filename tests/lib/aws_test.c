/* qemu-test/test_sigv4.py compares whole signatures with botocore's. */
#include <stdio.h>

#include "tests/lib/aws_check.h"
#include "tests/support/test.h"

#define CLAIM SIGV4_ALGORITHM " Credential=KEY/20300101/eu-west-1/s3/aws4_request"

static struct error err;

static void assert_span(struct span got, const char *wanted)
{
	if (!span_equal(got, span_text(wanted)))
		fail_msg("\"%.*s\" is not \"%s\"", (int)got.len, got.data, wanted);
}

static void a_path_is_spelt_by_its_services_rule(void **state)
{
	static const char *const cases[][3] = {
		{ "", "/", "/" },
		{ "//", "//", "/" },
		{ "/a//b/./../c/", "/a//b/./../c/", "/a/c/" },
		{ "/../..", "/../..", "/" },
		{ "/a%20b%2fc%7E", "/a%20b%2Fc~", "/a%2520b%252fc%257E" },
		{ "/a$b+%", "/a%24b%2B%25", "/a%24b%2B%25" },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf out = BUF_INIT(KIB);

		assert_int_equal(canonical_path(&out, span_text(cases[i / 2][0]), i % 2 == 0), 0);
		assert_span(buf_span(&out), cases[i / 2][1 + i % 2]);
	}
}

static void a_query_is_escaped_once_and_then_sorted(void **state)
{
	cleanup_buf struct buf out = BUF_INIT(KIB);

	(void)state;
	assert_int_equal(canonical_query(&out, span_text("b=2&&a-b=/&b=1+%2b&%61&c==%")), 0);
	assert_span(buf_span(&out), "a=&a-b=%2F&b=1%20%2B&b=2&c=%3D%25");
}

static void a_claim_is_read_with_or_without_spaces(void **state)
{
	static const char *const texts[] = { CLAIM ", SignedHeaders=host;x, Signature=0",
					     CLAIM ",SignedHeaders=host;x,Signature=0" };
	struct sigv4_claim claim;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		assert_int_equal(sigv4_parse(texts[i], &claim, &err), 0);
		assert_span(claim.key_id, "KEY");
		assert_span(claim.signed_headers, "host;x");
		assert_string_equal(claim.scope.region, "eu-west-1");
		assert_string_equal(claim.scope.service, "s3");
	}
}

static void a_claim_that_is_cut_short_or_too_long_is_refused(void **state)
{
	struct sigv4_claim claim;
	char text[256];

	(void)state;
	for (int len = 0; len <= (int)strlen(CLAIM ",SignedHeaders="); len++) {
		snprintf(text, sizeof(text), "%.*s", len, CLAIM ",SignedHeaders=");
		assert_int_equal(sigv4_parse(text, &claim, &err), -EBADMSG);
	}
	for (int len = SIGV4_SERVICE_SIZE - 1; len <= SIGV4_SERVICE_SIZE; len++) {
		snprintf(text, sizeof(text),
			 SIGV4_ALGORITHM " SignedHeaders=a,Credential=k/1/r/%0*d/aws4_request", len,
			 0);
		assert_int_equal(sigv4_parse(text, &claim, &err),
				 len < SIGV4_SERVICE_SIZE ? 0 : -EBADMSG);
	}
}

static void so_many_headers_are_signed_and_no_more(void **state)
{
	static const struct aws_keys keys = { "ID", "secret", "token" };
	cleanup_buf struct buf headers = BUF_INIT(16 * KIB);
	cleanup_buf struct buf out = BUF_INIT(16 * KIB);
	struct sigv4_request request = { "GET", "/", .signed_headers = span_text("a"), "hash" };

	(void)state;
	for (int i = 0; i <= SIGV4_HEADERS_MAX; i++)
		buf_put(&headers, "a\0b", 4);
	request.headers = buf_span(&headers);
	assert_int_equal(sigv4_sign(&request, &keys, 0, &out), -EMSGSIZE);
	assert_int_equal(out.len, 0);
	request.headers.len -= 4;
	assert_int_equal(sigv4_sign(&request, &keys, 0, &out), 0);
}

static void keys_are_read_as_people_save_them(void **state)
{
	static const char *const bad[] = { "",	    "AKID",	      "AKID:",
					   ":hush", "AKID:hush hush", "AKID:hush:\1" };
	struct aws_keys keys;

	(void)state;
	assert_int_equal(aws_keys_parse(span_text(" AKID : a/b+c :tok=\r\n"), &keys, &err), 0);
	assert_string_equal(keys.id, "AKID");
	assert_string_equal(keys.secret, "a/b+c");
	assert_string_equal(keys.token, "tok=");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(aws_keys_parse(span_text(bad[i]), &keys, &err), -EINVAL);
		assert_contains(err.text, "ACCESS_KEY_ID:SECRET_ACCESS_KEY");
		assert_null(strstr(err.text, "hush"));
	}
}

static void only_a_roles_name_is_one(void **state)
{
	(void)state;
	assert_int_equal(aws_role_check("arn:aws:iam::123456789012:role/a/b@c", &err), 0);
	assert_int_equal(aws_role_check("arn:aws-us-gov:iam::123456789012:role/a", &err), 0);
	assert_int_equal(aws_role_check("arn:aws:iam::123456789012:user/a", &err), -EINVAL);
	assert_int_equal(aws_role_check("arn:aws:iam::123456789012:role/", &err), -EINVAL);
	assert_int_equal(aws_role_check("arn:aws:iam::123456789012:role/a\nb", &err), -EINVAL);
}

static void an_endpoint_is_one_host_and_port(void **state)
{
	static const char *const good[][3] = {
		{ "HTTPS://STS.test/", "sts.test", "sts.test" },
		{ "https://192.0.2.1:8443", "192.0.2.1", "192.0.2.1:8443" },
		{ "http://[2001:db8::1]", "2001:db8::1", "[2001:db8::1]" },
	};
	static const char *const bad[] = { "sts.test",	       "https://*.test",
					   "https://a.test/b", "https://a.test:1-2",
					   "https://a.test:*", "http://192.0.2.0/24" };
	struct aws_endpoint endpoint;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		assert_int_equal(aws_endpoint_parse(good[i][0], &endpoint, &err), 0);
		assert_string_equal(endpoint.host, good[i][1]);
		assert_string_equal(endpoint.authority, good[i][2]);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(aws_endpoint_parse(bad[i], &endpoint, &err), -EINVAL);
}

static void any_text_keeps_the_laws(void **state)
{
	static const char *const pieces[] = {
		"/", "/", ".", "..", "%", "%2f", "%00", "+",	"&",
		"=", ":", ";", ",",  " ", "a",	 "B",	"\xff", "k/1/r/s/aws4_request"
	};

	(void)state;
	for (int round = 0; round < 3000; round++) {
		char text[512] = "", *end = text;

		for (uint32_t left = random_below(12); left > 0; left--)
			end = stpcpy(end, pieces[random_below(ARRAY_LEN(pieces))]);
		check_aws(span_text(text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_is_spelt_by_its_services_rule),
		cmocka_unit_test(a_query_is_escaped_once_and_then_sorted),
		cmocka_unit_test(a_claim_is_read_with_or_without_spaces),
		cmocka_unit_test(a_claim_that_is_cut_short_or_too_long_is_refused),
		cmocka_unit_test(so_many_headers_are_signed_and_no_more),
		cmocka_unit_test(keys_are_read_as_people_save_them),
		cmocka_unit_test(only_a_roles_name_is_one),
		cmocka_unit_test(an_endpoint_is_one_host_and_port),
		cmocka_unit_test(any_text_keeps_the_laws),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
