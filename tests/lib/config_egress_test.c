#include "tests/support/test.h"

#include "lib/config/node_config.h"

#define RULES(text) span_of(text, sizeof(text))

static struct node_config config;
static struct config_mistakes mistakes;
static struct egress_ceiling ceiling;
static struct buf encoded;

/* Leaves in ceiling what the broker would get. */
static void read_text(const char *text)
{
	buf_done(&encoded);
	encoded = BUF_INIT(CEILING_BYTES_MAX);
	memset(&mistakes, 0, sizeof(mistakes));
	node_config_read(span_text(text), &config, &mistakes);
	assert_int_equal(egress_config_encode(&config.egress, &encoded), 0);
	assert_int_equal(wire_decode(egress_ceiling_fields, &ceiling, buf_span(&encoded)), 0);
}

static void node_is_closed_unless_its_file_says_otherwise(void **state)
{
	static const char *const texts[] = { "", "egress:",
					     "egress:\n allow:\n default: []\n limits:\n aws:" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		read_text(texts[i]);
		assert_int_equal(mistakes.count, 0);
		assert_int_equal(ceiling.allow.len + ceiling.default_grant.len + ceiling.ca.len, 0);
		assert_int_equal(ceiling.build.len, 0);
		assert_true(ceiling.limits.connections == 256 && ceiling.limits.opens_per_s == 200);
		assert_true(ceiling.limits.bytes_per_s == 0 && ceiling.limits.bytes_out == 0);
		assert_true(!ceiling.aws.sts[0] && !ceiling.aws.metadata[0]);
	}
}

static void every_key_reaches_the_ceiling_in_its_one_spelling(void **state)
{
	(void)state;
	read_text(
		"\xef\xbb\xbf"
		"egress:\r\n  default: [a.example.com:443]\r\n  allow:\r\n"
		"  - '*.Example.COM.:443' # ours\r\n\r\n  - get, head https://b.test/x/*\r\n"
		"  - 10.0.0.0/8:5432\r\n  - 2001:db8::/32\r\n  ca: pem\r\n  build: [Registry.test:443]\r\n"
		"  limits: {connections: 8, opens_per_second: 9, bytes_per_second: 10 mb, bytes_out: 1.5G}\r\n"
		"  aws: {sts: 'HTTPS://STS.test:443/', region: EU-west-1, metadata: 'http://[2001:db8::1]:81'}\r\n");
	assert_string_equal(mistakes.at[0].text, "");
	assert_true(span_equal(ceiling.allow, RULES("*.example.com:443\0GET,HEAD b.test:443/x/\0"
						    "10.0.0.0/8:5432\0"
						    "2001:db8::/32")));
	assert_true(span_equal(ceiling.default_grant, RULES("a.example.com:443")));
	assert_true(span_equal(ceiling.build, RULES("registry.test:443")));
	assert_true(span_equal(ceiling.ca, span_text("pem")));
	assert_true(ceiling.limits.connections == 8 && ceiling.limits.opens_per_s == 9);
	assert_true(ceiling.limits.bytes_per_s == 10 * MIB &&
		    ceiling.limits.bytes_out == 1536 * MIB);
	assert_string_equal(ceiling.aws.sts, "https://sts.test");
	assert_string_equal(ceiling.aws.region, "eu-west-1");
	assert_string_equal(ceiling.aws.metadata, "http://[2001:db8::1]:81");
}

static void each_mistake_has_its_line_key_cause_and_cure(void **state)
{
	static const char *const cases[][2] = {
		{ "allow: [*.example.com]",
		  "line 2: YAML takes a value that starts with * for an alias; put it in quotes" },
		{ "allow:\n - a\n - *\n", "line 4: YAML takes a value that starts with *" },
		{ "allow: *", "line 2: YAML takes a value that starts with *" },
		{ "allow: [*:443]", "quotes" },
		{ "allow: [*]", "quotes" },
		{ "allow:\n - [2001:db8::1]:443", "quotes" },
		{ "allow: a.test:443",
		  "line 2: egress.allow: expected a list such as [\"example.com:443\"], also for one" },
		{ "allow:\n - a.test: 443", "line 3: egress.allow: a rule is text" },
		{ "allow:\n - [a]", "line 3: egress.allow: a rule is text, not a list" },
		{ "allow:\n -", "egress.allow: expected text, but found nothing" },
		{ "allow: [null]", "egress.allow: null is no rule" },
		{ "allow: [a.test:80,443]", "egress.allow: \"443\": " },
		{ "allow: [get,POST a.test]",
		  "get is a method without a host; quote a rule that has a comma" },
		{ "allow:\n - a\n - b:99999\n default: [b]",
		  "line 4: egress.allow: \"b:99999\": a port is 1 to 65535" },
		{ "allow: ['preset:nothing']", "there is no such preset; there are " },
		{ "default: [a]",
		  "line 2: egress.default: a is more than egress.allow has; add it there" },
		{ "allow: ['a:80']\n default:\n - a:80\n - a:81",
		  "line 5: egress.default: a:81 is more" },
		{ "allow: ['*']\n default: [10.0.0.1]",
		  "line 3: egress.default: 10.0.0.1 is more" },
		{ "deny: [a]",
		  "egress: unknown key \"deny\"; the keys here are allow, default, limits, ca, aws" },
		{ "limits: {connections: 257}",
		  "egress.limits.connections: \"257\" is out of range; use 1 to 256" },
		{ "limits: {opens_per_second: 0}", "is out of range; use 1 to 100000" },
		{ "limits: {bytes_out: 100}", "egress.limits.bytes_out: 100 has no unit" },
		{ "aws: {sts: sts.test}",
		  "egress.aws.sts: \"sts.test\": a URL starts with https://" },
		{ "aws: {sts: 'http://sts.test'}",
		  "egress.aws.sts: this service is reached by https:// only" },
		{ "aws: {metadata: 'http://a/latest'}", "and no path" },
		{ "aws: {region: eu west}", "egress.aws.region: \"eu west\" is not a valid name" },
	};
	char text[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		snprintf(text, sizeof(text), "egress:\n %s", cases[i][0]);
		read_text(text);
		assert_contains(mistakes.at[0].text, cases[i][1]);
		assert_int_equal(mistakes.count, 1);
	}
}

static void list_past_its_limit_is_one_mistake(void **state)
{
	static char text[16 * KIB] = "egress:\n allow:\n";
	size_t len = strlen(text);

	(void)state;
	for (int i = 1; i <= RULES_MAX + 5; i++) {
		len += snprintf(text + len, sizeof(text) - len, " - h%d\n", i);
		if (i != RULES_MAX)
			continue;
		read_text(text);
		assert_int_equal(mistakes.count, 0);
	}
	read_text(text);
	assert_int_equal(mistakes.count, 1);
	assert_contains(mistakes.at[0].text,
			"line 1027: egress.allow: \"h1025\": a list has at most 1024");
}

static void any_file_that_passes_has_its_default_within_its_ceiling(void **state)
{
	static const char *const methods[] = { "", "", "GET ", "GET,PUT " };
	static const char *const hosts[] = { "a.test",	   "b.a.test", "*.test", "*",
					     "10.0.0.0/8", "10.1.2.3", "?" };
	static const char *const ends[] = { "", "", ":80", ":1-99", ":80/a" };
	uint32_t passed = 0;
	struct error why;

	(void)state;
	for (int round = 0; round < 500; round++) {
		char text[512] = "egress:\n allow:\n";

		for (int i = 0; i < 6; i++)
			snprintf(text + strlen(text), sizeof(text) - strlen(text),
				 "%s - '%s%s%s'\n", i == 4 ? " default:\n" : "",
				 methods[random_below(ARRAY_LEN(methods))],
				 hosts[random_below(ARRAY_LEN(hosts))],
				 ends[random_below(ARRAY_LEN(ends))]);
		read_text(text);
		passed += mistakes.count == 0;
		if (!strchr(text, '?'))
			assert_int_equal(ceiling_admits(ceiling.allow, ceiling.default_grant, &why),
					 mistakes.count == 0);
		else
			assert_int_not_equal(mistakes.count, 0);
	}
	assert_in_range(passed, 10, 490);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(node_is_closed_unless_its_file_says_otherwise),
		cmocka_unit_test(every_key_reaches_the_ceiling_in_its_one_spelling),
		cmocka_unit_test(each_mistake_has_its_line_key_cause_and_cure),
		cmocka_unit_test(list_past_its_limit_is_one_mistake),
		cmocka_unit_test(any_file_that_passes_has_its_default_within_its_ceiling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
