#include "lib/clock.h"
#include "tests/egress/aws_check.h"
#include "tests/egress/stopped_clock.h"
#include "tests/support/test.h"

#define aws_test(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define IDENTITY "Action=GetCallerIdentity&Version=2011-06-15"
#define MINUTE_MS 60000ULL

static struct head h;
static struct error why;

static int start(void **state)
{
	(void)state;
	stopped_ms = 1000;
	role_start_with_keys();
	return 0;
}

static int stop(void **state)
{
	(void)state;
	head_done(&h);
	role_start();
	return 0;
}

static void begin(const char *authorization, const char *target, const char *name,
		  const char *value)
{
	head_done(&h);
	h = request_for(authorization, target);
	if (name)
		head_set(&h, name, span_text(value));
}

static enum injection sign(const char *body)
{
	const struct span bytes = span_text(body ?: "");

	assert_true(aws_uses(&role, &h));
	return aws_sign(&role, &h, body ? &bytes : NULL, &why);
}

static const char *key_id(void)
{
	const struct aws_keys *keys;
	int r = roles_keys(&role, &keys, &why);

	return r == 0 ? keys->id : r == -EAGAIN ? "(waits)" : "(refused)";
}

static void a_declared_hash_needs_no_body(void **state)
{
	(void)state;
	begin(SIGNED_FOR("s3"), "/b/k", "X-Amz-Content-SHA256",
	      "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
	head_set(&h, "X-Own", span_text("a"));
	head_set(&h, "x-amz-security-token", span_text("the guest's"));
	h.chunked = true;
	assert_int_equal(sign(NULL), INJECT_DONE);
	assert_contains(head_get(&h, "Authorization"), "Credential=ID/");
	assert_contains(head_get(&h, "Authorization"),
			"=host;x-amz-date;x-amz-security-token;x-own,");
	assert_string_equal(head_get(&h, "X-Amz-Security-Token"), "token");
	assert_false(aws_uses(&role, &h));
}

static void any_other_body_is_held(void **state)
{
	(void)state;
	begin(SIGNED_FOR("lambda"), "/", NULL, NULL);
	h.chunked = true;
	assert_int_equal(sign(NULL), INJECT_NEEDS_BODY);
	assert_int_equal(sign("four"), INJECT_DONE);
	assert_null(strstr(head_get(&h, "Authorization"), "expect"));
}

static void of_sts_only_the_identity_call_is_signed(void **state)
{
	static const char *const refused[][4] = {
		{ "/", "Action=AssumeRole" },
		{ "/", "" },
		{ "/?Action=GetSessionToken", IDENTITY },
		{ "/?" IDENTITY, "%41ction=AssumeRole" },
		{ "/", IDENTITY ";Action=AssumeRole" },
		{ "/", IDENTITY "&Operation=AssumeRole" },
		{ "/operation/AssumeRole", IDENTITY },
		{ "/", IDENTITY, "X-Amz-Target", "AssumeRole" },
		{ "/", IDENTITY, "Content-Encoding", "gzip" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(refused); i++) {
		begin(i % 2 ? SIGNED_FOR("sts") : SIGNED_FOR("STS"), refused[i][0], refused[i][2],
		      refused[i][3]);
		assert_int_equal(sign(refused[i][1]), INJECT_REFUSED);
		assert_contains(why.text, "only GetCallerIdentity");
	}
	begin(SIGNED_FOR("sts"), "/?" IDENTITY, "X-Amz-Content-SHA256", "UNSIGNED-PAYLOAD");
	h.length = 1;
	assert_int_equal(sign(NULL), INJECT_NEEDS_BODY);
	h.length = 0;
	assert_int_equal(sign(NULL), INJECT_DONE);
	begin(SIGNED_FOR("sts"), "/", NULL, NULL);
	assert_int_equal(sign(IDENTITY), INJECT_DONE);
}

static void what_cannot_be_signed_is_refused_by_name(void **state)
{
	static const char *const cases[][4] = {
		{ SIGNED_FOR("s3"), "/", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "in each chunk" },
		{ "AWS4-ECDSA-P256-SHA256 Credential=PLACE/1/s3/aws4_request", "/", "", "SigV4A" },
		{ "", "/k?X-Amz-Credential=PLACE%2F1", "", "presigned" },
		{ "", "/k?AWSAccessKeyId=PLACE", "", "presigned" },
		{ "AWS PLACE:signature", "/", "", "not AWS4-HMAC-SHA256" },
		{ SIGNED_FOR("s3express"), "/?%73ession", "", "CreateSession" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		begin(cases[i][0], cases[i][1], "X-Amz-Content-SHA256", cases[i][2]);
		assert_int_equal(sign(NULL), INJECT_REFUSED);
		assert_contains(why.text, cases[i][3]);
	}
}

static void keys_are_renewed_while_the_old_ones_serve(void **state)
{
	(void)state;
	stopped_ms += 10 * MINUTE_MS - 1;
	assert_string_equal(key_id(), "ID");
	assert_int_equal(asks, 1);
	stopped_ms++;
	assert_string_equal(key_id(), "ID");
	assert_true(role_answer(&(struct role_answer){ .problem = "down" }));
	assert_string_equal(key_id(), "ID");
	assert_int_equal(asks, 2);
	stopped_ms += 4 * MINUTE_MS;
	assert_string_equal(key_id(), "(waits)");
	assert_true(role_answer(&(struct role_answer){ "", { "NEW", "hush", "token" }, 900 }));
	assert_string_equal(key_id(), "NEW");
}

static void a_failure_stands_for_a_while_and_no_wait_is_endless(void **state)
{
	(void)state;
	role_start();
	assert_string_equal(key_id(), "(waits)");
	assert_true(role_answer(NULL));
	assert_string_equal(key_id(), "(refused)");
	assert_contains(why.text, "without an answer");
	assert_int_equal(roles_due_ms(), NEVER);
	stopped_ms += ROLE_RETRY_MS - 1;
	assert_string_equal(key_id(), "(refused)");
	stopped_ms++;
	assert_string_equal(key_id(), "(waits)");
	roles_relink();
	assert_int_equal(asks, 3);
	stopped_ms += ROLE_WAIT_MS - 1;
	assert_false(roles_tend());
	assert_int_equal(roles_due_ms(), ++stopped_ms);
	assert_true(roles_tend());
	assert_string_equal(key_id(), "(refused)");
	assert_contains(why.text, "in time");
}

static void any_change_to_the_secret_drops_the_keys(void **state)
{
	static struct egress_order order;

	(void)state;
	for (int change = 0; change <= 4; change++) {
		role_start_with_keys();
		order.credentials[0] = role;
		order.credential_count = change != 1;
		order.credentials[0].value = span_text(change == 2 ? "digest" : "");
		order.credentials[0].problem[0] = change == 3 ? 'x' : '\0';
		order.credentials[0].role[3] = change == 4 ? 'x' : '\0';
		roles_review(&order);
		assert_string_equal(key_id(), change ? "(waits)" : "ID");
	}
}

static void a_refusal_has_the_form_of_the_call(void **state)
{
	static const char *const cases[][4] = {
		{ SIGNED_FOR("s3"), "A", "",
		  "<Error><Code>AccessDenied</Code><Message>kiln: &#60;\"<" },
		{ SIGNED_FOR("ec2"), "Content-Type", "application/x-www-form-urlencoded",
		  "<ErrorResponse>" },
		{ SIGNED_FOR("lambda"), "A", "", "\"message\":\"kiln: <\\u0022\"}" },
		{ SIGNED_FOR("monitoring"), "Smithy-Protocol", "rpc-v2-cbor", "kiln: a<a\"\xff" },
	};
	cleanup_buf struct buf body = BUF_INIT(KIB);

	(void)state;
	fail(&why, 0, "<\"");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++, body.len = 0) {
		begin(cases[i][0], "/", cases[i][1], cases[i][2]);
		assert_non_null(aws_refusal(&h, &why, &body));
		buf_put(&body, "", 1);
		assert_contains((const char *)body.data, cases[i][3]);
	}
	begin("Bearer x", "/", NULL, NULL);
	assert_null(aws_refusal(&h, &why, &body));
}

static void any_call_to_sts_keeps_the_laws(void **state)
{
	static const char *const pieces[] = {
		IDENTITY, "&",	"&", "Action=", "GetCallerIdentity", "AssumeRole", "%",
		"\"",	  "\\", "?", "\xff"
	};

	(void)state;
	for (int round = 0; round < 2000; round++) {
		char text[256] = "", *end = text;

		for (uint32_t left = random_below(6); left > 0; left--)
			end = stpcpy(end, pieces[random_below(ARRAY_LEN(pieces))]);
		check_sts_call(span_text(text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		aws_test(a_declared_hash_needs_no_body),
		aws_test(any_other_body_is_held),
		aws_test(of_sts_only_the_identity_call_is_signed),
		aws_test(what_cannot_be_signed_is_refused_by_name),
		aws_test(keys_are_renewed_while_the_old_ones_serve),
		aws_test(a_failure_stands_for_a_while_and_no_wait_is_endless),
		aws_test(any_change_to_the_secret_drops_the_keys),
		aws_test(a_refusal_has_the_form_of_the_call),
		aws_test(any_call_to_sts_keeps_the_laws),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
