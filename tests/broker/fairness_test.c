/* Quotas, rates, and tenants' turns in the queue. */
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/save/revival.h"
#include "tests/broker/charter.h"

static void as_tenant(const char *tenant)
{
	strcpy(caller.tenant, tenant);
}

static void expect_over(uint64_t id, const char *what, const char *rule)
{
	expect_ruled(id, REFUSED_OVER_SHARE, what, rule);
	assert_true(answer.refusal.retry_after_s > 0);
}

static void nodes_quota_holds_for_each_tenant_and_outlasts_the_broker(void **state)
{
	(void)state;
	apply("", "quota: {sandboxes: 2}");

	const struct sandbox_record first = create();

	create();
	broker_restarts();
	expect_over(ask_create(), "quota of sandboxes", "quota.sandboxes");
	expect_over(ask_run(), "quota of sandboxes", "quota.sandboxes");
	as_tenant("other");
	create();
	as_tenant("acme");
	pause_it(first.id);

	const struct sandbox_record third = create();

	expect_over(played(use(first.id, USE_CONNECT)), "quota of sandboxes", "quota.sandboxes");
	checkpoint(third.id, "then");
	expect_sandbox(played(ask_about(third.id, STORAGE_ROLLBACK, "then")));
	strcpy(order.template, "then");
	expect_over(played(ask_create()), "quota of sandboxes", "quota.sandboxes");
	expect_sandbox(use(third.id, USE_KILL));
	resume(first.id);
	assert_true(list_empty(&broker.expected));
}

static void keys_quota_counts_what_is_under_it_and_no_more(void **state)
{
	const struct key elder = mint('a', "quota: {memory: 128M}");

	(void)state;
	create();
	show_key(&elder);

	const struct key younger = mint('b', "quota: {memory: 1G}");

	create();
	show_key(&younger);
	create();
	expect_over(ask_create(), "no room for 64 MiB, with 128 MiB in use", elder.id);
	show_key(NULL);
	create();
}

static void request_waits_for_its_tenants_runs_and_takes_no_slot_meanwhile(void **state)
{
	(void)state;
	apply("acme", "quota: {sandboxes: 1}");

	uint64_t run = begin_run();

	offer_one();

	uint64_t second = ask_run(), third = ask_run();

	expect_silence();
	assert_int_equal(core.queue.queue.count, 0);
	as_tenant("other");
	expect_run(ask_run());
	offer_one();
	expect_silence();
	finish_run(run);
	expect_run(second);
	expect_silence();
	wait_ms(TIMEOUT_MS);
	expect_over(third, "quota of sandboxes", "tenant acme");
	assert_true(list_empty(&broker.expected));
}

static void those_that_wait_for_the_pool_count_until_they_are_cancelled(void **state)
{
	(void)state;
	apply("acme", "quota: {sandboxes: 1}");

	uint64_t first = ask_run(), second = ask_run();

	assert_int_equal(core.queue.queue.count, 1);
	hang_up(first);
	assert_int_equal(core.queue.queue.count, 1);
	offer_one();
	expect_run(second);
}

static void resume_waits_for_a_run_too(void **state)
{
	const struct sandbox_record made = create_paused();

	(void)state;
	apply("acme", "quota: {sandboxes: 1}");

	uint64_t run = begin_run(), id = played(use(made.id, USE_CONNECT));

	expect_silence();
	finish_run(run);
	expect_sandbox(played(id));
}

static void volume_can_be_reached_with_a_full_quota_but_not_without_bound(void **state)
{
	const struct storage_request read = { STORAGE_READ, .name = "data" };

	(void)state;
	expect_stored(played(ask_volume()));
	apply("acme", "quota: {sandboxes: 1}");
	create();
	core.node.templates[TINY].state = TEMPLATE_UNUSED;
	send_status(0);
	offer_one();
	offer_one();

	uint64_t helper = expect_run(played(ask_storage("", read)));
	uint64_t second = played(ask_storage("", read));

	expect_silence();
	finish_run(helper);
	expect_run(second);
}

static void only_so_many_may_wait(void **state)
{
	(void)state;
	apply("acme", "quota: {queued: 2}");

	uint64_t first = ask_run();

	ask_run();
	expect_over(ask_run(), "would have to wait", "quota.queued");
	offer_one();
	expect_run(first);
	ask_run();
	expect_silence();
}

static void creates_have_a_burst_and_then_a_rate(void **state)
{
	(void)state;
	apply("acme", "quota: {creates_per_minute: 3}");
	for (int i = 0; i < 3; i++)
		finish_run(begin_run());
	expect_over(ask_run(), "too many new sandboxes", "quota.creates_per_minute");
	wait_ms(19999);
	expect_over(ask_create(), "too many new sandboxes", "quota.creates_per_minute");
	wait_ms(1);
	create();
	expect_over(ask_run(), "too many new sandboxes", "quota.creates_per_minute");
}

static void refused_key_does_not_draw_on_its_tenants_rate(void **state)
{
	const struct key key = mint('a', "quota: {creates_per_minute: 1}");

	(void)state;
	apply("acme", "quota: {creates_per_minute: 2}");
	show_key(&key);
	finish_run(begin_run());
	for (int i = 0; i < 3; i++)
		expect_over(ask_run(), "too many", key.id);
	show_key(NULL);
	finish_run(begin_run());
}

static void requests_have_a_rate_which_spares_kills_and_strangers_cannot_use(void **state)
{
	const struct sandbox_use visit = { USE_EXEC, .pass.caller = CALLER_ANONYMOUS };
	const struct sandbox_record made = create();

	(void)state;
	apply("acme", "quota: {requests_per_second: 2}");
	for (int i = 0; i < 5; i++)
		expect_no(ask_use_of(made.id, visit), REFUSED_BAD_TOKEN, "token");
	expect_sandbox(use(made.id, USE_INFO));
	expect_with(BROKER_PAGE, ask_with(&(struct broker_msg){ .type = BROKER_ASK_LIST }), 0);
	expect_over(use(made.id, USE_INFO), "too many requests", "quota.requests_per_second");
	expect_over(ask_run(), "too many requests", "quota.requests_per_second");
	assert_recorded("throttle", "refused");
	wait_ms(500);
	expect_sandbox(use(made.id, USE_INFO));
	expect_sandbox(use(made.id, USE_KILL));
}

static void serve(uint64_t id)
{
	offer_one();
	finish_run(expect_run(id));
}

static void tenants_take_turns_in_the_queue(void **state)
{
	uint64_t flood[6];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(flood); i++)
		flood[i] = ask_run();
	serve(flood[0]);
	as_tenant("other");

	uint64_t first = ask_run(), second = ask_run();

	serve(flood[1]);
	serve(first);
	serve(flood[2]);
	serve(second);
	/* One that always has just one waiting does not starve the flood either. */
	for (size_t i = 3; i < ARRAY_LEN(flood); i++) {
		uint64_t next = ask_run();

		serve(flood[i]);
		serve(next);
	}
}

static void full_queue_makes_way_for_another_tenant(void **state)
{
	uint64_t first = ask_run(), last = 0;

	(void)state;
	for (int i = 1; i < QUEUE_MAX; i++)
		last = ask_run();
	expect_no(ask_run(), REFUSED_POOL_FULL, "its queue");
	as_tenant("other");

	uint64_t newcomer = ask_run();

	expect_no(last, REFUSED_POOL_FULL, "its queue");
	serve(first);
	serve(newcomer);
}

static void added_level_does_not_raise_a_sandboxs_rate(void **state)
{
	(void)state;
	compile_into(&own_policy, "quota: {requests_per_second: 2}");

	const struct sandbox_record made = create();

	expect_sandbox(ask_narrow(made.id, "quota: {requests_per_second: 1000}"));
	wait_ms(1000);
	expect_sandbox(use(made.id, USE_INFO));
	expect_sandbox(use(made.id, USE_INFO));
	expect_over(use(made.id, USE_INFO), "too many requests", made.id);
}

static void flood_of_resumes_leaves_another_tenant_a_turn(void **state)
{
	struct sandbox_record flood[REVIVAL_TURN_MIN + 2];
	uint64_t ids[ARRAY_LEN(flood)];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(flood); i++)
		flood[i] = create_paused();
	as_tenant("other");

	const struct sandbox_record late = create_paused();

	as_tenant("acme");
	for (size_t i = 0; i < ARRAY_LEN(flood); i++) {
		ids[i] = use(flood[i].id, USE_CONNECT);
		depot_does_all();
	}
	as_tenant("other");

	uint64_t id = use(late.id, USE_CONNECT);

	depot_does_all();
	assert_int_equal(core.revival_count, REVIVAL_TURN_MIN + 1);
	play_out();
	for (size_t i = 0; i < ARRAY_LEN(flood); i++) {
		if (i == REVIVAL_TURN_MIN)
			expect_sandbox(id);
		expect_sandbox(ids[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		charter_test(nodes_quota_holds_for_each_tenant_and_outlasts_the_broker),
		charter_test(keys_quota_counts_what_is_under_it_and_no_more),
		charter_test(request_waits_for_its_tenants_runs_and_takes_no_slot_meanwhile),
		charter_test(those_that_wait_for_the_pool_count_until_they_are_cancelled),
		charter_test(resume_waits_for_a_run_too),
		charter_test(volume_can_be_reached_with_a_full_quota_but_not_without_bound),
		charter_test(only_so_many_may_wait),
		charter_test(creates_have_a_burst_and_then_a_rate),
		charter_test(refused_key_does_not_draw_on_its_tenants_rate),
		charter_test(requests_have_a_rate_which_spares_kills_and_strangers_cannot_use),
		charter_test(tenants_take_turns_in_the_queue),
		charter_test(full_queue_makes_way_for_another_tenant),
		charter_test(added_level_does_not_raise_a_sandboxs_rate),
		charter_test(flood_of_resumes_leaves_another_tenant_a_turn),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
