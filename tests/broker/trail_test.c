/* What is recorded, how much of it a guest can cause, and who may read it. */
#include "lib/audit/msg.h"
#include "lib/msg/outcome_msg.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/audit/allowance.h"
#include "tests/broker/charter.h"

static struct refusal refusal;

static json_t *last_record(void)
{
	const char *text = text_of("log"), *before = memrchr(text, '\n', strlen(text) - 1);

	return json_loads(before ?: text, 0, NULL);
}

static json_int_t last_number(const char *name)
{
	cleanup_json json_t *record = last_record();

	return json_integer_value(json_object_get(record, name));
}

static json_int_t last_count(const char *list, const char *name)
{
	cleanup_json json_t *record = last_record();

	return json_integer_value(json_object_get(json_object_get(record, list), name));
}

static uint64_t ask_body(enum broker_msg_type type, wire_fn *fields, const void *question)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	assert_int_equal(wire_encode(fields, question, &body), 0);
	return ask_with(&(struct broker_msg){ type, .body = buf_span(&body) });
}

static uint64_t use_stream(const char *sandbox, enum sandbox_action action)
{
	expect_with(BROKER_SANDBOX, use(sandbox, action), 1);
	return last_id;
}

static void tell_outcome(const char *sandbox, struct outcome outcome)
{
	strcpy(outcome.sandbox, sandbox);
	ask_body(BROKER_OUTCOME, outcome_fields, &outcome);
}

static bool guest_does(const char *sandbox, struct operation op)
{
	op.kind = OPERATION_NAMED;
	op.peer = &(struct peer){ .tenant = "acme" };
	op.standing = standing_of_sandbox(&broker, sandbox);
	return authorise(&logbook, broker.trust, &op, &refusal);
}

static const struct operation_traits connection = { "connection", .routine = true,
						    .metered = true };

static bool guest_connects(const char *sandbox, uint16_t port)
{
	return guest_does(sandbox, (struct operation){
					   .traits = &connection, .host = "a.test", .port = port });
}

static bool guest_crawls(const char *sandbox, int page)
{
	char host[32];

	snprintf(host, sizeof(host), "h%d.test", page);
	return guest_does(sandbox, (struct operation){ .traits = &connection, .host = host });
}

/* For something that is not routine. */
static bool guest_asks(const char *sandbox, uint16_t port)
{
	static const struct operation_traits traits = { "approval.ask", .metered = true };

	return guest_does(sandbox, (struct operation){ .traits = &traits, .port = port });
}

static void result_names_its_record_task_and_key(void **state)
{
	struct key key = mint('a', "cpus: 1");

	(void)state;
	show_key(&key);
	strcpy(caller.task, "t1");

	struct sandbox_record made = create();

	caller.task[0] = '\0';
	show_key(NULL);

	uint64_t id = use_stream(made.id, USE_EXEC), seq = logbook.last_seq;

	use_stream(made.id, USE_FILE_STAT);
	tell_outcome(made.id,
		     (struct outcome){ id, .action = USE_EXEC, .ended = true, .end.code = 3 });
	assert_recorded("exec.result", "done");
	assert_true(last_number("of") == (json_int_t)seq && last_number("exit_code") == 3);
	assert_string_equal(logbook_last("task"), "t1");
	assert_string_equal(logbook_last("key"), key.id);
	assert_int_equal(broker.outcomes.count, 0);
}

static void minted_key_in_a_command_is_not_recorded(void **state)
{
	char command[256];
	const struct operation op = { OPERATION_RUN, &caller, .command = command };

	(void)state;
	snprintf(command, sizeof(command), "env A=e2b_%064d B=E2B_%064d e2b_123", 1, 2);
	assert_true(authorise(&logbook, broker.trust, &op, &refusal));
	assert_int_equal(strlen(logbook_last("command")), strlen(command));
	assert_null(strchr(logbook_last("command"), '0'));
	assert_contains(logbook_last("command"), "** e2b_123");
}

static void asker_cannot_choose_the_rule_that_is_recorded(void **state)
{
	static const char *const names[] = { "x", "x; the rule is mine", "x; the rule is" };
	struct refusal obstacle;
	const struct operation op = { OPERATION_RUN, &caller, .obstacle = &obstacle };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		refuse_by_rule(&obstacle, REFUSED_BY_POLICY, "line 3", "%s is not allowed",
			       names[i]);
		assert_false(authorise(&logbook, broker.trust, &op, &refusal));
		assert_string_equal(logbook_last("rule"), "line 3");
	}
}

static void results_that_never_come_are_forgotten(void **state)
{
	struct sandbox_record made = create();
	uint64_t first = use_stream(made.id, USE_FILE_READ);

	(void)state;
	use_stream(made.id, USE_FILE_READ);
	assert_int_equal(broker.outcomes.count, 2);
	hang_up(first);
	assert_int_equal(broker.outcomes.count, 1);
	link_gateway();
	assert_int_equal(broker.outcomes.count, 0);
}

static void light_level_spares_only_what_is_routine_and_allowed(void **state)
{
	struct sandbox_record made = create();
	struct outcome denied = { .action = USE_FILE_WRITE, .kind = OUTCOME_REFUSED };
	uint64_t before = logbook.last_seq;

	(void)state;
	apply("acme", "audit: light");
	tell_outcome(made.id,
		     (struct outcome){ use_stream(made.id, USE_EXEC), .action = USE_EXEC });
	assert_true(guest_connects(made.id, 1));
	assert_int_equal(logbook.last_seq, before);

	denied.ask_id = use_stream(made.id, USE_FILE_WRITE);
	snprintf(denied.detail, sizeof(denied.detail), "/etc/%s", made.access_token);
	tell_outcome(made.id, denied);
	assert_recorded("file.write.result", "refused");
	assert_contains(logbook_last("detail"), "/etc/***");
	begin_run();
	assert_recorded("run", "allowed");

	apply("", "audit: full");
	use_stream(made.id, USE_EXEC);
	assert_recorded("exec", "allowed");
}

static void repeats_are_counted_into_one_record(void **state)
{
	order.life_ms = 10 * ALLOWANCE_REPEAT_MS;

	struct sandbox_record made = create();
	uint64_t before = logbook.last_seq;

	(void)state;
	for (int i = 0; i < 5000; i++)
		assert_true(guest_connects(made.id, 443));
	assert_true(guest_connects(made.id, 80));
	assert_int_equal(logbook.last_seq, before + 2);
	wait_ms(ALLOWANCE_REPEAT_MS);
	assert_int_equal(logbook.last_seq, before + 3);
	assert_true(last_number("repeats") == 4999 && last_number("port") == 443);

	assert_true(guest_connects(made.id, 443) && guest_connects(made.id, 443));
	expect_sandbox(use(made.id, USE_KILL));
	assert_int_equal(last_number("repeats"), 1);
	assert_true(list_empty(&broker.allowances));
}

static void past_its_rate_a_guest_is_refused_and_only_counted(void **state)
{
	struct sandbox_record made = create(), other = create();
	uint64_t before = logbook.last_seq;
	uint16_t port = 0;

	(void)state;
	while (guest_asks(made.id, ++port))
		assert_true(port <= ALLOWANCE_BURST_RECORDS);
	assert_int_equal(refusal.reason, REFUSED_OVER_SHARE);
	assert_contains(refusal.message, "200 audit records a second");
	assert_recorded("flood", "refused");
	for (int i = 0; i < 10; i++)
		assert_false(guest_asks(made.id, ++port));
	assert_int_equal(logbook.last_seq, before + ALLOWANCE_BURST_RECORDS + 1);
	assert_true(guest_asks(other.id, port));
	use_stream(made.id, USE_EXEC);
	wait_ms(10);
	assert_true(guest_asks(made.id, ++port));
	expect_sandbox(use(made.id, USE_KILL));
	assert_int_equal(last_number("omitted"), 10);
}

static void storage_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

static void guest_cannot_rotate_the_log_even_across_brokers(void **state)
{
	const struct storage_rules rules = { .quota_bytes = NO_QUOTA, .audit_bytes = 8 * MIB };
	uint16_t port = 0;

	(void)state;
	order.life_ms = 24 * 3600 * 1000;
	send_sealed(CORE_STORAGE, storage_fields, &rules);
	assert_int_equal(logbook.file_bytes_max, MIB);

	struct sandbox_record made = create();

	while (guest_asks(made.id, ++port))
		now_ms += 1000 / ALLOWANCE_RECORDS_PER_S;
	assert_contains(refusal.message, "512 KiB of audit records");
	assert_true(logbook.bytes < 514 * KIB && access("log.1", F_OK) < 0);
	wait_ms(ALLOWANCE_REPEAT_MS);
	broker_restarts();
	for (int i = 0; i < 10; i++)
		guest_asks(made.id, ++port);
	assert_false(guest_asks(made.id, ++port));
	wait_ms(3600 * 1000);
	assert_true(guest_asks(made.id, ++port));
}

static void burst_of_traffic_is_summed_up_and_not_refused(void **state)
{
	static const struct operation_traits use_traits = { "secret.use", .routine = true,
							    .metered = true };
	const int calls = 3 * ALLOWANCE_BURST_RECORDS, written = ALLOWANCE_BURST_RECORDS / 2;
	struct sandbox_record made = create();
	uint64_t before = logbook.last_seq;

	(void)state;
	for (int i = 0; i < calls; i++) {
		cleanup_json json_t *extra = json_pack("{s[s] si}", "secrets", "TOKEN", "path", i);

		assert_true(guest_does(made.id, (struct operation){ .traits = &use_traits,
								    .host = "a.test",
								    .extra = extra }));
	}
	assert_int_equal(logbook.last_seq, before + written);
	assert_true(guest_asks(made.id, 1));

	/* Nothing gets by on being counted while the log cannot be written. */
	logbook_set_full(true);

	bool unrecorded = guest_asks(made.id, 2) || guest_connects(made.id, 1);

	logbook_set_full(false);
	assert_false(unrecorded);
	expect_sandbox(use(made.id, USE_KILL));
	assert_recorded("traffic", "allowed");
	assert_int_equal(last_count("by_action", "secret.use"), calls - written);
	assert_int_equal(last_count("by_host", "a.test"), calls - written);
	assert_int_equal(last_count("by_secret", "TOKEN"), calls - written);
	assert_true(list_empty(&broker.allowances));
}

static void crawler_is_never_refused_and_stays_within_its_allowance(void **state)
{
	const struct storage_rules rules = { .quota_bytes = NO_QUOTA, .audit_bytes = 8 * MIB };
	const int minutes = 30, pages = 1000;

	(void)state;
	order.life_ms = 24 * 3600 * 1000;
	send_sealed(CORE_STORAGE, storage_fields, &rules);

	struct sandbox_record made = create();

	for (int minute = 0; minute < minutes; minute++) {
		for (int i = 0; i < pages; i++)
			assert_true(guest_crawls(made.id, minute * pages + i));
		wait_ms(ALLOWANCE_REPEAT_MS);
	}
	assert_true(logbook.bytes < 300 * KIB && access("log.1", F_OK) < 0);
	assert_recorded("traffic", "allowed");
	assert_int_equal(last_count("by_action", "connection"), pages);
	assert_int_equal(last_count("by_host", "h29000.test"), 1);
	assert_in_range(last_number("omitted"), 1, pages - 1);
	assert_true(guest_asks(made.id, 1));
}

static void childs_records_name_its_parents_and_draw_on_their_allowance(void **state)
{
	(void)state;
	compile_into(&own_policy, "children: {max: 1, depth: 1}");

	struct sandbox_record parent = create();
	struct standing *s = standing_of_sandbox(&broker, parent.id);
	cleanup_standing struct standing *child = standing_plain("acme");
	struct operation op = { OPERATION_USE, &(struct peer){ .tenant = "acme" },
				.use = &(struct sandbox_use){ .action = USE_EXEC },
				.standing = child };

	child->parent = standing_hold(s);
	strcpy(((struct peer *)op.peer)->guest, parent.id);
	assert_true(authorise(&logbook, broker.trust, &op, &refusal));
	assert_string_equal(logbook_last("name"), parent.id);
	assert_contains(text_of("log"), "\"parents\":[\"");
	assert_int_equal(s->recorded_bytes, logbook.last_bytes);

	s->recorded_bytes = GIB;
	assert_false(authorise(&logbook, broker.trust, &op, &refusal));
	op.use = &(struct sandbox_use){ .action = USE_KILL };
	assert_true(authorise(&logbook, broker.trust, &op, &refusal));
	assert_recorded("kill", "allowed");
}

static struct audit_answer expect_file(struct audit_question q, size_t fds)
{
	struct audit_answer a;

	expect_with(BROKER_REPLY, ask_body(BROKER_ASK_AUDIT, audit_question_fields, &q), fds);
	assert_int_equal(wire_decode(audit_answer_fields, &a, answer.body), 0);
	return a;
}

static void expect_forbidden(struct audit_question q, const char *cause)
{
	expect_no(ask_body(BROKER_ASK_AUDIT, audit_question_fields, &q), REFUSED_FORBIDDEN, cause);
	assert_recorded("audit.read", "refused");
}

static void auditor_reads_its_tenants_records_and_an_operator_all(void **state)
{
	const struct audit_question all = { .caller = CALLER_HOLDER },
				    other = { .tenant = "other" };

	(void)state;
	expect_forbidden(all, "role auditor");
	strcpy(caller.role, "auditor");
	expect_forbidden(other, "only an operator");
	expect_forbidden((struct audit_question){ .caller = CALLER_ANONYMOUS }, "holder");

	uint64_t seq = logbook.last_seq;

	assert_string_equal(expect_file(all, 1).tenant, "acme");
	assert_true(write(granted.fd[0], "x", 1) < 0);
	strcpy(caller.role, "operator");
	assert_string_equal(expect_file(all, 1).tenant, "");
	assert_string_equal(expect_file(other, 1).tenant, "other");
	assert_int_equal(expect_file((struct audit_question){ .after_seq = seq }, 0).last_seq, seq);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		charter_test(result_names_its_record_task_and_key),
		charter_test(minted_key_in_a_command_is_not_recorded),
		charter_test(asker_cannot_choose_the_rule_that_is_recorded),
		charter_test(results_that_never_come_are_forgotten),
		charter_test(light_level_spares_only_what_is_routine_and_allowed),
		charter_test(repeats_are_counted_into_one_record),
		charter_test(past_its_rate_a_guest_is_refused_and_only_counted),
		charter_test(guest_cannot_rotate_the_log_even_across_brokers),
		charter_test(burst_of_traffic_is_summed_up_and_not_refused),
		charter_test(crawler_is_never_refused_and_stays_within_its_allowance),
		charter_test(childs_records_name_its_parents_and_draw_on_their_allowance),
		charter_test(auditor_reads_its_tenants_records_and_an_operator_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
