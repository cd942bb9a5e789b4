#include <stdio.h>

#include "tests/gateway/explain_check.h"
#include "tests/support/test.h"

static const char *const cases[][2] = {
	{ "{\"script\":\"git 'a b'\"}", "{\"kind\":\"command\",\"argv\":[\"git\",\"a b\"]}" },
	{ "{\"script\":\"a|b\"}", "\"kind\":\"script\"" },
	{ "{\"argv\":[\"bash\",\"-l\",\"-c\",\"id\"],\"policy\":{\"cpus\":1}}",
	  "\"argv\":[\"id\"]" },
	{ "{\"host\":\"post A.test:443/x\"}",
	  "\"host\":\"a.test\",\"method\":\"POST\",\"path\":\"/x\",\"port\":443" },
	{ "{\"host\":\"[2001:db8::1]:80\"}", "\"host\":\"2001:db8::1\",\"port\":80" },
	{ "{\"write\":\"/a\",\"tenant\":\"t\",\"code\":null}", "\"paths\":[\"/a\"]" },
	{ "{\"port\":80}", "\"kind\":\"port\"" },
	{ "{\"host\":\"*.test\"}", "name one" },
	{ "{\"argv\":[]}", "not empty" },
	{ "{\"argv\":[\"a\\u0000\"]}", "without NUL" },
	{ "{\"code\":false}", "must be true" },
	{ "{\"code\":true,\"stdin\":true}", "just one of" },
	{ "{\"secret\":\"a\",\"policy\":\"cpu: 1\"}", "policy: line 1: unknown key" },
	{ "{\"comand\":1}", "comand" },
};

static void a_body_gives_its_action_or_its_mistake(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct problem problem;
		cleanup_json json_t *action = check_explain(span_text(cases[i][0]), &problem);
		cleanup_free char *text = json_dumps(action, JSON_COMPACT);

		assert_contains(text ? text : problem.message, cases[i][1]);
	}
}

static void a_changed_body_is_refused_or_reaches_the_broker(void **state)
{
	int taken = 0;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		struct problem problem;
		char text[128];
		int len = snprintf(text, sizeof(text), "%s",
				   cases[random_below(ARRAY_LEN(cases))][0]);

		text[random_below(len)] = (char)(' ' + random_below(95));

		cleanup_json json_t *action = check_explain(span_text(text), &problem);

		taken += action != NULL;
	}
	assert_in_range(taken, 100, 4000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_body_gives_its_action_or_its_mistake),
		cmocka_unit_test(a_changed_body_is_refused_or_reaches_the_broker),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
