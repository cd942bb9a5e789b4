/* What the broker makes of runs and uses under rules for commands and files. */
#include "lib/msg/approval_msg.h"
#include "lib/msg/review_msg.h"
#include "supervisor/broker/policy/policies.h"
#include "supervisor/broker/policy/standing.h"
#include "supervisor/broker/policy/terms.h"
#include "tests/broker/scenery.h"

#define STRINGS(literal) span_of(literal, sizeof(literal))
#define COMMAND(literal) (&(struct deed){ DEED_COMMAND, .words = STRINGS(literal) })
#define deeds_test(name) cmocka_unit_test_setup_teardown(name, start_ruled, stop_ruled)

static int policies_dir;

static int start_ruled(void **state)
{
	if (start_scene(state) < 0)
		return -1;
	policies_dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	broker.policies = policies_open(policies_dir);
	return 0;
}

static int stop_ruled(void **state)
{
	close_fd(&policies_dir);
	return stop_scene(state);
}

static void rule(const char *text)
{
	cleanup_buf struct buf compiled = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	if (policy_compile(span_text(text), &compiled, NULL, &err) < 0 ||
	    policies_put(broker.policies, "acme", buf_span(&compiled), span_text(text), &err) < 0)
		fail_msg("%s", err.text);
}

static struct span encoded(wire_fn *fields, const void *message)
{
	static struct buf bytes = { .max = BODY_BYTES_MAX };

	bytes.len = 0;
	if (message)
		assert_int_equal(wire_encode(fields, message, &bytes), 0);
	return buf_span(&bytes);
}

static uint64_t ask_deed(const char *sandbox, struct sandbox_use use, const struct deed *deed)
{
	strcpy(use.pass.sandbox, sandbox);
	return ask_with(&(struct broker_msg){ BROKER_ASK_USE, .use = use,
					      .deed = encoded(deed_fields, deed) });
}

static uint64_t ask_exec(const char *sandbox, const struct deed *deed)
{
	return ask_deed(sandbox, (struct sandbox_use){ .action = USE_EXEC }, deed);
}

static uint64_t ask_port(const char *sandbox, uint16_t port, const struct deed *deed)
{
	return ask_deed(sandbox, (struct sandbox_use){ USE_PORT, .port = port }, deed);
}

static uint64_t ask_run(const char *template, const struct deed *deed)
{
	struct broker_msg m = { BROKER_ASK_RUN, .deed = encoded(deed_fields, deed) };

	strcpy(m.run.template, template);
	return ask_with(&m);
}

static struct terms terms_in_answer(void)
{
	struct terms terms;

	assert_int_equal(wire_decode(terms_fields, &terms, answer.terms), 0);
	return terms;
}

static struct terms expect_terms(uint64_t id)
{
	expect_with(BROKER_SANDBOX, id, 1);
	return terms_in_answer();
}

static void approve_held(uint64_t id)
{
	struct approval_request q = { .action = APPROVAL_APPROVE };
	struct peer asker = caller;

	expect(BROKER_HELD, id);
	strcpy(q.id, answer.held.approval);
	strcpy(caller.role, "approver");
	strcpy(caller.name, "boss");
	expect(BROKER_REPLY,
	       ask_with(&(struct broker_msg){ BROKER_ASK_APPROVAL,
					      .body = encoded(approval_request_fields, &q) }));
	caller = asker;
	turn();
}

static void terms_come_only_with_rules_and_name_what_was_judged(void **state)
{
	struct sandbox_record box = create();

	(void)state;
	rule("cpus: 8");
	expect_with(BROKER_SANDBOX, ask_exec(box.id, NULL), 1);
	assert_int_equal(answer.terms.len, 0);
	rule("commands: {allow: [ls], env: [CI]}\nfiles: {execute: [/bin]}\npreset: strict");

	struct terms terms = expect_terms(ask_exec(box.id, COMMAND("ls")));

	assert_true(terms.pinned && !terms.approved && terms.feeds == 0);
	assert_true(span_equal(terms.argv, STRINGS("ls")) &&
		    span_equal(terms.passed, STRINGS("CI")));
	assert_int_equal(terms.layer_count, 2);
	assert_true(span_equal(terms.layers[0].paths[MAY_EXECUTE], STRINGS("/bin")));
	assert_contains(logbook_last("rule"), "commands.allow");
	expect_no(ask_exec(box.id, COMMAND("rm")), REFUSED_BY_POLICY, "has no rule for it");
	assert_contains(logbook_last("rule"), "tenant acme, line 1");
}

static void deed_that_is_left_out_passes_no_rule(void **state)
{
	struct sandbox_record box = create();

	(void)state;
	rule("commands: {otherwise: allow}");
	expect_terms(ask_exec(box.id, COMMAND("rm")));
	expect_no(ask_exec(box.id, NULL), REFUSED_BY_POLICY, "16 KiB");
	expect_no(ask_run("", NULL), REFUSED_BY_POLICY, "16 KiB");
}

static void interpreters_port_counts_as_code_and_cannot_be_confined(void **state)
{
	const struct deed cell = { DEED_CODE, .words = STRINGS("python\0pass") };
	struct sandbox_record box = create();

	(void)state;
	rule("commands: {ports: [80, 49999]}");
	expect_with(BROKER_SANDBOX, ask_port(box.id, 80, NULL), 1);
	expect_no(ask_port(box.id, 81, NULL), REFUSED_BY_POLICY, "under ports");
	expect_no(ask_port(box.id, INTERPRETER_PORT, NULL), REFUSED_BY_POLICY, "code: allow");
	rule("commands: {code: ask}");
	expect_no(ask_port(box.id, INTERPRETER_PORT, NULL), REFUSED_BY_POLICY, "an approver");
	expect_with(BROKER_SANDBOX,
		    ask_port(box.id, INTERPRETER_PORT, &(struct deed){ .kind = DEED_CODE }), 1);

	uint64_t id = ask_port(box.id, INTERPRETER_PORT, &cell);

	approve_held(id);
	assert_true(expect_terms(id).approved);
	rule("commands: {code: allow}");
	expect_with(BROKER_SANDBOX, ask_port(box.id, INTERPRETER_PORT, NULL), 1);
	rule("preset: strict");
	expect_no(ask_port(box.id, INTERPRETER_PORT, &cell), REFUSED_BY_POLICY, "cannot confine");
}

static void input_is_for_the_kinds_of_command_that_are_open(void **state)
{
	const struct sandbox_use input = { .action = USE_PROCESS_INPUT };
	const struct deed data = { .kind = DEED_INPUT };
	struct sandbox_record box = create();

	(void)state;
	rule("commands: {otherwise: allow}");
	expect_no(ask_deed(box.id, input, &data), REFUSED_BY_POLICY, "stdin: allow");
	assert_int_equal(expect_terms(ask_deed(box.id, input, NULL)).feeds, 0);
	rule("commands: {terminals: ask}");
	assert_int_equal(expect_terms(ask_deed(box.id, input, &data)).feeds,
			 FEEDS_APPROVED_TERMINAL);
	rule("commands: {stdin: allow}");
	assert_int_equal(expect_terms(ask_deed(box.id, input, &data)).feeds, FEEDS_PIPE);
}

static void approved_run_is_bound_to_its_template(void **state)
{
	(void)state;
	rule("commands: {ask: [ls]}");

	uint64_t first = ask_run("base", COMMAND("ls"));

	expect(BROKER_HELD, first);

	struct broker_msg held = answer;
	uint64_t other = ask_run("tiny", COMMAND("ls"));

	expect(BROKER_HELD, other);
	assert_string_not_equal(answer.held.approval, held.held.approval);
	hang_up(first);
	hang_up(other);
	first = ask_run("base", COMMAND("ls"));
	approve_held(first);
	offer(1, BASE, false);
	expect_grant(first, 1, START_RESTORE);
	assert_true(terms_in_answer().approved);
	assert_string_equal(logbook_last("approval"), held.held.approval);
}

static void run_that_has_waited_meets_the_policy_of_its_grant(void **state)
{
	uint64_t denied = ask_run("", COMMAND("rm")), pinned = ask_run("", COMMAND("ls"));

	(void)state;
	rule("commands: {allow: [ls]}");
	offer(1, BASE, false);
	expect_no(denied, REFUSED_BY_POLICY, "has no rule for it");
	expect_grant(pinned, 1, START_RESTORE);
	assert_true(terms_in_answer().pinned);
}

static uint64_t ask_review(const char *sandbox, struct review_request q)
{
	strcpy(q.sandbox, sandbox);
	return ask_with(&(struct broker_msg){ BROKER_ASK_REVIEW,
					      .body = encoded(review_request_fields, &q) });
}

static void new_policy_has_open_streams_reviewed(void **state)
{
	const struct review_request shell = { .feeds = FEEDS_UNPINNED };
	struct sandbox_record box = create();

	(void)state;
	expect(BROKER_REPLY, ask_review(box.id, shell));
	rule("commands: {ports: [80], stdin: allow}");
	standings_review(&broker, "acme");
	expect(BROKER_REVIEW, 0);
	assert_string_equal(answer.peer.tenant, "acme");
	expect(BROKER_REPLY, ask_review(box.id, (struct review_request){ .port = 80 }));
	expect(BROKER_REPLY, ask_review(box.id, (struct review_request){ .feeds = FEEDS_PIPE }));
	expect_no(ask_review(box.id, shell), REFUSED_BY_POLICY, "no more input");
	expect_no(ask_review(box.id, (struct review_request){ .port = 81 }), REFUSED_BY_POLICY,
		  "under ports");
	assert_recorded("stream.keep", "refused");
}

static void placeholder_is_pinned_only_under_a_name_that_steers_nothing(void **state)
{
	struct refusal obstacle;
	struct authority a;

	(void)state;
	rule("commands: {allow: [ls]}");
	policies_authority(broker.policies, "acme", &a);
	assert_true(terms_make(&a, COMMAND("ls"), false,
			       STRINGS("BASH_ENV=p\0GITHUB_TOKEN=p\0PATH=A_KEY"), &answer.terms,
			       &obstacle));
	assert_true(span_equal(terms_in_answer().variables, STRINGS("GITHUB_TOKEN=p")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		deeds_test(terms_come_only_with_rules_and_name_what_was_judged),
		deeds_test(deed_that_is_left_out_passes_no_rule),
		deeds_test(interpreters_port_counts_as_code_and_cannot_be_confined),
		deeds_test(input_is_for_the_kinds_of_command_that_are_open),
		deeds_test(approved_run_is_bound_to_its_template),
		deeds_test(run_that_has_waited_meets_the_policy_of_its_grant),
		deeds_test(new_policy_has_open_streams_reviewed),
		deeds_test(placeholder_is_pinned_only_under_a_name_that_steers_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
