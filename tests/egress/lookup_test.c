#include <stdio.h>

#include "supervisor/egress/ask.h"
#include "supervisor/egress/lookup.h"
#include "tests/egress/rig.h"

#define CEILING "*.test 127.0.0.1"

static void expect_answer(const char *name, uint16_t type, enum relay_msg_type wanted)
{
	int guest = rig_look_up(name, type);

	rig_expect(guest, wanted);
	rig_close(guest);
}

static void name_that_is_not_allowed_is_never_sent(void **state)
{
	(void)state;
	rig_address("yes.test", "127.0.0.1");
	rig_address("no.test", "127.0.0.1");
	rig_order(CEILING, "yes.test");
	rig_expect_why(rig_look_up("no.test", ns_t_a), RELAY_DENIED, "not in the sandbox's");
	expect_answer("no.test", ns_t_txt, RELAY_DENIED);
	expect_answer("data.yes.test", ns_t_a, RELAY_DENIED);
	rig_expect(rig_open("no.test", 80), RELAY_DENIED);
	rig_expect_why(rig_look_up("\033[2J.yes.test", ns_t_a), RELAY_DENIED, "only letters");
	assert_null(strchr(rig.heard.why, '\033'));
	assert_int_equal(rig.queries, 0);
	expect_answer("YES.test.", ns_t_a, RELAY_FOUND);
	assert_int_equal(rig.heard.data.len, 0);
	assert_int_equal(rig.queries, 2);
}

static void answers_are_shared_and_kept_for_their_life(void **state)
{
	(void)state;
	rig_address("a.test", "127.0.0.1");
	rig_order(CEILING, "a.test");

	int first = rig_look_up("a.test", ns_t_a);

	expect_answer("a.test", ns_t_aaaa, RELAY_FOUND);
	rig_expect(first, RELAY_FOUND);
	rig_expect(first, -1);
	expect_answer("a.test", ns_t_a, RELAY_FOUND);
	assert_int_equal(rig.queries, 2);
	rig_order(CEILING, "b.test");
	expect_answer("a.test", ns_t_a, RELAY_DENIED);
	rig_order("*.test", "a.test");
	rig_expect_why(rig_look_up("a.test", ns_t_a), RELAY_DENIED, "a loopback address");
	rig_order(CEILING, "a.test");
	rig.record_count = 0;
	rig_skip(rig.ttl_s * 1000ULL);
	expect_answer("a.test", ns_t_a, RELAY_NO_NAME);
}

static void name_that_moves_to_a_closed_address_is_not_followed(void **state)
{
	uint16_t port = 0;
	int closed = rig_listen("127.0.0.2", &port), server;

	(void)state;
	rig.ttl_s = 0;
	rig_address("a.test", "127.0.0.1");
	rig_order(CEILING, "a.test");
	expect_answer("a.test", ns_t_a, RELAY_FOUND);
	rig.record_count = 0;
	rig_address("a.test", "127.0.0.2");
	rig_address("a.test", "::ffff:127.0.0.2");
	rig_expect_why(rig_open("a.test", port), RELAY_DENIED, "a loopback address");
	assert_false(rig_is_readable(closed));
	rig_order(CEILING " 127.0.0.2", "a.test");
	rig_connect("a.test", port, closed, &server);
}

static void long_reply_comes_over_tcp_without_its_glue(void **state)
{
	static const uint8_t text[DNS_REPLY_MAX];

	(void)state;
	rig.records[rig.record_count++] = (struct rig_record){ "a.test", ns_t_txt,
							       .data = span_of(text, 5000) };
	rig_order(CEILING, "a.test");
	expect_answer("a.test", ns_t_txt, RELAY_FOUND);
	assert_int_equal(rig.tcp_queries, 1);
	assert_true(rig.heard.data.len > 5000);
	assert_null(memmem(rig.heard.data.data, rig.heard.data.len, "glue", 4));
	/* The rest of the reply is the question, the record's head and the glue. */
	rig.records[0].data.len = DNS_REPLY_MAX - (24 + 18 + 25);
	expect_answer("a.test", ns_t_txt, RELAY_FOUND);
	rig.records[0].data.len++;
	rig_expect_why(rig_look_up("a.test", ns_t_txt), RELAY_FAILED, "longer than 16 KiB");
}

static void other_types_get_an_empty_answer_unasked(void **state)
{
	(void)state;
	rig_order(CEILING, "a.test");
	expect_answer("a.test", ns_t_any, RELAY_FOUND);
	assert_int_equal(rig.heard.data.len, dns_query("a.test", ns_t_any, 0).len);
	assert_int_equal(rig.queries, 0);
}

static void forged_reply_is_passed_over(void **state)
{
	(void)state;
	rig.forges = true;
	rig_address("a.test", "127.0.0.1");
	rig_order(CEILING, "a.test");
	expect_answer("a.test", ns_t_a, RELAY_FOUND);
}

static void silent_resolver_gives_way_to_the_next_for_a_while(void **state)
{
	(void)state;
	rig_address("a.test", "127.0.0.1");
	rig.order.resolvers[1] = rig.order.resolvers[0];
	rig.order.resolvers[0] = rig_ip("127.0.0.2");
	rig.order.resolver_count = 2;
	rig_order(CEILING, "*.test");

	int guest = rig_look_up("a.test", ns_t_a);

	rig_until(rig_is_readable(rig.silent));
	rig_skip(ASK_FIRST_WAIT_MS);
	rig_expect(guest, RELAY_FOUND);
	while (rig_is_readable(rig.silent))
		assert_true(read(rig.silent, rig.frame, sizeof(rig.frame)) > 0);
	expect_answer("b.test", ns_t_a, RELAY_NO_NAME);
	assert_false(rig_is_readable(rig.silent));
	rig_skip(ASK_DETOUR_MS);
	rig_look_up("c.test", ns_t_a);
	rig_settle();
	assert_true(rig_is_readable(rig.silent));
}

static void unanswered_question_for_ipv6_does_not_fail_the_name(void **state)
{
	(void)state;
	rig.ignored_type = ns_t_aaaa;
	rig_address("a.test", "127.0.0.1");
	rig_order(CEILING, "a.test");
	expect_answer("a.test", ns_t_a, RELAY_FOUND);
}

static void resolvers_failures_are_named(void **state)
{
	(void)state;
	rig.fails = true;
	rig_order(CEILING, "a.test");
	rig_expect_why(rig_look_up("a.test", ns_t_a), RELAY_FAILED, "reports a failure");
	rig.order.resolvers[0] = rig_ip("127.0.0.2");
	rig_order(CEILING, "a.test");
	rig_stop_clock();

	int guest = rig_open("a.test", 80);

	rig_expect_wait(guest, ASK_FIRST_WAIT_MS);
	rig_expect_wait(guest, ASK_SECOND_WAIT_MS);
	rig_expect_why(guest, RELAY_FAILED, "timed out");
	rig.order.resolver_count = 0;
	rig_order(CEILING, "a.test");
	rig_expect_why(rig_look_up("a.test", ns_t_a), RELAY_FAILED, "network.resolvers");
}

static void name_is_not_asked_again_once_it_is_forbidden(void **state)
{
	(void)state;
	rig.ignored_type = ns_t_mx;
	rig_order(CEILING, "a.test");

	int guest = rig_look_up("a.test", ns_t_mx);

	rig_until(rig.queries > 0);
	rig_order(CEILING, "b.test");
	rig_expect(guest, RELAY_DENIED);
	rig.queries = 0;
	rig_skip(ASK_FIRST_WAIT_MS);
	assert_int_equal(rig.queries, 0);
}

static void more_names_than_are_searched_or_kept_are_all_served(void **state)
{
	int guests[2 * LOOKUP_CACHE_NAMES];
	static char names[ARRAY_LEN(guests)][8];

	(void)state;
	rig_order(CEILING, "*.test");
	for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
		memcpy(names[i], (char[]){ 'a' + i / 16, 'a' + i % 16, '.', 't', 'e', 's', 't' },
		       7);
		rig_address(names[i], "127.0.0.1");
		guests[i] = rig_look_up(names[i], ns_t_a);
	}
	for (size_t i = 0; i < ARRAY_LEN(guests); i++)
		rig_expect(guests[i], RELAY_FOUND);
}

static void search_past_the_limit_waits_for_another_to_end(void **state)
{
	char name[16];
	int first = -1;

	(void)state;
	rig_stop_clock();
	rig.ignored_type = ns_t_mx;
	rig_order(CEILING, "*.test");
	for (size_t i = 0; i <= LOOKUP_SEARCHES_MAX; i++) {
		snprintf(name, sizeof(name), "n%zu.test", i);

		int guest = rig_look_up(name, ns_t_mx);

		first = i == 0 ? guest : first;
		rig_until(rig.queries >= MIN(i + 1, LOOKUP_SEARCHES_MAX));
	}
	rig_settle();
	assert_int_equal(rig.queries, LOOKUP_SEARCHES_MAX);
	rig_close(first);
	rig_until(rig.queries == LOOKUP_SEARCHES_MAX + 1);
}

static bool is_kept(const char *name)
{
	size_t queries = rig.queries;

	expect_answer(name, ns_t_a, RELAY_FOUND);
	return rig.queries == queries;
}

static void so_many_names_are_kept_for_so_long(void **state)
{
	static char names[LOOKUP_CACHE_NAMES + 1][16];

	(void)state;
	rig_stop_clock();
	rig.ttl_s = 10 * LOOKUP_TTL_MAX_S;
	rig_order(CEILING, "*.test");
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		snprintf(names[i], sizeof(names[i]), "n%zu.test", i);
		rig_address(names[i], "127.0.0.1");
		assert_true(i == 0 || is_kept(names[0]));
		loop_skip(1);
		assert_false(is_kept(names[i]));
	}
	assert_true(is_kept(names[1]));
	assert_false(is_kept(names[0]));
	loop_skip(LOOKUP_TTL_MAX_S * 1000ULL - 1);
	assert_true(is_kept(names[0]));
	loop_skip(1);
	assert_false(is_kept(names[0]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(name_that_is_not_allowed_is_never_sent),
		RIG_TEST(answers_are_shared_and_kept_for_their_life),
		RIG_TEST(name_that_moves_to_a_closed_address_is_not_followed),
		RIG_TEST(long_reply_comes_over_tcp_without_its_glue),
		RIG_TEST(other_types_get_an_empty_answer_unasked),
		RIG_TEST(forged_reply_is_passed_over),
		RIG_TEST(silent_resolver_gives_way_to_the_next_for_a_while),
		RIG_TEST(unanswered_question_for_ipv6_does_not_fail_the_name),
		RIG_TEST(resolvers_failures_are_named),
		RIG_TEST(name_is_not_asked_again_once_it_is_forbidden),
		RIG_TEST(more_names_than_are_searched_or_kept_are_all_served),
		RIG_TEST(search_past_the_limit_waits_for_another_to_end),
		RIG_TEST(so_many_names_are_kept_for_so_long),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
