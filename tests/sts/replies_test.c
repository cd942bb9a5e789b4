#include "tests/sts/replies_check.h"
#include "tests/support/test.h"

#define INSTANCE "{\"AccessKeyId\":\"ID\",\"SecretAccessKey\":\"a\\/b\",\"Token\":\"tok=\"}"

static struct role_answer answer;
static struct error err;

static int assumed(const char *xml)
{
	return reply_assumed(span_text(xml), NOW, &answer, &err);
}

static const char *refused(const char *xml)
{
	assert_int_equal(reply_refused(503, span_text(xml), &used, &err), -EACCES);
	return err.text;
}

static void assert_keys(void)
{
	assert_string_equal(answer.keys.id, "ID");
	assert_string_equal(answer.keys.secret, "a/b");
	assert_string_equal(answer.keys.token, "tok=");
	answer.keys = (struct aws_keys){ .id = "" };
}

static void keys_live_as_long_as_sts_says_and_was_asked(void **state)
{
	(void)state;
	assert_int_equal(assumed(ASSUMED("2030-01-01T00:01:40.123Z")), 0);
	assert_keys();
	assert_int_equal(answer.life_s, 100);
	assert_int_equal(assumed(ASSUMED("2031-01-01T00:00:00Z")), 0);
	assert_int_equal(answer.life_s, ROLE_LIFE_S);
	assert_int_equal(assumed(ASSUMED("2030-01-01T00:00:00Z")), -ETIME);
	assert_contains(err.text, "the node's clock");
	assert_int_equal(assumed(ASSUMED("soon")), -EBADMSG);
}

static void the_instances_keys_are_read(void **state)
{
	(void)state;
	assert_int_equal(reply_instance_keys(span_text(INSTANCE), &answer.keys, &err), 0);
	assert_keys();
	assert_int_equal(reply_instance_keys(span_text("{\"Code\":\"No\"}"), &answer.keys, &err),
			 -EBADMSG);
	assert_contains(err.text, "access key id is missing");
}

static void a_refusal_is_told_without_any_key(void **state)
{
	(void)state;
	assert_string_equal(refused(REFUSED("a &lt;b&gt; &amp;lt; \033")),
			    "STS says No: a <b> &lt; \\x1b");
	assert_string_equal(refused(REFUSED("Wrong.\nPOST /")), "STS says No: Wrong.");
	assert_string_equal(refused(REFUSED("Token own-token-that%2Dis")), "STS says No: Token ");
	assert_string_equal(refused("<html>"), "STS answered with the status 503");
}

static void cut_and_damaged_answers_keep_the_laws(void **state)
{
	static const char *const sound[] = { ASSUMED("2030-01-01T00:10:00Z"), INSTANCE,
					     REFUSED("OWN-ID &amp; own-secret") };

	(void)state;
	for (int round = 0; round < 3000; round++) {
		const char *text = sound[round % ARRAY_LEN(sound)];
		size_t len = round % 2 ? strlen(text) : 1 + random_below(strlen(text));
		cleanup_free uint8_t *bytes = malloc(len);

		memcpy(bytes, span_text(text).data, len);
		for (uint32_t left = random_below(3); left > 0; left--)
			random_fill(bytes + random_below(len), 1);
		check_reply(span_of(bytes, len));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_live_as_long_as_sts_says_and_was_asked),
		cmocka_unit_test(the_instances_keys_are_read),
		cmocka_unit_test(a_refusal_is_told_without_any_key),
		cmocka_unit_test(cut_and_damaged_answers_keep_the_laws),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
