#include "lib/egress/judge.h"

#include <stdio.h>

#include "tests/support/test.h"

#define PUBLIC "198.51.100.1"

/* Rules, with "|" between them. It lasts for the next few calls. */
static struct span list(const char *text)
{
	static struct buf lists[8];
	static size_t used;
	struct buf *out = &lists[used++ % ARRAY_LEN(lists)];
	cleanup_free char *copy = strdup(text);
	struct error err;

	buf_done(out);
	*out = BUF_INIT(RULES_BYTES_MAX);
	for (char *rest, *rule = strtok_r(copy, "|", &rest); rule;
	     rule = strtok_r(NULL, "|", &rest))
		if (rules_add(out, rule, &err) < 0)
			fail_msg("%s: %s", rule, err.text);
	return buf_span(out);
}

static struct target target(const char *name, const char *address, uint16_t port)
{
	struct target t = { .port = port };

	snprintf(t.name, sizeof(t.name), "%s", name);
	assert_true(!address[0] || ip_parse(address, &t.address) == 0);
	return t;
}

/* "yes", or why not. */
static const char *verdict(const char *ceiling, const char *allow, struct target t,
			   const char *method, const char *path)
{
	const struct egress_policy policy = { .ceiling = list(ceiling), .allow = list(allow) };
	static struct error why;

	return judge_target(&policy, &t, method, path, &why) ? "yes" : why.text;
}

static void a_target_needs_both_the_grant_and_the_ceiling(void **state)
{
	static const struct {
		const char *ceiling, *allow, *name, *address;
		uint16_t port;
		const char *verdict;
	} cases[] = {
		{ "*", "a.test:443", "a.test", PUBLIC, 443, "yes" },
		{ "*", "a.test:443", "a.test", "", 0, "yes" },
		{ "*", "a.test:443", "a.test", "", 80, "list has the host, but not port 80" },
		{ "*:443", "a.test", "a.test", "", 80,
		  "egress.allow has the host, but not port 80" },
		{ "*", "a.test", "b.a.test", "", 0, "not in the sandbox's allow list" },
		{ "*", "a.test", "", PUBLIC, 80, "not in the sandbox's allow list" },
		{ "b.test", "a.test", "a.test", "", 0, "not in the node's egress.allow" },
		{ "*", "*.a.test", "c.b.a.test", "", 0, "yes" },
		{ "*", "*.a.test", "a.test", "", 0, "not in" },
		{ "*", "*.a.test", "aa.test", "", 0, "not in" },
		{ "*", "198.51.100.0/24", "", PUBLIC, 1, "yes" },
		{ "*", "198.51.100.0/24", "", "::ffff:" PUBLIC, 1, "yes" },
		{ "*", "198.51.100.0/24", "a.test", "", 0, "not in" },
		{ "*", "*", "", "2001:db8::1", 1, "yes" },
		{ "*", "*", "", "64:ff9b::" PUBLIC, 1, "yes" },
		{ "", "", "a.test", "", 0, "its egress.allow is empty" },
		{ "*", "", "a.test", "", 0, "ask for the host with --allow" },
		/* What a name leads to. */
		{ "*.test", "a.test", "a.test", "10.0.0.1", 1, "its address is a private address" },
		{ "*.test|10.0.0.0/8", "a.test", "a.test", "10.0.0.1", 1, "yes" },
		{ "*.test|10.0.0.0/8:2", "a.test", "a.test", "10.0.0.1", 1, "closed unless" },
		{ "*.test|10.0.0.0/8", "a.test", "", "10.0.0.1", 1, "not in the sandbox's" },
		{ "*|10.0.0.0/8", "*", "a.test", "10.0.0.1", 1, "which * does not include" },
		{ "*|10.0.0.0/8", "*", "", "10.0.0.1", 1, "not in the sandbox's" },
		{ "*|10.0.0.0/8", "*|10.0.0.1", "a.test", "10.0.0.1", 1, "yes" },
		{ "*|10.0.0.0/8", "a.test", "a.test", "10.0.0.1", 1, "yes" },
		{ "10.0.0.0/8", "a.test", "a.test", "10.0.0.1", 1, "not in the node's" },
		/* A wider range does not name the closed ones in it. */
		{ "0.0.0.0/1", "0.0.0.0/1", "", "10.0.0.1", 1, "closed unless" },
		{ "100.64.0.0/10", "100.64.0.0/10", "", "100.100.100.200", 80, "metadata" },
		{ "fc00::/7", "fc00::/7", "", "fd00:ec2::254", 80, "metadata" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const char *said = verdict(cases[i].ceiling, cases[i].allow,
					   target(cases[i].name, cases[i].address, cases[i].port),
					   NULL, NULL);

		if (!strstr(said, cases[i].verdict))
			fail_msg("case %zu: %s", i, said);
	}
}

static void each_closed_address_opens_only_by_name(void **state)
{
	static const char *const closed[] = {
		"169.254.169.254",
		"::ffff:169.254.169.254",
		"64:ff9b::169.254.169.254",
		"::169.254.169.254",
		"2002:a9fe:a9fe::1",
		"2001::1",
		"64:ff9b:1::1",
		"fd00:ec2::254",
		"fd20:ce::254",
		"168.63.129.16",
		"100.100.100.200",
		"192.0.0.192",
		"127.0.0.1",
		"127.255.255.255",
		"::1",
		"0.0.0.0",
		"::",
		"10.255.0.1",
		"172.16.0.0",
		"172.31.255.255",
		"192.168.0.1",
		"100.64.0.1",
		"198.19.0.1",
		"224.0.0.1",
		"255.255.255.255",
		"fe80::1",
		"fec0::2",
		"fc00::1",
		"ff02::1",
	};
	static const char *const open[] = { "172.15.255.255", "172.32.0.0",  "100.128.0.0",
					    "169.255.0.0",    "11.0.0.0",    "223.255.255.255",
					    "198.20.0.0",     "2001:db8::1", "2003::1" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(closed); i++) {
		assert_contains(verdict("*", "*", target("", closed[i], 80), NULL, NULL), "closed");
		assert_contains(verdict("a.test", "a.test", target("a.test", closed[i], 80), NULL,
					NULL),
				"closed");
		assert_string_equal(verdict(closed[i], closed[i], target("", closed[i], 80), NULL,
					    NULL),
				    "yes");
	}
	for (size_t i = 0; i < ARRAY_LEN(open); i++)
		assert_string_equal(verdict("*", "*", target("", open[i], 80), NULL, NULL), "yes");
}

static void the_nodes_own_address_must_be_named_alone(void **state)
{
	struct target t = target("", PUBLIC, 8443);

	(void)state;
	t.own = true;
	assert_contains(verdict("*|198.51.100.0/24", "*|" PUBLIC, t, NULL, NULL), "node's own");
	assert_string_equal(verdict(PUBLIC, PUBLIC, t, NULL, NULL), "yes");
}

static void requests_are_judged_by_both_lists(void **state)
{
	const struct target t = target("a.test", PUBLIC, 443);
	struct egress_policy policy = { .ceiling = list("*"), .allow = list("a.test|GET b.test") };

	(void)state;
	assert_false(judge_needs_requests(&policy, &t));
	policy.allow = list("a.test/");
	assert_true(judge_needs_requests(&policy, &t) && !judge_needs_methods(&policy, &t));
	policy.ceiling = list("GET *");
	assert_true(judge_needs_methods(&policy, &t));
	assert_string_equal(verdict("GET *", "a.test/x", t, "GET", "/x/y"), "yes");
	assert_contains(verdict("GET *", "a.test/x", t, "PUT", "/x/y"), "egress.allow has");
	assert_contains(verdict("GET *", "a.test/x", t, "PROPFIND", "/x"), "egress.allow has");
	assert_contains(verdict("GET *", "a.test/x", t, "GET", "/y"), "allow list has");
	assert_contains(verdict("*", "a.test/x", t, "GET", "/x/../y"), "could find . or ..");
	assert_contains(verdict("*", "GET a.test/x|PUT a.test/y", t, "PUT", "/x"),
			"not this method");
}

static void range_that_opens_a_names_address_does_not_widen_the_name(void **state)
{
	static const char *const ceilings[] = { "GET a.test|10.0.0.1", "GET *|10.0.0.1",
						"a.test|GET 10.0.0.1" };
	const struct target t = target("a.test", "10.0.0.1", 443);

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(ceilings); i++) {
		struct egress_policy policy = { .ceiling = list(ceilings[i]),
						.allow = list("a.test") };

		assert_true(judge_needs_methods(&policy, &t));
		assert_string_equal(verdict(ceilings[i], "a.test", t, "GET", "/"), "yes");
		assert_contains(verdict(ceilings[i], "a.test", t, "PUT", "/"), "egress.allow has");
	}
}

static void deny_takes_from_the_default_grant_alone(void **state)
{
	struct egress_policy policy = { list("*"), list("a.test"), list("*"),
					.deny = list(PUBLIC) };
	struct target denied = target("b.test", PUBLIC, 1), allowed = target("a.test", PUBLIC, 1),
		      other = target("b.test", "198.51.100.2", 1);
	struct error why;

	(void)state;
	assert_false(judge_target(&policy, &denied, NULL, NULL, &why));
	assert_true(judge_target(&policy, &allowed, NULL, NULL, &why));
	assert_true(judge_target(&policy, &other, NULL, NULL, &why));
	denied = target("", "64:ff9b::" PUBLIC, 1);
	other = target("", "64:ff9b::198.51.100.2", 1);
	assert_false(judge_target(&policy, &denied, NULL, NULL, &why));
	assert_true(judge_target(&policy, &other, NULL, NULL, &why));
}

static void a_wish_may_state_only_what_the_ceiling_has(void **state)
{
	static const struct {
		const char *ceiling, *wish;
		bool admitted;
	} cases[] = {
		{ "GET a.test:443/x", "a.test", true },
		{ "a.test:443", "a.test:80", false },
		{ "a.test:1-100", "a.test:50-101", false },
		{ "GET a.test|PUT a.test", "GET,PUT a.test", true },
		{ "GET a.test", "GET,PUT a.test", false },
		{ "a.test/x", "a.test/x/y", true },
		{ "a.test/x", "a.test/xy", false },
		{ "*.a.test", "*.a.test|*.b.a.test|c.a.test", true },
		{ "*.a.test", "a.test", false },
		{ "b.a.test", "*.a.test", false },
		{ "*.test", "*", false },
		{ "*", "preset:registries|*.com|192.0.2.0/24|2000::/3", true },
		{ "preset:pypi", "preset:registries", false },
		{ "*", "169.254.169.254", false },
		{ "10.0.0.0/8", "10.1.0.0/16", true },
		{ "10.1.0.0/16", "10.0.0.0/8", false },
	};
	struct error why;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (ceiling_admits(list(cases[i].ceiling), list(cases[i].wish), &why) !=
		    cases[i].admitted)
			fail_msg("case %zu", i);
	assert_contains(why.text,
			"10.0.0.0/8 is a private address, and more than this node allows");
	assert_contains(why.text, "egress.allow");
}

#define ANY(...)                                                                                 \
	((const char *[]){ __VA_ARGS__ })[random_below(sizeof((const char *[]){ __VA_ARGS__ }) / \
						       sizeof(char *))]

static const char *random_rules(char text[256])
{
	text[0] = '\0';
	for (int count = 1 + random_below(3); count > 0; count--)
		sprintf(text + strlen(text), "%s%s%s%s|", ANY("", "", "GET ", "PUT "),
			ANY("*", "a.test", "*.test", "10.0.0.0/8", "0.0.0.0/1", PUBLIC),
			ANY("", "", ":80", ":443"), ANY("", "", "/x", "/y"));
	return text;
}

static void nothing_passes_that_either_list_alone_would_refuse(void **state)
{
	char ceiling[256], allow[256];
	int passed = 0;

	(void)state;
	for (int round = 0; round < 10000; round++) {
		struct target t = target(ANY("", "a.test", "b.test"), ANY(PUBLIC, "10.0.0.1"), 80);
		const char *method = ANY("GET", "PUT"), *path = ANY("/x", "/y/z");

		if (strcmp(verdict(random_rules(ceiling), random_rules(allow), t, method, path),
			   "yes") != 0)
			continue;
		passed++;
		assert_string_equal(verdict(ceiling, ceiling, t, method, path), "yes");
		assert_string_equal(verdict("*|*.test|10.0.0.0/8", allow, t, method, path), "yes");
		assert_string_equal(verdict(ceiling, allow, t, NULL, NULL), "yes");
		assert_true(t.address.bytes[0] != 10 || strstr(ceiling, "10.0.0.0/8"));
	}
	assert_in_range(passed, 100, 5000);
}

static void a_child_goes_only_where_each_grant_above_it_would(void **state)
{
	struct egress_policy policy = {
		.ceiling = list("*"),
		.allow = list("*.test"),
		.above_count = 2,
		.above = { { .allow = list("a.test|b.test:443|c.test") },
			   { .allow = list("GET a.test/docs"), .base = list("b.test") } },
	};
	const struct target a = target("a.test", PUBLIC, 443), b = target("b.test", PUBLIC, 443),
			    b_80 = target("b.test", PUBLIC, 80), c = target("c.test", "", 0);
	struct error why;

	(void)state;
	assert_true(judge_target(&policy, &a, "GET", "/docs/x", &why));
	assert_true(judge_needs_methods(&policy, &a));
	assert_false(judge_target(&policy, &a, "POST", "/docs/x", &why));
	assert_contains(why.text, "an ancestor's allow list has the host, but not this method");
	assert_false(judge_target(&policy, &c, NULL, NULL, &why));
	assert_false(judge_target(&policy, &b_80, NULL, NULL, &why));
	assert_contains(why.text, "its parent's allow list has the host, but not port 80");
	assert_true(judge_target(&policy, &b, NULL, NULL, &why));
	assert_false(judge_needs_requests(&policy, &b));
	policy.above[1].deny = list("198.51.100.0/24");
	assert_false(judge_target(&policy, &b, NULL, NULL, &why));
	policy.above_count = 0;
	assert_true(judge_target(&policy, &b_80, NULL, NULL, &why));
	assert_true(judge_target(&policy, &a, "POST", "/docs/x", &why));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_target_needs_both_the_grant_and_the_ceiling),
		cmocka_unit_test(each_closed_address_opens_only_by_name),
		cmocka_unit_test(the_nodes_own_address_must_be_named_alone),
		cmocka_unit_test(requests_are_judged_by_both_lists),
		cmocka_unit_test(range_that_opens_a_names_address_does_not_widen_the_name),
		cmocka_unit_test(deny_takes_from_the_default_grant_alone),
		cmocka_unit_test(a_child_goes_only_where_each_grant_above_it_would),
		cmocka_unit_test(a_wish_may_state_only_what_the_ceiling_has),
		cmocka_unit_test(nothing_passes_that_either_list_alone_would_refuse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
