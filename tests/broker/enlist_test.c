/* Users' templates on their way to core: bakes, warm slots, and what builds ask for. */
#include "lib/egress/link_msg.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/sandbox/errand.h"
#include "tests/broker/stage.h"

#define enlist_test(name) cmocka_unit_test_setup_teardown(name, start_planned, stop_planned)
#define STRINGS(text) span_of(text, sizeof(text))
#define FIRST TEMPLATES_MAX
#define BUILDER_COST (533 * MIB)

static struct buf setup; /* a TRUST, and then the base's own */
static size_t trust_len;
static struct refusal obstacle;

static struct outcome {
	int count;
	char problem[sizeof(obstacle.message)];
	struct channel_fds fds;
} outcome;

static void send_sealed(enum core_msg_type type, wire_fn *fields, const void *message)
{
	cleanup_buf struct buf bytes = BUF_INIT(PLAN_MAX);

	assert_int_equal(wire_encode(fields, message, &bytes), 0);

	cleanup_fds struct channel_fds fds = { { sealed_new(buf_span(&bytes)) }, 1 };

	core_says(&(struct core_msg){ .type = type }, &fds);
}

static void send_plan(void)
{
	static struct plan plan = { .template_count = 1, .selftest.problem = "none" };

	plan.templates[0] = (struct template_plan){
		"base", "stock", "root", .spec = { 1, 64 * MIB, GIB, buf_span(&setup), {}, {} }
	};
	send_sealed(CORE_PLAN, plan_fields, &plan);
}

static int start_planned(void **state)
{
	const struct agent_msg trust = { AGENT_TRUST, .data = span_text("the CA") };

	setup = BUF_INIT(SETUP_MAX);
	outcome = (struct outcome){ .count = 0 };
	if (start(state) < 0 || agent_put(&setup, &trust) < 0)
		return -1;
	trust_len = setup.len;
	core.node.pool_bytes = GIB;
	core.node.machine.cpus = 2;
	caller.not_after_s = UINT32_MAX;
	send_status(0);
	agent_put(&setup, &(struct agent_msg){ .type = AGENT_SETUP });
	send_plan();
	return 0;
}

static int stop_planned(void **state)
{
	channel_fds_done(&outcome.fds);
	buf_done(&setup);
	return stop(state);
}

static struct recruit recruit_of(int number)
{
	struct recruit r = { "app", "acme", .root_id = "root",
			     .spec = { 1, 64 * MIB, GIB, span_text("own"), {}, {} } };

	sprintf(r.item, "item%d", number);
	return r;
}

static void on_baked(struct broker *b, void *owner, const char *problem)
{
	assert_true(b == &broker && owner == &outcome);
	outcome.count++;
	strcpy(outcome.problem, problem ?: "");
}

static struct enlist_wait *bake(int number)
{
	const struct recruit r = recruit_of(number);
	int before = outcome.count;
	struct enlist_wait *wait = enlist_bake(&broker, &r, on_baked, &outcome);

	assert_non_null(wait);
	assert_int_equal(outcome.count, before);
	tend();
	send_status(core.token);
	return wait;
}

static void keep_warm(int number, uint32_t warm)
{
	const struct recruit r = recruit_of(number);

	enlist_keep_warm(&broker, &r, warm);
	tend();
}

static void on_granted(struct broker *b, void *owner, struct channel_fds *fds,
		       const struct refusal *why)
{
	on_baked(b, owner, why ? why->message : NULL);
	if (fds) {
		outcome.fds = *fds;
		fds->count = 0;
	}
}

static struct errand *ask_builder(uint64_t memory_bytes)
{
	const struct template_size size = { 2, memory_bytes, GIB, 0 };
	struct errand *e = workshop_sandbox(&broker, &caller, &size, on_granted, &outcome,
					    &obstacle);

	tend();
	send_status(core.token);
	return e;
}

static void bake_gets_the_nodes_trust_and_equal_ones_share_it(void **state)
{
	(void)state;
	bake(1);
	bake(1);
	assert_int_equal(core.enlistments, 1);
	assert_string_equal(core.enlisted[0].item, "item1");
	assert_int_equal(core.enlisted[0].spec.setup.len, trust_len + 3);
	assert_memory_equal(core.setup, setup.data, trust_len);
	assert_memory_equal(core.setup + trust_len, "own", 3);
	assert_int_equal(enlist_configured(&broker, "base")->spec.setup.len, setup.len - trust_len);
	link_gateway();
	conclude(FIRST, "");
	assert_int_equal(outcome.count, 2);
	assert_string_equal(outcome.problem, "");
	assert_int_equal(core.queue.queue.count, 0);

	bake(1);
	assert_true(outcome.count == 3 && core.enlistments == 1);
	pass_time(POST_READY_MS - 1);
	assert_int_not_equal(core.enlisted[0].token, 0);
	pass_time(1);
	assert_int_equal(core.enlisted[0].token, 0);
	assert_int_equal(tend(), -1);
}

static void failure_goes_to_its_build_as_plain_text_and_the_next_tries_again(void **state)
{
	(void)state;
	bake(1);
	conclude(FIRST, "no\x1b[2J");
	assert_string_equal(outcome.problem, "the template app failed: no\\x1b[2J");
	assert_int_equal(core.enlistments, 1);
	bake(1);
	assert_true(core.enlistments == 2 && outcome.count == 1);
}

static void cancelled_bake_ends_unless_another_wants_it(void **state)
{
	struct enlist_wait *first = bake(1), *second = bake(1);

	(void)state;
	enlist_cancel(&broker, first);
	tend();
	assert_int_not_equal(core.enlisted[0].token, 0);
	enlist_cancel(&broker, second);
	tend();
	assert_true(core.enlisted[0].token == 0 && outcome.count == 0);
}

static void what_core_said_of_a_dismissed_template_is_not_taken_for_the_next(void **state)
{
	(void)state;
	bake(1);

	const struct enlistment old = core.enlisted[0];

	enlist_dismiss(&broker, "item1");
	tend();
	assert_contains(outcome.problem, "was replaced or removed");
	assert_int_equal(core.trims, 1);
	bake(2);

	const struct enlistment new = core.enlisted[0];

	core.enlisted[0] = old;
	conclude(FIRST, "");
	offer(1, FIRST, false);
	assert_true(outcome.count == 1 && lease_is_closed(1));
	core.enlisted[0] = new;
	conclude(FIRST, "");
	offer(2, FIRST, false);
	assert_true(outcome.count == 2 && !lease_is_closed(2));
	enlist_dismiss(&broker, "item2");
	assert_true(lease_is_closed(2));
}

static void warm_one_stays_and_a_tight_disk_sends_the_others_away(void **state)
{
	(void)state;
	keep_warm(1, 0);
	assert_int_equal(core.enlistments, 0);
	keep_warm(1, 2);
	bake(2);
	conclude(FIRST, "");
	conclude(FIRST + 1, "");
	core.node.state = (struct state_status){ .bytes = 8 * GIB, .free_bytes = 512 * MIB };
	send_status(0);
	assert_int_equal(core.enlisted[1].token, 0);
	pass_time(POST_BAKING_MS);
	assert_true(core.enlisted[0].token && core.enlisted[0].warm == 2);
	keep_warm(1, 0);
	assert_int_equal(core.enlisted[0].token, 0);
}

static void full_table_gives_up_the_unwanted_and_then_names_its_limit(void **state)
{
	(void)state;
	for (int i = 0; i < ENLISTED_MAX; i++)
		keep_warm(i, 1);
	bake(ENLISTED_MAX);
	assert_contains(outcome.problem, "512 different templates");
	keep_warm(5, 0);
	bake(ENLISTED_MAX);
	assert_string_equal(core.enlisted[5].item, "item512");
}

static void does_not_fit(const struct recruit *r, uint32_t warm, const char *cause)
{
	assert_false(enlist_fits(&broker, r, warm, NULL, &obstacle));
	assert_contains(obstacle.message, cause);
}

static void size_and_warm_count_must_fit_beside_the_others(void **state)
{
	const struct recruit old = recruit_of(1);
	struct recruit r = recruit_of(2);

	(void)state;
	core.node.templates[BASE].warm_target = 2;
	send_status(0);
	keep_warm(1, 6);
	assert_true(enlist_fits(&broker, &r, 4, NULL, &obstacle));
	does_not_fit(&r, 5, "lower it to 4");
	assert_true(enlist_fits(&broker, &r, 10, &old, &obstacle));
	r.spec.cpus = 3;
	does_not_fit(&r, 0, "1 to 2 CPUs, not 3");
	r.spec.cpus = 2;
	r.spec.memory_bytes = GIB;
	does_not_fit(&r, 0, "whole pool has 1024");
	r.spec.memory_bytes = 65 * MIB;
	does_not_fit(&r, 0, "in steps of 2 MiB");
	r.spec.memory_bytes = 64 * MIB;
	r.spec.disk_bytes = 21 * GIB;
	assert_true(enlist_fits(&broker, &r, 0, NULL, &obstacle));
	broker.rules.quota_bytes = GIB;
	does_not_fit(&r, 0, "at most 20480 MiB");
}

static void read_order(uint64_t serial, struct egress_order *order, struct buf *bytes)
{
	cleanup_fds struct channel_fds ends = { .count = 2 };
	cleanup_fds struct channel_fds sealed = { .count = 0 };
	struct link_msg m;

	assert_int_equal(channel_pair(ends.fd), 0);
	core_says(&(struct core_msg){ CORE_EGRESS, .slot.serial = serial },
		  &(struct channel_fds){ { ends.fd[0], ends.fd[0], core.wishes[serial].fd[0] },
					 2 + core.wishes[serial].count });
	assert_int_equal(channel_receive(ends.fd[1], link_msg_fields, &m, &sealed), 0);
	bytes->len = 0;
	assert_int_equal(sealed_read(sealed.fd[0], bytes), 0);
	assert_int_equal(wire_decode(egress_order_fields, order, buf_span(bytes)), 0);
}

static void builder_alone_has_the_builds_network_and_has_no_other(void **state)
{
	const struct egress_ceiling ceiling = { STRINGS("a.test"), STRINGS("a.test"),
						.limits = { 1, 1, 0, 0 },
						.build = STRINGS("b.test") };
	cleanup_buf struct buf bytes = BUF_INIT(ORDER_BYTES_MAX);
	static struct egress_wish wish;
	static struct egress_order order;

	(void)state;
	send_sealed(CORE_CEILING, egress_ceiling_fields, &ceiling);
	ask_builder(64 * MIB);
	assert_string_equal(core.enlisted[0].source, "stock");
	assert_true(core.enlisted[0].spec.cpus == 2 &&
		    core.enlisted[0].spec.memory_bytes == BUILDER_MEMORY_MIN);
	assert_true(span_equal(core.enlisted[0].spec.setup, buf_span(&setup)));
	conclude(FIRST, "");
	offer(1, FIRST, false);
	assert_true(outcome.fds.count == OFFER_FDS && core.taken == 1);
	assert_string_equal(logbook_last("sandbox"), "slot1");
	assert_string_equal(logbook_last("tenant"), "acme");
	read_order(1, &order, &bytes);
	assert_true(span_equal(order.policy.ceiling, ceiling.build) &&
		    span_equal(order.policy.allow, ceiling.build) && order.policy.base.len == 0);

	offer(2, BASE, false);
	wish.allow = ceiling.build;
	bytes.len = 0;
	assert_int_equal(wire_encode(egress_wish_fields, &wish, &bytes), 0);
	gateway_says(&(struct broker_msg){ BROKER_ASK_RUN, 1, caller, .wish = buf_span(&bytes) });
	expect_refusal(1, REFUSED_FORBIDDEN, false, "egress.allow");
	ask(BROKER_ASK_RUN, 2, "base");
	expect_grant(2, 2, START_WARM);
	read_order(2, &order, &bytes);
	assert_true(span_equal(order.policy.ceiling, ceiling.allow) && order.policy.allow.len == 0);
}

static void builder_without_room_stands_aside_and_outwaits_clients(void **state)
{
	(void)state;
	core.node.enlisted_bytes = BUILDER_COST;
	send_status(0);
	ask_builder(0);
	assert_int_equal(core.queue.queue.count, 0);
	pass_time(ERRAND_PERIOD_MS - ERRAND_INSISTS_MS);
	assert_int_equal(core.queue.queue.count, 1);
	pass_time(ERRAND_INSISTS_MS);
	assert_true(core.queue.queue.count == 0 && outcome.count == 0);
	core.node.enlisted_bytes = 0;
	pass_time(1000);
	assert_int_equal(core.queue.queue.templates[0], FIRST);
	pass_time(ERRAND_MAX_MS);
	assert_contains(outcome.problem, "in 30 minutes");
	assert_int_equal(core.queue.queue.count, 0);
}

static void builder_is_refused_cancelled_or_denied_to_the_revoked(void **state)
{
	(void)state;
	assert_null(ask_builder(2 * GIB));
	assert_contains(obstacle.message, "no builder can run: a sandbox of 2048 MiB");
	workshop_cancel(&broker, ask_builder(0));
	tend();
	assert_true(core.queue.queue.count == 0 && outcome.count == 0);
	ask_builder(0);
	send_trust(caller.serial);
	offer(1, FIRST, false);
	assert_contains(outcome.problem, "revoked");
	assert_int_equal(core.taken + outcome.fds.count, 0);
}

static void build_gets_its_descriptors_and_a_layer_goes_read_only_through_the_door(void **state)
{
	cleanup_close int file = sealed_new(span_text("x"));
	cleanup_close int channel = workshop_start(&broker, file, file, &obstacle);
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;

	(void)state;
	tend();
	assert_int_equal(core.build.count, 3);
	assert_false(workshop_attach(channel, BAYS, file, &obstacle));
	assert_true(workshop_attach(channel, 2, file, &obstacle));
	assert_int_equal(channel_receive(core.build.fd[0], vmm_msg_fields, &m, &fds), 0);
	assert_true(m.type == VMM_ATTACH && m.attach.bay == 2 && !m.attach.writable);
}

static void rules_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

static void isolate(const char *tenant)
{
	static struct storage_rules rules = { .quota_bytes = NO_QUOTA, .isolated_count = 1 };

	strcpy(rules.isolated[0], tenant);
	send_sealed(CORE_STORAGE, rules_fields, &rules);
}

static void isolated_tenant_shares_no_post_and_takes_no_shared_slot(void **state)
{
	(void)state;
	isolate(caller.tenant);
	offer(1, 0, false);
	ask(BROKER_ASK_RUN, 1, "base");
	assert_int_equal(hear(), -EAGAIN);
	assert_true(core.enlisted[0].isolated && core.enlisted[0].boots);
	assert_string_equal(core.enlisted[0].source, "stock");
	ask_builder(0);
	assert_true(core.enlisted[1].isolated && core.enlisted[1].party == core.enlisted[0].party);

	strcpy(caller.tenant, "other");
	ask(BROKER_ASK_RUN, 2, "base");
	expect_grant(2, 1, START_WARM);
	ask_builder(0);
	assert_true(core.enlistments == 3 && !core.enlisted[2].isolated);
	isolate("other");
	ask_builder(0);
	assert_true(core.enlistments == 4 && core.enlisted[3].party != core.enlisted[1].party);
}

static void warm_slots_from_before_the_isolation_are_given_up(void **state)
{
	(void)state;
	keep_warm(1, 2);
	assert_true(core.enlisted[0].warm == 2 && !core.enlisted[0].isolated);
	isolate("acme");
	keep_warm(1, 2);
	isolate("acme");
	assert_true(core.enlisted[0].warm == 0);
	assert_true(core.enlisted[1].warm == 2 && core.enlisted[1].isolated);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		enlist_test(bake_gets_the_nodes_trust_and_equal_ones_share_it),
		enlist_test(failure_goes_to_its_build_as_plain_text_and_the_next_tries_again),
		enlist_test(cancelled_bake_ends_unless_another_wants_it),
		enlist_test(what_core_said_of_a_dismissed_template_is_not_taken_for_the_next),
		enlist_test(warm_one_stays_and_a_tight_disk_sends_the_others_away),
		enlist_test(full_table_gives_up_the_unwanted_and_then_names_its_limit),
		enlist_test(size_and_warm_count_must_fit_beside_the_others),
		enlist_test(builder_alone_has_the_builds_network_and_has_no_other),
		enlist_test(builder_without_room_stands_aside_and_outwaits_clients),
		enlist_test(builder_is_refused_cancelled_or_denied_to_the_revoked),
		enlist_test(build_gets_its_descriptors_and_a_layer_goes_read_only_through_the_door),
		enlist_test(isolated_tenant_shares_no_post_and_takes_no_shared_slot),
		enlist_test(warm_slots_from_before_the_isolation_are_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
