/* Plans: their verdicts, the key that one becomes, and the approvals that its steps use once. */
#include "supervisor/broker/access/plans.h"

#include "lib/msg/approval_msg.h"
#include "lib/msg/plan_msg.h"
#include "lib/msg/policy_msg.h"
#include "supervisor/broker/access/docket.h"
#include "tests/broker/keyring.h"

#define STRINGS(text) span_of(text, sizeof(text))
#define POLICY                                                   \
	"commands: {allow: [\"ls **\"], ask: [\"git push\"]}\n"  \
	"network: {allow: [a.test, a.example], ask: [b.test]}\n" \
	"files: {write: [/tmp]}\n"

static const struct step list = { STEP_COMMAND, .words = { (const uint8_t *)"ls", 3 } };
static const struct step push = { STEP_COMMAND, .words = { (const uint8_t *)"git\0push", 9 } };
static const struct step asked_host = { STEP_HOST, .words = { (const uint8_t *)"b.test:443", 11 } };
static struct plan_reply reply;

static uint64_t ask_plan(const struct step *steps, size_t count, bool mints)
{
	cleanup_buf struct buf bytes = BUF_INIT(PLAN_BYTES_MAX),
			       policy = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	for (size_t i = 0; i < count; i++)
		assert_int_equal(wire_encode(step_fields, &steps[i], &bytes), 0);
	assert_int_equal(steps_compile(buf_span(&bytes), &policy, &err), 0);

	const struct plan_request q = { buf_span(&bytes), mints, new_order(0), buf_span(&policy) };

	return ask_body(BROKER_ASK_PLAN, plan_request_fields, &q);
}

#define ASK_PLAN(mints, ...) \
	ask_plan((struct step[]){ __VA_ARGS__ }, ARRAY_LEN(((struct step[]){ __VA_ARGS__ })), mints)

static struct minted take_reply(void)
{
	struct minted key;

	assert_int_equal(wire_decode(plan_reply_fields, &reply, answer.body), 0);
	key.facts = reply.key;
	strcpy(key.digest, last_digest);
	return key;
}

static struct minted expect_plan(uint64_t id)
{
	expect_with(BROKER_REPLY, id, 0);
	return take_reply();
}

static void assert_next_ruling(enum verdict verdict, const char *rule)
{
	struct wire w = { .in = cursor_of(reply.rulings) };
	struct ruling ruling;

	ruling_fields(&w, &ruling);
	assert_int_equal(w.error, 0);
	assert_contains(ruling.rule, rule);
	assert_int_equal(ruling.verdict, verdict);
	reply.rulings = span_of(w.in.at, w.in.left);
}

static uint64_t answer_as(const char *name, const char *approval, enum approval_action action)
{
	struct approval_request q = { .action = action };
	struct peer before = caller;

	strcpy(q.id, approval);
	caller.key[0] = '\0';
	strcpy(caller.name, name);
	strcpy(caller.role, "approver");
	ask_body(BROKER_ASK_APPROVAL, approval_request_fields, &q);
	caller = before;
	return last_id;
}

static const char *expect_held(uint64_t id)
{
	static char approval[APPROVAL_ID_SIZE];

	expect_with(BROKER_HELD, id, 0);
	return strcpy(approval, answer.held.approval);
}

static struct minted approved(uint64_t id)
{
	expect_with(BROKER_REPLY, answer_as("boss", expect_held(id), APPROVAL_APPROVE), 0);
	return expect_plan(id);
}

static bool spends(const struct minted *key, const struct deed *deed, uint32_t labels)
{
	struct standing standing = { .key_count = 1, .labels = labels };
	char id[APPROVAL_ID_SIZE] = "";

	strcpy(standing.keys[0], key->facts.id);
	return plans_spend(&broker, NULL, &(struct petition){ .standing = &standing, .deed = deed },
			   id) &&
	       id[0];
}

static void each_step_gets_a_verdict_and_its_rule_and_nothing_is_made(void **state)
{
	(void)state;
	bind_tenant(POLICY);
	expect_plan(ASK_PLAN(false, list, push, { STEP_COMMAND, .words = STRINGS("rm") },
			     { STEP_WRITE, .words = STRINGS("/etc") },
			     { STEP_READ, .words = STRINGS("/tmp/a") }, asked_host,
			     { STEP_HOST, .words = STRINGS("a.test:443") },
			     { STEP_HOST, .words = STRINGS("a.example:443") },
			     { STEP_SECRET, .words = STRINGS("TOKEN") }));
	assert_next_ruling(VERDICT_ALLOW, "tenant acme, line 1: commands.allow");
	assert_next_ruling(VERDICT_ASK, "commands.ask");
	assert_next_ruling(VERDICT_DENY, "line 1");
	assert_next_ruling(VERDICT_DENY, "line 3");
	assert_next_ruling(VERDICT_ALLOW, "files.write");
	assert_next_ruling(VERDICT_ASK, "network.ask");
	assert_next_ruling(VERDICT_ALLOW, "network.allow");
	assert_next_ruling(VERDICT_DENY, "egress.allow");
	assert_next_ruling(VERDICT_ALLOW, "");
	assert_recorded("plan.check", "allowed");
	assert_null(key_after(&broker, ""));
	assert_int_equal(core.taken + broker.runs.count, 0);
}

static void plan_with_a_denied_step_becomes_no_key(void **state)
{
	(void)state;
	bind_tenant(POLICY);
	expect_no(ASK_PLAN(true, list, push, { STEP_COMMAND, .words = STRINGS("rm") }),
		  REFUSED_BY_POLICY, "step 3 of the plan");
	assert_recorded("plan.mint", "refused");
	assert_null(key_after(&broker, ""));
	assert_true(expect_plan(ASK_PLAN(true, list)).facts.of_plan);
	assert_string_equal(reply.approval, "");
}

static void plans_key_allows_those_steps_and_cannot_plan_its_way_out(void **state)
{
	const struct step write = { STEP_WRITE, .words = STRINGS("/tmp/out") };
	const struct minted key = expect_plan(ASK_PLAN(true, list, write));

	(void)state;
	show_key(&key);
	expect_plan(ASK_PLAN(false, list, write, push, asked_host,
			     { STEP_COMMAND, list.words, .user = "root" },
			     { STEP_WRITE, .words = STRINGS("/tmp/other") },
			     { STEP_SECRET, .words = STRINGS("TOKEN") },
			     { STEP_VOLUME_READ, .words = STRINGS("data") }));
	assert_next_ruling(VERDICT_ALLOW, key.facts.id);
	assert_next_ruling(VERDICT_ALLOW, "");
	while (reply.rulings.len > 0)
		assert_next_ruling(VERDICT_DENY, key.facts.id);
}

static void plans_key_binds_what_is_done_in_its_sandbox(void **state)
{
	const struct minted key =
		expect_plan(ASK_PLAN(true, list, { STEP_WRITE, .words = STRINGS("/tmp/out") }));
	const struct {
		enum sandbox_action action;
		struct deed deed;
		bool allowed;
	} cases[] = {
		{ USE_EXEC, { DEED_COMMAND, .words = list.words }, true },
		{ USE_EXEC, { DEED_COMMAND, .words = STRINGS("ls\0/") }, false },
		{ USE_EXEC, { DEED_COMMAND, list.words, .cwd = STRINGS("/etc") }, false },
		{ USE_FILE_WRITE, { DEED_WRITE, .words = STRINGS("/tmp/out/a") }, true },
		{ USE_FILE_WRITE, { DEED_WRITE, .words = STRINGS("/tmp/a") }, false },
		{ USE_FILE_READ, { DEED_READ, .words = STRINGS("/etc/passwd") }, false },
	};

	(void)state;
	show_key(&key);

	const struct sandbox_record made = create();

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf deed = BUF_INIT(DEED_ENCODED_MAX);
		struct broker_msg m = { BROKER_ASK_USE, .use.action = cases[i].action };

		assert_int_equal(wire_encode(deed_fields, &cases[i].deed, &deed), 0);
		m.deed = buf_span(&deed);
		strcpy(m.use.pass.sandbox, made.id);
		if (cases[i].allowed)
			expect_with(BROKER_SANDBOX, ask_with(&m), 1);
		else
			expect_no(ask_with(&m), REFUSED_BY_POLICY, key.facts.id);
	}
}

static void plan_that_asks_waits_for_somebody_else(void **state)
{
	(void)state;
	bind_tenant(POLICY);

	const struct minted parent = mint("", 0);

	show_key(&parent);
	strcpy(caller.name, "tunnel");

	uint64_t id = ASK_PLAN(true, list, push);
	const char *approval = expect_held(id);

	assert_string_equal(deed_kind_name(approvals_find(&broker, approval)->approval.deed.kind),
			    "plan");
	expect_no(answer_as("app", approval, APPROVAL_APPROVE), REFUSED_FORBIDDEN, "");
	expect_with(BROKER_REPLY, answer_as("boss", approval, APPROVAL_DENY), 0);
	expect_no(id, REFUSED_NOT_APPROVED, "boss denied");
	assert_string_equal(key_after(&broker, "")->id, parent.facts.id);
	assert_null(key_after(&broker, parent.facts.id));
	assert_string_equal(approved(ASK_PLAN(true, list, push)).facts.parent, parent.facts.id);
	assert_recorded("plan.mint", "allowed");
	assert_string_equal(logbook_last("approval"), reply.approval);
}

static void approval_of_one_plan_is_no_use_for_another_or_a_second_key(void **state)
{
	(void)state;
	bind_tenant(POLICY);

	uint64_t id = ASK_PLAN(true, push);
	const char *approval = expect_held(id);

	hang_up(id);
	expect_with(BROKER_REPLY, answer_as("boss", approval, APPROVAL_APPROVE), 0);
	id = ASK_PLAN(true, push, push);
	expect_held(id);
	hang_up(id);
	assert_true(expect_plan(ASK_PLAN(true, push)).facts.of_plan);
	id = ASK_PLAN(true, push);
	expect_held(id);
	hang_up(id);
}

static void step_uses_its_approval_once_whatever_becomes_of_the_broker(void **state)
{
	const struct deed pushing = { DEED_COMMAND, .words = push.words };

	(void)state;
	bind_tenant(POLICY);

	const struct minted key = approved(ASK_PLAN(true, list, push, push));

	assert_false(spends(&key, &(struct deed){ DEED_COMMAND, .words = list.words }, 0));
	assert_false(spends(&key, &(struct deed){ DEED_COMMAND, push.words, .user = "root" }, 0));
	assert_true(spends(&key, &pushing, 0));
	restart();
	assert_true(spends(&key, &pushing, 0));
	restart();
	assert_false(spends(&key, &pushing, 0));
}

static void approved_host_does_not_clear_what_both_labels_hold(void **state)
{
	const struct deed connecting = { DEED_CONNECT, STRINGS("b.test"), .port = 443 };

	(void)state;
	bind_tenant(POLICY);

	const struct minted key = approved(ASK_PLAN(true, asked_host));

	assert_false(
		spends(&key, &(struct deed){ DEED_CONNECT, STRINGS("b.test"), .port = 80 }, 0));
	assert_false(spends(&key, &connecting, LABELS_ALL));
	assert_true(spends(&key, &connecting, LABEL_PRIVATE));
	assert_false(spends(&key, &connecting, 0));
}

static void explanation_knows_a_plans_steps(void **state)
{
	const struct minted key =
		expect_plan(ASK_PLAN(true, { STEP_WRITE, .words = STRINGS("/tmp/out") }));
	const struct span paths[] = { STRINGS("/tmp/out/a"), STRINGS("/tmp/a") };
	struct explanation e;

	(void)state;
	show_key(&key);
	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		const struct policy_request q = { POLICY_EXPLAIN,
						  .deed = { DEED_WRITE, .words = paths[i] } };

		expect_with(BROKER_REPLY, ask_body(BROKER_ASK_POLICY, policy_request_fields, &q),
			    0);
		assert_int_equal(wire_decode(explanation_fields, &e, answer.body), 0);
		assert_int_equal(e.ruling.verdict, i ? VERDICT_DENY : VERDICT_ALLOW);
		assert_int_equal(e.levels[0].ruling.verdict, e.ruling.verdict);
	}
	assert_contains(e.ruling.rule, "its plan has no such step");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		keyring_test(each_step_gets_a_verdict_and_its_rule_and_nothing_is_made),
		keyring_test(plan_with_a_denied_step_becomes_no_key),
		keyring_test(plans_key_allows_those_steps_and_cannot_plan_its_way_out),
		keyring_test(plans_key_binds_what_is_done_in_its_sandbox),
		keyring_test(plan_that_asks_waits_for_somebody_else),
		keyring_test(approval_of_one_plan_is_no_use_for_another_or_a_second_key),
		keyring_test(step_uses_its_approval_once_whatever_becomes_of_the_broker),
		keyring_test(approved_host_does_not_clear_what_both_labels_hold),
		keyring_test(explanation_knows_a_plans_steps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
