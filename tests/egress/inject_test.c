#include "supervisor/egress/inject.h"

#include <mbedtls/base64.h>
#include <stdio.h>

#include "lib/clock.h"
#include "lib/msg/channel.h"
#include "supervisor/egress/roles.h"
#include "tests/egress/bench.h"

#define TEXT_SIZE 1024
#define WORD_32 "abcdefghijklmnopqrstuvwxyz012345"
#define GET(lines) "GET /ok HTTP/1.1\r\nHost: a.test\r\n" lines "\r\n"

struct text {
	char text[TEXT_SIZE];
};

/* "$" is the placeholder and "!" the secret. What is in braces goes into base64. */
static struct text spelt(const char *pattern)
{
	struct text out = {};
	unsigned char raw[TEXT_SIZE];
	size_t len = 0, start = 0, encoded;

	for (; *pattern; pattern++) {
		if (*pattern == '{') {
			start = len;
		} else if (*pattern == '}') {
			memcpy(raw, out.text + start, len - start);
			mbedtls_base64_encode((unsigned char *)out.text + start, TEXT_SIZE - start,
					      &encoded, raw, len - start);
			len = start + encoded;
		} else if (*pattern == '$' || *pattern == '!') {
			len += snprintf(out.text + len, TEXT_SIZE - len, "%s",
					*pattern == '$' ? BENCH_PLACEHOLDER : BENCH_SECRET);
		} else {
			out.text[len++] = *pattern;
		}
	}
	return out;
}

static struct bench *bound(enum credential_kind kind, const char *header)
{
	struct bench *b = bench_new("a.test", "a.test", 443);

	bench_credential(b, kind, "GET,PUT a.test/ok|a.test/any", header);
	bench_tls(b, "a.test");
	return b;
}

static void becomes(struct bench *b, const char *request, const char *expected)
{
	bench_say(b, &b->guest, spelt(request).text);
	assert_string_equal(bench_heard(b, &b->server), spelt(expected).text);
	bench_say(b, &b->server, BENCH_OK);
	assert_string_equal(bench_heard(b, &b->guest), BENCH_OK);
}

static void is_refused(struct bench *b, const char *request, const char *reason)
{
	bench_say(b, &b->guest, spelt(request).text);
	assert_string_equal(bench_heard(b, &b->server), "");

	const char *answer = bench_heard(b, &b->guest);

	assert_contains(answer, "HTTP/1.1 403 ");
	assert_contains(answer, "secret TOKEN cannot be used");
	assert_contains(answer, reason);
	assert_contains(b->why.text, reason);
	assert_null(strstr(answer, BENCH_SECRET));
}

static void the_placeholder_gives_way_in_its_header(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "Authorization");

	(void)state;
	becomes(b, GET("authorization: $\r\nZ: 1\r\n"), GET("authorization: !\r\nZ: 1\r\n"));
	becomes(b, GET("Authorization: Bearer $\r\n"), GET("Authorization: Bearer !\r\n"));
	becomes(b, GET("Authorization: Own-Key  $ \r\n"), GET("Authorization: Own-Key  !\r\n"));
	becomes(b, GET("Authorization: Basic $\r\n"), GET("Authorization: Basic !\r\n"));
	becomes(b, GET("Authorization: Basic {me:$}\r\n"), GET("Authorization: Basic {me:!}\r\n"));
	becomes(b, GET("Authorization: basic {$:}\r\n"), GET("Authorization: basic {!:}\r\n"));
	becomes(b, GET("Authorization: Basic {$}\r\n"), GET("Authorization: Basic {!}\r\n"));
	becomes(b, GET("Authorization: Bearer own\r\n"), GET("Authorization: Bearer own\r\n"));
	becomes(b, GET(""), GET(""));

	struct credential *user = bench_credential(b, CREDENTIAL_SWAP, "a.test", "Authorization");

	snprintf(user->placeholder, sizeof(user->placeholder), "kiln_user");
	user->value = span_text("me");
	becomes(b, GET("Authorization: Basic {kiln_user:$}\r\n"),
		GET("Authorization: Basic {me:!}\r\n"));
	assert_int_equal(b->denials, 0);
}

static void text_around_the_placeholder_is_refused(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "Authorization");
	cleanup_bench struct bench *key = bound(CREDENTIAL_SWAP, "X-Key");

	(void)state;
	is_refused(b, GET("Authorization: $ $\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Bearer $x\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Bearer x $\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Digest username=\"$\"\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Basic {$:$}\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Basic {x$:y}\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Basic {a:b:$}\r\n"), "must stand once");
	is_refused(b, GET("Authorization: Basic {a\n:$}\r\n"), "must stand once");
	is_refused(b, GET("Authorization: x\r\nAuthorization: $\r\n"), "more than once");
	is_refused(b, GET("Authorization: $\r\nConnection: authorization\r\n"), "Connection");
	is_refused(b, GET("Authorization: $\r\nX-HTTP-Method: DELETE\r\n"), "X-HTTP-Method");
	b->order.credentials[0].value = span_text("me:" BENCH_SECRET);
	is_refused(b, GET("Authorization: Basic {$:x}\r\n"), "only its password");

	is_refused(key, GET("X-Key: wrong $\r\n"), "must stand once");
	is_refused(key, GET("X-Key: $\r\nX_Key: wrong\r\n"), "more than once");
	becomes(key, GET("X-Key: Bearer $\r\n"), GET("X-Key: Bearer !\r\n"));
}

static void outside_its_binding_the_placeholder_stays(void **state)
{
	static const char *const cases[][2] = {
		{ "GET /no HTTP/1.1\r\nHost: a.test\r\nX-Key: $\r\n\r\n",
		  "other methods or paths" },
		{ "GET /ok/.. HTTP/1.1\r\nHost: a.test\r\nX-Key: $\r\n\r\n", "other methods" },
		{ "DELETE /ok HTTP/1.1\r\nHost: a.test\r\nX-Key: $\r\n\r\n", "other methods" },
		{ "TRACE /any HTTP/1.1\r\nHost: a.test\r\nX-Key: $\r\n\r\n", "would send it back" },
		{ GET("X-Key: $\r\nX-Method-Override: trace\r\n"), "would send it back" },
	};
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "X-Key");

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		becomes(b, cases[i][0], cases[i][0]);
		assert_int_equal(b->denials, i + 1);
		assert_contains(b->why.text, cases[i][1]);
	}
}

static void a_set_header_stands_whatever_the_guest_sent(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SET, "X-Key");
	const char *trace = "TRACE /any HTTP/1.1\r\nHost: a.test\r\n\r\n";

	(void)state;
	becomes(b, GET(""), GET("X-Key: !\r\n"));
	becomes(b, GET("X_Key: 0\r\nx-key: 1\r\nZ: 2\r\nX-KEY: 3\r\n"),
		GET("x-key: !\r\nZ: 2\r\n"));
	becomes(b, GET("Transfer-Encoding: chunked\r\n") "0\r\nX-Key: 1\r\n\r\n",
		GET("Transfer-Encoding: chunked\r\nX-Key: !\r\n") "0\r\n\r\n");
	becomes(b, BENCH_GET("/no"), BENCH_GET("/no"));
	becomes(b, trace, trace);
	assert_int_equal(b->denials, 0);
	is_refused(b, GET("Connection: X-Key\r\n"), "Connection");
	b->order.credentials[0].value = span_text("a\r\nB: c");
	is_refused(b, GET(""), "control character");
}

static void a_set_header_with_a_digest_is_only_for_who_knows_its_text(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SET, "X-Key");

	(void)state;
	/* Of "abc". */
	strcpy(b->order.credentials[0].placeholder,
	       "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
	becomes(b, GET("X-Key: abc\r\n"), GET("X-Key: !\r\n"));
	becomes(b, GET("X-Key: abd\r\nZ: 1\r\n"), GET("Z: 1\r\n"));
	becomes(b, GET("X-Key: abc\r\nX-Key: abc\r\n"), GET(""));
	becomes(b, GET(""), GET(""));
}

static void each_request_goes_by_the_order_of_its_moment(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "X-Key");
	struct credential *c = b->order.credentials;

	(void)state;
	c->expires_ms = realtime_ms() + 3600000;
	c->value = span_text("rotated");
	becomes(b, GET("X-Key: $\r\n"), GET("X-Key: rotated\r\n"));
	c->expires_ms = realtime_ms();
	is_refused(b, GET("X-Key: $\r\n"), "it has expired");
	becomes(b, GET(""), GET(""));
	snprintf(c->problem, sizeof(c->problem), "it was removed");
	is_refused(b, GET("X-Key: $\r\n"), "it was removed");
}

static void no_secret_follows_a_reply_that_has_not_ended(void **state)
{
	(void)state;
	for (int ends = 0; ends < 2; ends++) {
		cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "X-Key");

		bench_say(b, &b->guest, spelt(GET("") GET("X-Key: $\r\n")).text);
		assert_string_equal(bench_heard(b, &b->server), GET(""));
		bench_say(b, &b->server, ends ? BENCH_OK : "HTTP/1.1 200 OK\r\n\r\n");
		assert_string_equal(bench_heard(b, &b->server),
				    spelt(ends ? GET("X-Key: !\r\n") : "").text);
	}
}

static void no_secret_goes_over_plain_http(void **state)
{
	(void)state;
	for (int kind = CREDENTIAL_SWAP; kind <= CREDENTIAL_SET; kind++) {
		cleanup_bench struct bench *b = bench_new("a.test", "a.test", 443);

		bench_credential(b, kind, "a.test/ok", "X-Key");
		is_refused(b, GET("X-Key: $\r\n"), "only sent over HTTPS");
		becomes(b, BENCH_GET("/no"), BENCH_GET("/no"));
	}
}

static void the_value_appears_only_in_the_named_header(void **state)
{
	static const char *const names[] = { "X-Key", "x-key", "X_Key", "X-Keys", "Cookie" };
	static const char *const values[] = { "$", "$", "Bearer $", "$,$", "a=$", "X-Key: $", "" };
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "X-Key");
	size_t filled = 0;

	(void)state;
	b->piece = 0;
	for (int i = 0; i < 200; i++) {
		cleanup_buf struct buf request = BUF_INIT(TEXT_SIZE);

		line_put(&request, "PUT /%s/$?$ HTTP/1.1\r\nHost: a.test", i % 5 ? "ok" : "no");
		for (size_t left = 1 + random_below(3); left > 0; left--)
			line_put(&request, "%s: %s", names[random_below(ARRAY_LEN(names))],
				 values[random_below(ARRAY_LEN(values))]);
		buf_put_string(&request, "Transfer-Encoding: chunked\r\n\r\n1c\r\nX-Key: $\r\n"
					 "0\r\nX-Key: $\r\nSum: $\r\n\r\n");
		bench_say(b, &b->guest, spelt((char *)request.data).text);

		const char *sent = bench_heard(b, &b->server), *at = strstr(sent, BENCH_SECRET);

		if (sent[0])
			bench_say(b, &b->server, BENCH_OK);
		assert_null(strstr(bench_heard(b, &b->guest), BENCH_SECRET));
		if (!at)
			continue;
		filled++;
		assert_true(i % 5 && at < strstr(sent, "\r\n\r\n"));
		assert_int_equal(strncasecmp(memrchr(sent, '\n', at - sent), "\nX-Key: ", 8), 0);
		assert_null(strstr(at + 1, BENCH_SECRET));
	}
	assert_true(filled > 0);
}

#define SIGNED(lines)                                                                             \
	"PUT /ok HTTP/1.1\r\nHost: a.test\r\nX-Key: kiln_key\r\nX-Amz-Date: 20260101T000000Z\r\n" \
	"Authorization: AWS4-HMAC-SHA256 Credential=$/20260101/us-east-1/sqs/aws4_request, "      \
	"SignedHeaders=host;x-amz-date, Signature=00\r\n" lines "\r\n"

static int ask(const char *placeholder)
{
	(void)placeholder;
	return 0;
}

static int watch(int fd)
{
	(void)fd;
	return 0;
}

static void a_request_is_held_for_its_body_and_then_for_keys(void **state)
{
	static const struct roles_owner owner = { ask, watch };
	const struct role_answer keys = { .keys = { "ASIAKEY", "secret", "token" }, .life_s = 900 };
	cleanup_bench struct bench *b = bound(CREDENTIAL_AWS, "Authorization");
	struct credential *key = bench_credential(b, CREDENTIAL_SWAP, "a.test", "X-Key");
	int ends[2];

	(void)state;
	roles_init(&owner);
	snprintf(key->placeholder, sizeof(key->placeholder), "kiln_key");
	bench_say(b, &b->guest,
		  spelt(SIGNED("Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n")).text);
	assert_string_equal(bench_heard(b, &b->guest), "HTTP/1.1 100 Continue\r\n\r\n");
	bench_say(b, &b->guest, "2\r\nbo\r\n2\r\ndy\r\n0\r\n\r\n");
	bench_end(b, &b->guest);
	assert_string_equal(bench_heard(b, &b->server), "");
	assert_false(bench_ended(&b->server));

	key->value = span_text("rotated");
	assert_int_equal(channel_pair(ends), 0);
	assert_int_equal(channel_send(ends[1], role_answer_fields, &keys, NULL), 0);
	close(ends[1]);
	roles_expect(BENCH_PLACEHOLDER, ends[0]);
	assert_true(roles_tend());
	bench_run(b);

	const char *sent = bench_heard(b, &b->server);

	assert_contains(sent, "Credential=ASIAKEY/");
	assert_contains(sent, "X-Key: rotated\r\n");
	assert_contains(sent, "Content-Length: 4\r\n");
	assert_string_equal(strstr(sent, "\r\n\r\n"), "\r\n\r\nbody");
	assert_true(bench_ended(&b->server));
	roles_init(&owner);
}

static void a_held_body_stays_a_body_when_the_role_goes(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_AWS, "Authorization");

	(void)state;
	bench_say(b, &b->guest,
		  spelt(SIGNED("Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n")).text);
	b->order.credential_count = 0;
	bench_say(b, &b->guest, "27\r\n0\r\n\r\n" BENCH_GET("/no") "\r\n0\r\n\r\n");
	assert_string_equal(
		bench_heard(b, &b->server),
		spelt(SIGNED("Content-Length: 39\r\n") "0\r\n\r\n" BENCH_GET("/no")).text);
}

static void a_held_body_has_a_limit(void **state)
{
	cleanup_bench struct bench *fits = bound(CREDENTIAL_AWS, "Authorization");
	cleanup_bench struct bench *b = bound(CREDENTIAL_AWS, "Authorization");

	(void)state;
	assert_int_equal(INJECT_BODY_MAX, 25165824);
	bench_say(fits, &fits->guest,
		  spelt(SIGNED("Expect: 100-continue\r\nContent-Length: 25165824\r\n")).text);
	assert_string_equal(bench_heard(fits, &fits->guest), "HTTP/1.1 100 Continue\r\n\r\n");
	bench_say(b, &b->guest, spelt(SIGNED("Content-Length: 25165825\r\n")).text);
	assert_contains(bench_heard(b, &b->guest), "HTTP/1.1 413 ");
	assert_contains(b->why.text, "over 24 MiB");
}

static void headers_with_their_secrets_have_a_limit(void **state)
{
	static uint8_t value[HEAD_FILLED_MAX];
	cleanup_bench struct bench *b = bound(CREDENTIAL_SET, "X-Key");
	struct span *secret = &b->order.credentials[0].value;

	(void)state;
	memset(value, 'v', sizeof(value));
	/* Each name and each value counts one byte more. */
	*secret = span_of(value, HEAD_FILLED_MAX - sizeof("Host a.test X-Key "));
	bench_say(b, &b->guest, GET(""));
	assert_int_equal(bench_take(b, &b->server).len, strlen(GET("X-Key: \r\n")) + secret->len);
	bench_say(b, &b->server, BENCH_OK);
	assert_string_equal(bench_heard(b, &b->guest), BENCH_OK);
	secret->len++;
	is_refused(b, GET(""), "headers are over 128 KiB");
}

static void secret_goes_out_only_with_consent(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "X-Key");

	(void)state;
	becomes(b, GET("X-Key: other\r\n"), GET("X-Key: other\r\n"));
	assert_string_equal(b->secret, "");
	b->consent = -EINPROGRESS;
	bench_say(b, &b->guest, spelt(GET("X-Key: $\r\n")).text);
	assert_string_equal(b->secret, "TOKEN");
	assert_string_equal(bench_heard(b, &b->server), "");
	b->consent = 0;
	becomes(b, "", GET("X-Key: !\r\n"));
	b->consent = -EACCES;
	bench_say(b, &b->guest, spelt(GET("X-Key: $\r\n")).text);
	assert_string_equal(bench_heard(b, &b->server), "");

	const char *answer = bench_heard(b, &b->guest);

	assert_contains(answer, "403 Forbidden");
	assert_contains(answer, "the node says no");
}

static void a_scheme_has_a_limit(void **state)
{
	cleanup_bench struct bench *b = bound(CREDENTIAL_SWAP, "Authorization");

	(void)state;
	becomes(b, GET("Authorization: " WORD_32 " $\r\n"),
		GET("Authorization: " WORD_32 " !\r\n"));
	is_refused(b, GET("Authorization: " WORD_32 "6 $\r\n"), "after a scheme");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(secret_goes_out_only_with_consent),
		cmocka_unit_test(the_placeholder_gives_way_in_its_header),
		cmocka_unit_test(text_around_the_placeholder_is_refused),
		cmocka_unit_test(outside_its_binding_the_placeholder_stays),
		cmocka_unit_test(a_set_header_stands_whatever_the_guest_sent),
		cmocka_unit_test(a_set_header_with_a_digest_is_only_for_who_knows_its_text),
		cmocka_unit_test(each_request_goes_by_the_order_of_its_moment),
		cmocka_unit_test(no_secret_follows_a_reply_that_has_not_ended),
		cmocka_unit_test(no_secret_goes_over_plain_http),
		cmocka_unit_test(the_value_appears_only_in_the_named_header),
		cmocka_unit_test(a_request_is_held_for_its_body_and_then_for_keys),
		cmocka_unit_test(a_held_body_stays_a_body_when_the_role_goes),
		cmocka_unit_test(a_held_body_has_a_limit),
		cmocka_unit_test(headers_with_their_secrets_have_a_limit),
		cmocka_unit_test(a_scheme_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
