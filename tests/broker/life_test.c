/* Long-lived sandboxes in the broker: creates, uses, endings, and what is recorded of them. */
#include "supervisor/broker/sandbox/life.h"

#include "lib/msg/vmm_msg.h"
#include "tests/broker/stage.h"

#define LIFE_MS 5000

static struct sandbox_order order;
static struct sandbox_record made;
static uint64_t last_id;

static uint64_t ask_create(void)
{
	struct broker_msg m = { BROKER_ASK_CREATE, ++last_id, caller, .order = order };

	gateway_says(&m);
	return last_id;
}

static void expect_stream(uint64_t id)
{
	assert_int_equal(hear(), 0);
	assert_int_equal(answer.type, BROKER_SANDBOX);
	assert_int_equal(answer.id, id);
	assert_int_equal(granted.count, 1);
}

static void ask_keep(uint64_t create_id)
{
	gateway_says(&(struct broker_msg){ BROKER_ASK_KEEP, ++last_id, .create_id = create_id });
}

static uint64_t begin_create(uint64_t serial)
{
	offer(serial, BASE, false);
	expect_stream(ask_create());
	return last_id;
}

static void create(uint64_t serial)
{
	ask_keep(begin_create(serial));
	expect(BROKER_SANDBOX, last_id);
	made = answer.sandbox;
}

static void ask_use(const struct sandbox_use *use)
{
	gateway_says(&(struct broker_msg){ BROKER_ASK_USE, ++last_id, caller, .use = *use });
}

static void use(enum sandbox_action action, uint64_t life_ms)
{
	ask_use(&(struct sandbox_use){ action, .pass.sandbox = "slot1", .life_ms = life_ms });
}

static bool exists(void)
{
	use(USE_INFO, 0);
	assert_int_equal(hear(), 0);
	if (answer.type == BROKER_REFUSAL)
		assert_int_equal(answer.refusal.reason, REFUSED_NO_SANDBOX);
	return answer.type == BROKER_SANDBOX;
}

static void restart_broker(void)
{
	replace_broker();
	link_empty_depot();
	link_gateway();
}

static int start_plain(void **state)
{
	order = (struct sandbox_order){ .life_ms = LIFE_MS, .metadata = span_of("k\0v", 4) };
	return start(state);
}

#define life_test(name) cmocka_unit_test_setup_teardown(name, start_plain, stop)

static void sandbox_is_nobodys_until_it_is_kept(void **state)
{
	uint64_t id = begin_create(1);

	(void)state;
	assert_int_equal(core.taken, 1);
	assert_string_equal(logbook_last("action"), "create");
	assert_string_equal(logbook_last("sandbox"), "slot1");
	assert_false(lease_is_closed(1));
	assert_false(exists());
	pass_time(700);
	ask_keep(id);
	expect(BROKER_SANDBOX, last_id);
	assert_int_equal(core.records[1].count, 1);
	assert_true(exists());
	assert_int_equal(answer.sandbox.started_ms, 701);
	assert_int_equal(answer.sandbox.ends_ms, 701 + LIFE_MS);
	assert_int_equal(answer.sandbox.memory_bytes, 64 * MIB);
	assert_string_equal(answer.sandbox.template, "base");
	assert_true(span_equal(answer.sandbox.metadata, order.metadata));
	assert_int_equal(strlen(answer.sandbox.access_token), 2 * TOKEN_BYTES);
	assert_string_not_equal(answer.sandbox.access_token, answer.sandbox.traffic_token);
}

static void creates_wait_in_the_queue_of_runs(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 1000, "");

	uint64_t first = ask_create(), cancelled = ask_create(), late = ask_create();

	assert_int_equal(core.queue.queue.count, 4);
	ask(BROKER_CANCEL, cancelled, "");
	offer(1, BASE, false);
	expect_grant(1000, 1, START_RESTORE);
	offer(2, BASE, false);
	expect_stream(first);
	core.node.templates[BASE].slots[SLOT_BUSY] = 2;
	pass_time(TIMEOUT_MS);
	expect_refusal(late, REFUSED_POOL_FULL, true, "the pool is full");
	assert_string_equal(logbook_last("action"), "create");
}

static void create_that_no_client_hears_of_leaves_nothing(void **state)
{
	(void)state;
	ask(BROKER_CANCEL, begin_create(1), "");
	assert_true(lease_is_closed(1));
	assert_contains(logbook_last("detail"), "given up");

	create(2);
	ask(BROKER_CANCEL, last_id, "");
	assert_int_equal(core.ended, 2);

	begin_create(3);
	link_gateway();
	assert_true(lease_is_closed(3));

	begin_create(4);
	pass_time(STARTING_MAX_MS - 1);
	assert_false(lease_is_closed(4));
	pass_time(1);
	assert_true(lease_is_closed(4));

	uint64_t id = begin_create(5);

	restart_broker();
	assert_true(lease_is_closed(5));
	ask_keep(id);
	expect(BROKER_REFUSAL, last_id);
	assert_int_equal(answer.refusal.reason, REFUSED_NOT_READY);
}

static void new_gateways_cancel_is_not_taken_for_the_old_ones(void **state)
{
	(void)state;
	create(1);
	link_gateway();
	ask(BROKER_CANCEL, last_id, "");
	ask(BROKER_CANCEL, 0, "");
	assert_true(exists());
}

static void size_must_be_the_templates(void **state)
{
	(void)state;
	order.memory_bytes = 128 * MIB;
	expect_refusal(ask_create(), REFUSED_NOT_SUPPORTED, false, "memoryMB 64");
	order.memory_bytes = 64 * MIB;
	order.cpus = 3;
	expect_refusal(ask_create(), REFUSED_NOT_SUPPORTED, false, "not supported");
	order.cpus = 0;
	create(1);
}

static void repeated_key_gives_the_same_sandbox_to_its_tenant_alone(void **state)
{
	(void)state;
	order.idempotency = (struct idempotency){ "key", "same" };

	uint64_t id = ask_create();

	expect_refusal(ask_create(), REFUSED_CONFLICT, false, "still in progress");
	offer(1, BASE, false);
	expect_stream(id);
	expect_refusal(ask_create(), REFUSED_CONFLICT, false, "still in progress");
	ask_keep(id);
	expect(BROKER_SANDBOX, last_id);
	made = answer.sandbox;
	id = last_id;
	expect(BROKER_SANDBOX, ask_create());
	/* Somebody knows of it now, even if the first to ask has gone. */
	ask(BROKER_CANCEL, id, "");
	restart_broker();
	expect(BROKER_SANDBOX, ask_create());
	assert_string_equal(answer.sandbox.access_token, made.access_token);
	strcpy(order.idempotency.digest, "other");
	expect_refusal(ask_create(), REFUSED_CONFLICT, false, "different request");
	strcpy(caller.tenant, "rival");
	create(2);
}

static void life_is_measured_by_the_monotonic_clock_across_brokers(void **state)
{
	(void)state;
	create(1);
	assert_int_equal(tend(), LIFE_MS);
	wall_ahead_ms = 100ULL * LIFE_MS;
	pass_time(LIFE_MS - 1);
	restart_broker();
	assert_true(exists());
	assert_string_equal(answer.sandbox.traffic_token, made.traffic_token);
	assert_true(span_equal(answer.sandbox.metadata, order.metadata));
	assert_int_equal(tend(), 1);
	pass_time(1);
	assert_int_equal(core.ended, 1);
	assert_string_equal(logbook_last("action"), "expire");
	assert_string_equal(logbook_last("tenant"), "acme");
	assert_false(exists());
	assert_int_equal(tend(), -1);
}

static void connect_only_lengthens_and_timeout_also_shortens(void **state)
{
	static const struct {
		enum sandbox_action action;
		uint64_t life_ms, left_ms;
	} steps[] = {
		{ USE_CONNECT, 1000, LIFE_MS },
		{ USE_CONNECT, 9000, 9000 },
		{ USE_TIMEOUT, 2000, 2000 },
		{ USE_TIMEOUT, SANDBOX_LIFE_MAX_MS, SANDBOX_LIFE_MAX_MS },
	};

	(void)state;
	create(1);
	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		use(steps[i].action, steps[i].life_ms);
		expect(BROKER_SANDBOX, last_id);
		assert_int_equal(answer.sandbox.ends_ms, now_ms + steps[i].left_ms);
		restart_broker();
		assert_int_equal(tend(), steps[i].left_ms);
	}
	use(USE_TIMEOUT, 0);
	expect(BROKER_SANDBOX, last_id);
	assert_false(exists());
}

static void stream_joins_the_gateway_to_the_vmm(void **state)
{
	cleanup_fds struct channel_fds far = { .count = 0 };
	struct vmm_msg m;
	char byte;

	(void)state;
	create(1);
	restart_broker();
	ask_use(&(struct sandbox_use){ USE_EXEC, .pass.sandbox = "slot1", .detail = "ls" });
	expect_stream(last_id);
	assert_string_equal(answer.sandbox.access_token, "");
	assert_string_equal(logbook_last("command"), "ls");
	assert_int_equal(channel_receive(core.slots[1].fd[OFFER_FD_DOOR], vmm_msg_fields, &m, &far),
			 0);
	assert_int_equal(m.type, VMM_OPEN);
	assert_int_equal(write(granted.fd[0], "x", 1), 1);
	assert_int_equal(read(far.fd[0], &byte, 1), 1);
}

static void vmm_that_takes_no_streams_holds_up_nobody(void **state)
{
	(void)state;
	create(1);
	setsockopt(core.doors[1].fd[0], SOL_SOCKET, SO_SNDBUF, &(int){ 1 }, sizeof(int));
	do {
		use(USE_METRICS, 0);
		assert_int_equal(hear(), 0);
	} while (answer.type == BROKER_SANDBOX);
	assert_int_equal(answer.refusal.reason, REFUSED_SANDBOX_BUSY);
	use(USE_KILL, 0);
	expect(BROKER_SANDBOX, last_id);
	assert_int_equal(core.ended, 1);
}

static void dead_vmm_is_gone_even_before_core_says_so(void **state)
{
	(void)state;
	create(1);
	close_fd(&core.slots[1].fd[OFFER_FD_DOOR]);
	assert_false(exists());
	use(USE_EXEC, 0);
	expect_refusal(last_id, REFUSED_NO_SANDBOX, false, "slot1 was not found");
	core_says(&(struct core_msg){ CORE_GONE, .slot = { .serial = 1, .why = "it fell" } }, NULL);
	assert_string_equal(logbook_last("action"), "end");
	assert_string_equal(logbook_last("detail"), "it fell");
	assert_true(list_empty(&broker.sandboxes));
}

static void vmm_cannot_escape_a_kill_by_shutting_its_door(void **state)
{
	(void)state;
	create(1);
	close_fd(&core.slots[1].fd[OFFER_FD_DOOR]);
	ask_use(&(struct sandbox_use){ USE_KILL, .pass = { "slot1", .caller = CALLER_ANONYMOUS } });
	expect_refusal(last_id, REFUSED_BAD_TOKEN, false, "API key");
	assert_int_equal(core.ended, 0);
	use(USE_KILL, 0);
	expect(BROKER_REFUSAL, last_id);
	assert_int_equal(answer.refusal.reason, REFUSED_NO_SANDBOX);
	assert_int_equal(core.ended, 1);
	assert_string_equal(logbook_last("action"), "end");
}

/* A node's name may have capitals, and a preview's host name cannot carry them. */
static void id_is_found_in_any_letter_case(void **state)
{
	(void)state;
	create(1);
	ask_use(&(struct sandbox_use){
		USE_PORT, { "SLOT1", .caller = CALLER_PREVIEW }, .port = 80 });
	expect_stream(last_id);
	assert_string_equal(logbook_last("sandbox"), "slot1");
}

static void token_that_was_cut_to_fit_is_hidden_too(void **state)
{
	struct sandbox_use asked = { USE_EXEC, .pass.sandbox = "slot1" };

	(void)state;
	create(1);
	sprintf(asked.detail, "%.20s -> %.47s", made.traffic_token, made.access_token);
	ask_use(&asked);
	expect_stream(last_id);
	memset(asked.detail, '*', strlen(asked.detail));
	memcpy(asked.detail + 20, " -> ", 4);
	assert_string_equal(logbook_last("command"), asked.detail);
}

static void another_tenants_sandbox_is_like_none_even_to_an_operator(void **state)
{
	typeof(answer.refusal) refusals[2];

	(void)state;
	caller = (struct peer){ "app", "rival", "operator", "0b", EXPIRY_S, .issuer = "c1" };
	use(USE_KILL, 0);
	expect_refusal(last_id, REFUSED_NO_SANDBOX, false, "was not found");
	refusals[0] = answer.refusal;
	strcpy(caller.tenant, "acme");
	create(1);
	strcpy(caller.tenant, "rival");
	for (enum sandbox_action action = 0; action < SANDBOX_ACTIONS; action++) {
		use(action, 0);
		expect(BROKER_REFUSAL, last_id);
		refusals[1] = answer.refusal;
		assert_int_equal(refusals[1].reason, refusals[0].reason);
		assert_string_equal(refusals[1].message, refusals[0].message);
	}
	for (int own = 0; own < 2; own++) {
		strcpy(caller.tenant, own ? "acme" : "rival");
		gateway_says(&(struct broker_msg){ BROKER_ASK_LIST, 7, caller, .filter.limit = 9 });
		expect(BROKER_PAGE, 7);
		assert_int_equal(answer.page.records.len > 0, own);
	}
	send_trust("0b");
	use(USE_KILL, 0);
	expect_refusal(last_id, REFUSED_REVOKED, false, "revoked");
	assert_int_equal(core.ended, 0);
}

static void all_but_plain_reads_are_recorded_and_no_token_is(void **state)
{
	struct sandbox_use asked = { .pass.sandbox = "slot1", .life_ms = LIFE_MS };

	(void)state;
	create(1);
	sprintf(asked.detail, "a %s b %s%s", made.access_token, made.traffic_token,
		made.access_token);
	memcpy(asked.pass.access_token, made.access_token, TOKEN_SIZE);
	for (asked.action = 0; asked.action < SANDBOX_ACTIONS; asked.action++) {
		bool plain = asked.action == USE_INFO || asked.action == USE_HEALTH ||
			     asked.action == USE_METRICS || asked.action == USE_LOGS ||
			     asked.action == USE_PROCESS_LIST || asked.action == USE_NETWORK;
		uint64_t before = logbook.last_seq;

		/* network_test.c has the second. */
		if (asked.action == USE_KILL || asked.action == USE_NETWORK_SET)
			continue;
		ask_use(&asked);
		assert_int_equal(hear(), 0);
		assert_int_equal(answer.type, BROKER_SANDBOX);
		assert_int_equal(logbook.last_seq - before, !plain);
		assert_string_not_equal(logbook_last("action"), "absent");
	}
	assert_contains(logbook_last("detail"), "* b *");
	asked.action = USE_EXEC;
	strcpy(asked.pass.sandbox, "slot2");
	ask_use(&asked);
	expect_refusal(last_id, REFUSED_NO_SANDBOX, false, "slot2");
	assert_null(strstr(text_of("log"), made.access_token));
	assert_null(strstr(text_of("log"), made.traffic_token));
}

static void only_endings_and_reads_go_ahead_when_the_log_is_full(void **state)
{
	(void)state;
	create(1);
	create(2);
	offer(3, BASE, false);
	logbook_set_full(true);
	expect_refusal(ask_create(), REFUSED_UNRECORDED, true, "audit log");
	use(USE_EXEC, 0);
	expect_refusal(last_id, REFUSED_UNRECORDED, true, "audit log");
	use(USE_TIMEOUT, 1);
	expect_refusal(last_id, REFUSED_UNRECORDED, true, "audit log");
	pass_time(1);
	assert_true(exists());
	use(USE_KILL, 0);
	expect(BROKER_SANDBOX, last_id);
	assert_int_equal(core.ended, 1);
	pass_time(LIFE_MS);
	assert_int_equal(core.ended, 2);
	logbook_set_full(false);
	expect_stream(ask_create());
}

static uint64_t records_of_flood(enum caller who, enum sandbox_action action, bool allowed)
{
	uint64_t before = logbook.last_seq;

	for (int i = 0; i < 2 * RATION_RECORDS; i++) {
		ask_use(&(struct sandbox_use){ action, { "slot1", .caller = who }, .port = 80 });
		assert_int_equal(hear(), 0);
		assert_int_equal(answer.type, allowed ? BROKER_SANDBOX : BROKER_REFUSAL);
	}
	return logbook.last_seq - before;
}

static void callers_who_prove_nothing_cannot_flood_the_log(void **state)
{
	(void)state;
	order.life_ms = 2ULL * RATION_MS;
	create(1);
	assert_int_equal(records_of_flood(CALLER_ANONYMOUS, USE_EXEC, false), RATION_RECORDS);
	assert_int_equal(records_of_flood(CALLER_PREVIEW, USE_PORT, true), RATION_RECORDS);
	assert_int_equal(records_of_flood(CALLER_HOLDER, USE_PORT, true), 2 * RATION_RECORDS);
	assert_null(strstr(text_of("log"), "omitted"));
	pass_time(RATION_MS);
	assert_int_equal(records_of_flood(CALLER_ANONYMOUS, USE_EXEC, false), RATION_RECORDS);

	const char *told = strstr(text_of("log"), "\"omitted\":20,");

	assert_non_null(told);
	assert_null(strstr(told + 2, "omitted"));
}

static void record_that_cannot_be_read_ends_its_slot(void **state)
{
	(void)state;
	create(1);
	create(2);
	close(core.records[2].fd[0]);
	core.records[2].fd[0] = sealed_new(span_text("torn"));
	restart_broker();
	assert_int_equal(core.ended, 2);
	assert_true(exists());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		life_test(sandbox_is_nobodys_until_it_is_kept),
		life_test(creates_wait_in_the_queue_of_runs),
		life_test(create_that_no_client_hears_of_leaves_nothing),
		life_test(new_gateways_cancel_is_not_taken_for_the_old_ones),
		life_test(size_must_be_the_templates),
		life_test(repeated_key_gives_the_same_sandbox_to_its_tenant_alone),
		life_test(life_is_measured_by_the_monotonic_clock_across_brokers),
		life_test(connect_only_lengthens_and_timeout_also_shortens),
		life_test(stream_joins_the_gateway_to_the_vmm),
		life_test(vmm_that_takes_no_streams_holds_up_nobody),
		life_test(dead_vmm_is_gone_even_before_core_says_so),
		life_test(vmm_cannot_escape_a_kill_by_shutting_its_door),
		life_test(id_is_found_in_any_letter_case),
		life_test(token_that_was_cut_to_fit_is_hidden_too),
		life_test(another_tenants_sandbox_is_like_none_even_to_an_operator),
		life_test(all_but_plain_reads_are_recorded_and_no_token_is),
		life_test(only_endings_and_reads_go_ahead_when_the_log_is_full),
		life_test(callers_who_prove_nothing_cannot_flood_the_log),
		life_test(record_that_cannot_be_read_ends_its_slot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
