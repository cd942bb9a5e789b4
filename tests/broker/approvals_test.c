/* Approvals: what one is bound to, who answers it, and how long it and its questions wait. */
#include "supervisor/broker/access/approvals.h"

#include "supervisor/broker/access/docket.h"
#include "supervisor/broker/access/lobby.h"
#include "supervisor/broker/policy/policies.h"
#include "tests/broker/stage.h"

#define approvals_test(name) cmocka_unit_test_setup_teardown(name, set_up, stop)
#define WORDS(text) span_of(text, sizeof(text))
#define PUSH ((struct deed){ DEED_COMMAND, .words = WORDS("git\0push") })
#define WAIT_MS 60000
#define POLICY "{commands: {otherwise: ask, env: [A]}, approvals: {timeout: 1min}}"

static const struct peer boss = { "boss", "acme", "approver", "0b", .not_after_s = UINT32_MAX };
static const struct ruling asks = { VERDICT_ASK, "the rule" };
static char held[APPROVAL_ID_SIZE];
static struct approval shown;
static uint64_t last_id;

static void apply(const char *text)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	broker.policies = broker.policies ?: policies_open(-1);
	assert_int_equal(policy_compile(span_text(text), &policy, NULL, &err), 0);
	assert_int_equal(
		policies_put(broker.policies, "acme", buf_span(&policy), span_text(text), &err), 0);
	standings_review(&broker, "acme");
	tend();
	expect(BROKER_REVIEW, 0);
}

static int set_up(void **state)
{
	if (start(state) < 0)
		return -1;
	broker.state_dir = logbook.dir;
	apply(POLICY);
	return 0;
}

static void restart(void)
{
	replace_broker();
	broker.state_dir = logbook.dir;
	approvals_load(&broker);
	link_empty_depot();
	link_gateway();
	apply(POLICY);
}

static uint64_t ask_run(struct deed deed)
{
	cleanup_buf struct buf bytes = BUF_INIT(DEED_ENCODED_MAX);

	assert_int_equal(wire_encode(deed_fields, &deed, &bytes), 0);
	gateway_says(&(struct broker_msg){ BROKER_ASK_RUN, ++last_id, caller,
					   .deed = buf_span(&bytes) });
	return last_id;
}

/* Returns whether it is another approval than the last. */
static bool expect_held(uint64_t id)
{
	expect(BROKER_HELD, id);

	bool is_new = strcmp(held, answer.held.approval) != 0;

	strcpy(held, answer.held.approval);
	return is_new;
}

static uint64_t hold(struct deed deed)
{
	assert_true(expect_held(ask_run(deed)));
	return last_id;
}

static void cancel(uint64_t id)
{
	gateway_says(&(struct broker_msg){ .type = BROKER_CANCEL, .id = id });
}

static uint64_t request(const struct peer *peer, struct approval_request q)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	strcpy(q.id, held);
	assert_int_equal(wire_encode(approval_request_fields, &q, &body), 0);
	gateway_says(&(struct broker_msg){ BROKER_ASK_APPROVAL, ++last_id, *peer,
					   .body = buf_span(&body) });
	return last_id;
}

static uint64_t say(const struct peer *peer, enum approval_action action)
{
	return request(peer, (struct approval_request){ action, .comment = "why" });
}

/* Leaves the last in shown. */
static size_t expect_page(uint64_t id, bool *more)
{
	struct approval_page page;
	size_t count = 0;

	expect(BROKER_REPLY, id);
	assert_int_equal(wire_decode(approval_page_fields, &page, answer.body), 0);
	for (struct wire rest = { .in = cursor_of(page.approvals) }; rest.in.left > 0; count++) {
		approval_fields(&rest, &shown);
		assert_int_equal(rest.error, 0);
	}
	if (more)
		*more = page.more;
	return count;
}

static enum approval_state state_after(const struct peer *peer, enum approval_action action)
{
	assert_int_equal(expect_page(say(peer, action), NULL), 1);
	return shown.state;
}

static void approve(void)
{
	assert_int_equal(state_after(&boss, APPROVAL_APPROVE), APPROVAL_APPROVED);
}

static size_t count_pending(const struct peer *peer)
{
	return expect_page(say(peer, APPROVAL_LIST), NULL);
}

static void approval_is_used_once(void **state)
{
	(void)state;
	offer(1, BASE, false);
	offer(2, BASE, false);

	uint64_t first = hold(PUSH), second;

	assert_int_equal(answer.held.left_ms, WAIT_MS);
	assert_string_equal(logbook_last("outcome"), "held");
	assert_string_equal(logbook_last("approval"), held);
	assert_false(expect_held(second = ask_run(PUSH)));
	assert_int_equal(count_pending(&boss), 1);
	assert_true(span_equal(shown.deed.words, PUSH.words));
	assert_int_equal(core.taken, 0);

	approve();
	expect(BROKER_GRANT, first);
	assert_int_equal(hear(), 0);
	assert_int_equal(answer.type, BROKER_HELD);
	assert_int_equal(answer.id, second);
	assert_string_not_equal(answer.held.approval, held);
	assert_int_equal(state_after(&boss, APPROVAL_SHOW), APPROVAL_USED);
	expect_refusal(say(&boss, APPROVAL_APPROVE), REFUSED_CONFLICT, false, "it is used");
}

static void approval_fits_nothing_but_its_own_action(void **state)
{
	const struct deed others[] = {
		{ DEED_COMMAND, .words = WORDS("git\0push\0-f") },
		{ DEED_COMMAND, .words = WORDS("git push") },
		{ DEED_COMMAND, PUSH.words, .user = "root" },
		{ DEED_COMMAND, PUSH.words, .cwd = WORDS("/x") },
		{ DEED_COMMAND, PUSH.words, .env = WORDS("A=b") },
		{ DEED_COMMAND, PUSH.words, .contents = "ab" },
	};

	(void)state;
	offer(1, BASE, false);
	cancel(hold(PUSH));
	approve();
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		hold(others[i]);
	strcpy(caller.name, "other");
	hold(PUSH);
	strcpy(caller.name, "app");
	strcpy(caller.task, "another trace");
	expect_grant(ask_run(PUSH), 1, START_WARM);
	assert_int_equal(strlen(logbook_last("approval")), 2 * APPROVAL_RANDOM_BYTES);
}

static void denial_reaches_those_who_wait_or_else_the_next(void **state)
{
	(void)state;

	uint64_t id = hold(PUSH);

	assert_int_equal(state_after(&boss, APPROVAL_DENY), APPROVAL_DENIED);
	expect_refusal(id, REFUSED_NOT_APPROVED, false, "boss denied the approval");
	assert_contains(answer.refusal.message, ": why");
	assert_string_equal(logbook_last("approval"), held);

	cancel(hold(PUSH));
	assert_int_equal(state_after(&boss, APPROVAL_DENY), APPROVAL_DENIED);
	expect_refusal(say(&boss, APPROVAL_APPROVE), REFUSED_CONFLICT, false, "it is denied");
	expect_refusal(ask_run(PUSH), REFUSED_NOT_APPROVED, false, "denied");
	hold(PUSH);
}

static void timeout_denies_and_ends_an_unused_approval(void **state)
{
	(void)state;
	offer(1, BASE, false);

	uint64_t id = hold(PUSH);

	assert_int_equal(tend(), WAIT_MS);
	pass_time(WAIT_MS - 1);
	assert_int_equal(hear(), -EAGAIN);
	pass_time(1);
	expect_refusal(id, REFUSED_NOT_APPROVED, false, "within 60 s");
	assert_contains(text_of("log"), "approval.expire");
	expect_refusal(say(&boss, APPROVAL_APPROVE), REFUSED_CONFLICT, false, "it is expired");

	cancel(hold(PUSH));
	approve();
	now_ms += WAIT_MS;
	hold(PUSH);
}

static void only_another_holder_of_the_role_answers(void **state)
{
	static const struct {
		const char *name, *tenant, *role;
		enum refusal_reason reason;
	} cases[] = {
		{ "app", "acme", "approver", REFUSED_FORBIDDEN },
		{ "APP", "acme", "operator", REFUSED_FORBIDDEN },
		{ "boss", "acme", "client", REFUSED_FORBIDDEN },
		{ "boss", "acme", "auditor", REFUSED_FORBIDDEN },
		{ "boss", "rival", "approver", REFUSED_NO_SUCH },
	};
	struct peer peer = boss;

	(void)state;
	cancel(hold(PUSH));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		strcpy(peer.name, cases[i].name);
		strcpy(peer.tenant, cases[i].tenant);
		strcpy(peer.role, cases[i].role);
		expect_refusal(say(&peer, APPROVAL_APPROVE), cases[i].reason, false, "");
		expect_refusal(say(&peer, APPROVAL_DENY), cases[i].reason, false, "");
	}
	assert_int_equal(count_pending(&peer), 0);
	expect_refusal(request(&peer, (struct approval_request){ .tenant = "acme" }),
		       REFUSED_FORBIDDEN, false, "another tenant");
	expect_refusal(say(&caller, APPROVAL_LIST), REFUSED_FORBIDDEN, false, "");
	strcpy(peer.role, "operator");
	assert_int_equal(count_pending(&peer), 1);
	assert_int_equal(state_after(&peer, APPROVAL_APPROVE), APPROVAL_APPROVED);
	assert_string_equal(logbook_last("for_tenant"), "acme");
}

static void approval_outlasts_the_broker_until_it_is_used(void **state)
{
	(void)state;
	hold(PUSH);
	pass_time(1000);
	restart();
	assert_false(expect_held(ask_run(PUSH)));
	assert_int_equal(answer.held.left_ms, WAIT_MS - 1000);
	cancel(last_id);
	approve();
	restart();
	offer(1, BASE, false);
	expect(BROKER_GRANT, ask_run(PUSH));
	restart();
	hold(PUSH);
}

static void damaged_file_approves_nothing(void **state)
{
	char name[APPROVAL_ID_SIZE + sizeof(".approval")];

	(void)state;
	cancel(hold(PUSH));
	approve();
	sprintf(name, "%s.approval", held);
	assert_int_equal(truncate(name, stat_of(name).st_size - 1), 0);
	restart();
	assert_int_equal(access(name, F_OK), -1);
	hold(PUSH);
}

static void nothing_is_held_or_approved_off_the_record(void **state)
{
	(void)state;
	logbook_set_full(true);
	expect_refusal(ask_run(PUSH), REFUSED_UNRECORDED, true, "audit log");
	logbook_set_full(false);
	assert_int_equal(count_pending(&boss), 0);
	hold(PUSH);
	logbook_set_full(true);
	expect_refusal(say(&boss, APPROVAL_APPROVE), REFUSED_UNRECORDED, true, "audit log");
	logbook_set_full(false);
	assert_int_equal(count_pending(&boss), 1);
}

static void new_policy_binds_a_question_that_waits(void **state)
{
	(void)state;

	uint64_t id = hold(PUSH);

	apply(POLICY);
	assert_int_equal(hear(), -EAGAIN);
	apply("commands: {deny: [git push]}");
	expect_refusal(id, REFUSED_BY_POLICY, false, "git push");
}

static void values_of_variables_stay_out_of_the_log(void **state)
{
	(void)state;
	hold((struct deed){ DEED_COMMAND, PUSH.words, .env = WORDS("A=hunter") });
	assert_contains(text_of("log"), "\"env\":[\"A\"]");
	assert_null(strstr(text_of("log"), "hunter"));
	assert_int_equal(count_pending(&boss), 1);
	assert_true(span_equal(shown.deed.env, WORDS("A=hunter")));
}

static struct refusal obstacle;

/* As the egress of a sandbox that "app" has made. */
static enum clearance connect_from(const char *sandbox, struct deed deed)
{
	cleanup_standing struct standing *s = standing_plain("acme");

	strcpy(s->sandbox, sandbox);
	strcpy(s->maker.name, "app");
	return approvals_clear_connection(
		&broker, &(struct petition){ .standing = s, .deed = &deed, .ruling = &asks }, held,
		&obstacle);
}

static struct deed to_port(uint16_t port)
{
	return (struct deed){ DEED_CONNECT, WORDS("a.test"), .port = port };
}

static void connection_hears_of_each_end(void **state)
{
	struct peer maker = boss;

	(void)state;
	strcpy(maker.name, "app");
	assert_int_equal(connect_from("a", to_port(1)), CLEARANCE_AWAITED);
	expect_refusal(say(&maker, APPROVAL_APPROVE), REFUSED_FORBIDDEN, false, "made its sandbox");
	approve();
	assert_int_equal(connect_from("b", to_port(1)), CLEARANCE_AWAITED);
	assert_int_equal(connect_from("a", to_port(2)), CLEARANCE_AWAITED);
	assert_int_equal(connect_from("a", to_port(1)), CLEARED);
	assert_int_equal(connect_from("a", to_port(1)), CLEARANCE_AWAITED);
	approve();
	approvals_drop_sandbox(&broker, "a");
	assert_int_equal(state_after(&boss, APPROVAL_SHOW), APPROVAL_WITHDRAWN);
	assert_int_equal(count_pending(&boss), 1);
	pass_time(WAIT_MS);
	assert_int_equal(connect_from("b", to_port(1)), CLEARANCE_REFUSED);
	assert_contains(obstacle.message, "nobody answered");
	assert_int_equal(connect_from("b", to_port(1)), CLEARANCE_AWAITED);
	approvals_drop_tenant(&broker, "acme");
	expect_refusal(say(&boss, APPROVAL_DENY), REFUSED_NO_SUCH, false, "not found");
}

static void what_cannot_be_shown_exactly_is_not_held(void **state)
{
	(void)state;
	assert_int_equal(connect_from("a", (struct deed){ DEED_CONNECT, WORDS("a"), .cut = true }),
			 CLEARANCE_REFUSED);
	assert_contains(obstacle.message, "too long");
	assert_int_equal(connect_from("a", (struct deed){ DEED_CONNECT, .words = WORDS("a\xff") }),
			 CLEARANCE_REFUSED);
	assert_contains(obstacle.message, "not UTF-8");
	assert_int_equal(count_pending(&boss), 0);
}

static void limits_are_named_and_a_long_list_has_pages(void **state)
{
	struct approval_request q = { .action = APPROVAL_LIST };
	size_t count = 0, pages = 0;
	char sandbox[8];

	(void)state;
	for (int i = 0; i < TENANT_APPROVALS_MAX; i++) {
		sprintf(sandbox, "s%d", i / SANDBOX_APPROVALS_MAX);
		assert_int_equal(connect_from(sandbox, to_port(1 + i)), CLEARANCE_AWAITED);
	}
	assert_int_equal(connect_from("s0", to_port(0)), CLEARANCE_REFUSED);
	assert_contains(obstacle.message, "a sandbox has at most 32");
	assert_int_equal(connect_from("t", to_port(0)), CLEARANCE_REFUSED);
	assert_contains(obstacle.message, "a tenant has at most 512");
	for (bool more = true; more; q.after_ms = shown.asked_ms, pages++)
		count += expect_page(request(&boss, q), &more);
	assert_int_equal(count, TENANT_APPROVALS_MAX);
	assert_true(pages > 1);

	approvals_drop_tenant(&broker, "acme");
	for (int i = 0; i < TENANT_WAITERS_MAX; i++)
		expect_held(ask_run(PUSH));
	expect_refusal(ask_run(PUSH), REFUSED_BUSY, true, "at most 512 of a tenant's requests");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		approvals_test(approval_is_used_once),
		approvals_test(approval_fits_nothing_but_its_own_action),
		approvals_test(denial_reaches_those_who_wait_or_else_the_next),
		approvals_test(timeout_denies_and_ends_an_unused_approval),
		approvals_test(only_another_holder_of_the_role_answers),
		approvals_test(approval_outlasts_the_broker_until_it_is_used),
		approvals_test(damaged_file_approves_nothing),
		approvals_test(nothing_is_held_or_approved_off_the_record),
		approvals_test(new_policy_binds_a_question_that_waits),
		approvals_test(values_of_variables_stay_out_of_the_log),
		approvals_test(connection_hears_of_each_end),
		approvals_test(what_cannot_be_shown_exactly_is_not_held),
		approvals_test(limits_are_named_and_a_long_list_has_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
