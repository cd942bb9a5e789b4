#include <stdio.h>

#include "lib/egress/preset.h"
#include "tests/lib/rule_check.h"
#include "tests/support/test.h"

static void each_way_to_write_a_rule_has_one_spelling(void **state)
{
	static const char *const pairs[][2] = {
		{ " Example.COM.\r\n", "example.com" },
		{ "*.Example.com:8000-8099", "*.example.com:8000-8099" },
		{ "example.com:*", "example.com" },
		{ "HTTPS://example.com", "example.com:443" },
		{ "http://example.com:81/A%2fb/*", "example.com:81/A%2fb/" },
		{ "post, get\texample.com/v1", "GET,POST example.com/v1" },
		{ "_srv._tcp.db", "_srv._tcp.db" },
		{ "1password.com", "1password.com" },
		{ "preset:80", "preset:80" },
		{ "Preset:PyPI", "preset:pypi" },
		{ "192.0.2.1/32:25", "192.0.2.1:25" },
		{ "192.0.2.0/24:25", "192.0.2.0/24:25" },
		{ "192.0.2.1/api", "192.0.2.1/api" },
		{ "192.0.2.1:*/24", "[192.0.2.1]/24" },
		{ "2001:DB8:0::/32", "2001:db8::/32" },
		{ "2001:db8::/32:443", "[2001:db8::/32]:443" },
		{ "[::1]:80", "[::1]:80" },
		{ "::ffff:10.0.0.0/104", "10.0.0.0/8" },
		{ "0.0.0.0/0", "*" },
		{ "::/0", "*" },
		{ "GET *:443", "GET *:443" },
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
		cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);

		if (rules_add(&list, pairs[i][0], &err) < 0)
			fail_msg("%s: %s", pairs[i][0], err.text);
		assert_string_equal((char *)list.data, pairs[i][1]);
		check_rule(pairs[i][0]);
	}
}

static void a_mistake_is_named(void **state)
{
	static const char *const pairs[][2] = {
		{ " ", "such as example.com:443" },
		{ ":443", "1 to 253 characters" },
		{ "a..com", "each part" },
		{ "api*.example.com", "* can only start" },
		{ "b\xc3\xbc.example", "xn--" },
		{ "a.com,b.com", "only letters" },
		{ "a.com b.com", "only methods come before" },
		{ "TRACE a.com", "only methods come before" },
		{ "ftp://a.com", "only http:// and https://" },
		{ "a.com:0", "1 to 65535" },
		{ "a.com:65536", "1 to 65535" },
		{ "a.com:90-80", "1 to 65535" },
		{ "a.com:https", "1 to 65535" },
		{ "a.com/x?y=1", "no query" },
		{ "a.com/x/*/y", "no *" },
		{ "a.com/x/%2e%2e/y", "no . or .." },
		{ "10.0.0.1/8", "starts at 10.0.0.0/8" },
		{ "10.0.0.0/33", "no address or range" },
		{ "127.1", "no address or range" },
		{ "2130706433", "no address or range" },
		{ "0x7f000001", "neither a name nor an address" },
		{ "[::1", "no address or range" },
		{ "[::1]x", "only :PORT and /PATH" },
		{ "preset:pip", "there are internet, registries, pypi" },
	};
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
		if (rules_add(&list, pairs[i][0], &err) != -EINVAL)
			fail_msg("%s was taken", pairs[i][0]);
		assert_contains(err.text, pairs[i][1]);
	}
	assert_int_equal(list.len, 0);
}

static void the_longest_rule_fits_and_a_longer_one_does_not(void **state)
{
	char text[2 * RULE_TEXT_SIZE];
	struct error err;
	struct rule rule;

	(void)state;
	for (int extra = 0; extra < 3; extra++) {
		snprintf(
			text, sizeof(text),
			"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS *.%063d.%063d.%063d.%0*da:10000-20000/%0*d",
			0, 0, 0, 60 + (extra == 1), 0, RULE_PATH_SIZE - 2 + (extra == 2), 0);
		assert_int_equal(rule_parse(text, &rule, &err), extra ? -EINVAL : 0);
		check_rule(text);
	}
}

static void a_list_ends_at_its_limit(void **state)
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error err;

	(void)state;
	for (int i = 0; i < RULES_MAX; i++)
		assert_int_equal(rules_add(&list, "a.test", &err), 0);
	assert_int_equal(rules_add(&list, "a.test", &err), -E2BIG);
	assert_contains(err.text, "at most 1024 rules, of 32 KiB");
}

static void a_preset_gives_each_of_its_rules(void **state)
{
	struct error err;
	struct rule rule;

	(void)state;
	for (const struct preset *preset = presets; preset->name; preset++) {
		cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
		struct cursor expected = cursor_of(preset->rules);
		const char *text;
		char name[64];

		snprintf(name, sizeof(name), PRESET_PREFIX "%s", preset->name);
		assert_int_equal(rules_add(&list, name, &err), 0);
		assert_int_equal(rules_add(&list, "last.test", &err), 0);

		struct rules_walk walk = rules_walk(buf_span(&list));

		while (cursor_string(&expected, &text) == 0) {
			assert_true(rules_next(&walk, &rule));
			assert_string_equal(rule_text(&rule).text, text);
		}
		assert_true(rules_next(&walk, &rule));
		assert_string_equal(rule.name, "last.test");
		assert_false(rules_next(&walk, &rule));
	}
}

static void a_prefix_matches_whole_segments_that_cannot_climb(void **state)
{
	static const char *const under[] = { "/v1",	   "/v1/",	 "/v1?a=/../b",
					     "/v1/a%2Fb",  "/v1/.git/x", "/v1/a..b",
					     "/v1/a%20b.", "/v1/100%25", "/v1//a" };
	static const char *const outside[] = {
		"/v10",		  "/V1",	 "//v1",	  "/v1/..",	  "/v1/../x",
		"/v1/%2e%2E/x",	  "/v1/.%2e",	 "/v1/..%2fx",	  "/v1/a\\..\\x", "/v1/..;a/x",
		"/v1/%252e%252e", "/v1/..%00/x", "/v1/%09../x",	  "/v1/..?x",	  "/v1/%%32%65.",
		"/v1/%2%65.",	  "/v1/%u002e.", "/v1/%25%32e./", "/v1/%c0%ae.",  "*",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(under); i++)
		if (!path_is_under(under[i], "/v1"))
			fail_msg("%s is not under /v1", under[i]);
	for (size_t i = 0; i < ARRAY_LEN(outside); i++)
		if (path_is_under(outside[i], "/v1"))
			fail_msg("%s is under /v1", outside[i]);
	assert_true(path_is_under("/a/../b", "/"));
	assert_false(path_is_under("/v1", "/v1/"));
}

static void any_text_is_refused_or_comes_back(void **state)
{
	static const char *const parts[] = { "GET ",   "put,", "https://", "*",	 "*.", "a",
					     "B.test", ".",    ":",	   "::", "[",  "]",
					     "/",      "/8",   "0",	   "80", "-",  "%2e",
					     " ",      "\xff", "10.0.0.0" };
	int taken = 0;

	(void)state;
	for (int round = 0; round < 30000; round++) {
		char text[128] = "", *end = text;

		for (int count = 1 + random_below(6); count > 0; count--)
			end = stpcpy(end, parts[random_below(ARRAY_LEN(parts))]);
		taken += check_rule(text);
	}
	assert_in_range(taken, 1000, 29000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_way_to_write_a_rule_has_one_spelling),
		cmocka_unit_test(a_mistake_is_named),
		cmocka_unit_test(the_longest_rule_fits_and_a_longer_one_does_not),
		cmocka_unit_test(a_list_ends_at_its_limit),
		cmocka_unit_test(a_preset_gives_each_of_its_rules),
		cmocka_unit_test(a_prefix_matches_whole_segments_that_cannot_climb),
		cmocka_unit_test(any_text_is_refused_or_comes_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
