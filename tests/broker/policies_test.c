/* Who may apply and read a policy, and what the next broker finds. */
#include "supervisor/broker/policy/policies.h"

#include "lib/msg/policy_msg.h"
#include "lib/policy/clause.h"
#include "tests/broker/stage.h"

#define policy_test(name) cmocka_unit_test_setup_teardown(name, open_store, close_store)
#define ONLY_BASE "# for the test\ntemplates: [base]\n"

static int dir;

static void load_store(void)
{
	policies_free(broker.policies);
	broker.state_dir = dir;
	broker.policies = policies_open(dir);
}

static int open_store(void **state)
{
	if (start(state) < 0 || mkdir("secrets", 0700) < 0)
		return -1;
	dir = open("secrets", O_RDONLY);
	load_store();
	return 0;
}

static int close_store(void **state)
{
	close_fd(&dir);
	return stop(state);
}

static void ask_as(const char *role, enum policy_action action, const char *tenant,
		   const char *text)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX), body = BUF_INIT(BODY_BYTES_MAX);
	struct policy_request q = { action, .source.text = span_text(text), .name = "tiny" };
	struct peer peer = caller;
	struct error err;

	assert_int_equal(policy_compile(span_text(text), &policy, NULL, &err), 0);
	q.source.policy = buf_span(&policy);
	strcpy(q.source.tenant, tenant);
	strcpy(peer.role, role);
	assert_int_equal(wire_encode(policy_request_fields, &q, &body), 0);
	gateway_says(&(struct broker_msg){ BROKER_ASK_POLICY, 1, peer, .body = buf_span(&body) });
}

/* A change may also have the gateway review its streams. */
static void expect_reply(wire_fn *fields, void *message)
{
	do
		assert_int_equal(hear(), 0);
	while (answer.type == BROKER_REVIEW);
	assert_int_equal(answer.type, BROKER_REPLY);
	assert_int_equal(wire_decode(fields, message, answer.body), 0);
}

static struct policy_source done_as(const char *role, enum policy_action action, const char *tenant,
				    const char *text)
{
	struct policy_source source;

	ask_as(role, action, tenant, text);
	expect_reply(policy_source_fields, &source);
	return source;
}

static struct ruling on_tiny(const char *tenant)
{
	struct authority a;

	policies_authority(broker.policies, tenant, &a);
	return policy_judge_name(&a, NAMED_TEMPLATE, "tiny");
}

static void only_an_operator_changes_a_policy(void **state)
{
	(void)state;
	for (enum policy_action action = POLICY_APPLY; action <= POLICY_REMOVE; action++) {
		ask_as("client", action, "acme", ONLY_BASE);
		expect_refusal(1, REFUSED_FORBIDDEN, false, "operator");
		ask_as("auditor", action, "", ONLY_BASE);
		expect_refusal(1, REFUSED_FORBIDDEN, false, "operator");
		assert_int_equal(on_tiny("acme").verdict,
				 action == POLICY_APPLY ? VERDICT_ALLOW : VERDICT_DENY);
		assert_int_equal(done_as("operator", action, "acme", ONLY_BASE).exists,
				 action == POLICY_APPLY);
		assert_string_equal(logbook_last("for_tenant"), "acme");
	}
	assert_string_equal(logbook_last("action"), "policy.remove");
	load_store();
	assert_int_equal(on_tiny("acme").verdict, VERDICT_ALLOW);
	ask_as("operator", POLICY_APPLY, "../x", ONLY_BASE);
	expect_refusal(1, REFUSED_INVALID, false, "a tenant's name");
}

static void a_tenant_reads_only_its_own(void **state)
{
	(void)state;
	done_as("operator", POLICY_APPLY, "", "cpus: 1");
	assert_false(done_as("client", POLICY_SHOW, "", "").exists);
	done_as("operator", POLICY_APPLY, "acme", ONLY_BASE);
	assert_true(span_equal(done_as("auditor", POLICY_SHOW, "", "").text, span_text(ONLY_BASE)));
	assert_true(
		span_equal(done_as("operator", POLICY_SHOW, "", "").text, span_text("cpus: 1")));
	ask_as("client", POLICY_SHOW, "other", "");
	expect_refusal(1, REFUSED_FORBIDDEN, false, "another tenant");
	ask_as("client", POLICY_EXPLAIN, "other", "");
	expect_refusal(1, REFUSED_FORBIDDEN, false, "another tenant");
	ask_as("approver", POLICY_SHOW, "", "");
	expect_refusal(1, REFUSED_FORBIDDEN, false, "role");
}

static void an_explanation_has_each_level_and_agrees_with_a_run(void **state)
{
	struct explanation e;

	(void)state;
	done_as("operator", POLICY_APPLY, "", "templates: [\"*\"]");
	done_as("operator", POLICY_APPLY, "acme", ONLY_BASE);
	ask_as("client", POLICY_EXPLAIN, "", "cpus: 1");
	expect_reply(explanation_fields, &e);
	assert_int_equal(e.count, 3);
	assert_string_equal(e.levels[0].ruling.rule, "node, line 1: templates \"*\"");
	assert_string_equal(e.ruling.rule, "tenant acme, line 2: templates does not list it");
	assert_string_equal(e.levels[2].ruling.rule, "");
	ask(BROKER_ASK_RUN, 2, "tiny");
	expect_refusal(2, REFUSED_BY_POLICY, false, e.ruling.rule);
	ask_as("operator", POLICY_EXPLAIN, "other", "");
	expect_reply(explanation_fields, &e);
	assert_true(e.count == 1 && e.ruling.verdict == VERDICT_ALLOW);
}

static void a_file_that_cannot_be_read_allows_nothing_until_it_is_applied(void **state)
{
	(void)state;
	done_as("operator", POLICY_APPLY, "acme", "templates: [tiny]");
	load_store();
	assert_string_equal(on_tiny("acme").rule, "tenant acme, line 1: templates \"tiny\"");
	assert_int_equal(link("secrets/acme.policy", "secrets/other.policy"), 0);
	load_store();
	assert_contains(on_tiny("other").rule, "damaged");
	assert_int_equal(truncate("secrets/acme.policy", 90), 0);
	load_store();
	assert_int_equal(on_tiny("acme").verdict, VERDICT_DENY);
	assert_int_equal(on_tiny("third").verdict, VERDICT_ALLOW);
	assert_true(span_equal(done_as("client", POLICY_SHOW, "", "").policy, policy_damaged()));
	done_as("operator", POLICY_APPLY, "acme", "templates: [tiny]");
	assert_int_equal(on_tiny("acme").verdict, VERDICT_ALLOW);
	write_file("secrets/@node.policy", "");
	load_store();
	assert_int_equal(on_tiny("third").verdict, VERDICT_DENY);
}

static void the_old_policy_stays_if_the_new_cannot_be_written_or_recorded(void **state)
{
	(void)state;
	done_as("operator", POLICY_APPLY, "acme", ONLY_BASE);
	logbook_set_full(true);
	ask_as("operator", POLICY_APPLY, "acme", "cpus: 1");
	expect(BROKER_REFUSAL, 1);
	logbook_set_full(false);
	assert_int_equal(mkdir("secrets/state.new", 0700), 0);
	ask_as("operator", POLICY_APPLY, "acme", "cpus: 1");
	expect_refusal(1, REFUSED_NOT_READY, true, "the old policy is still in force");
	assert_int_equal(on_tiny("acme").verdict, VERDICT_DENY);
	broker.state_dir = -1;
	ask_as("operator", POLICY_APPLY, "acme", "cpus: 1");
	expect_refusal(1, REFUSED_NOT_READY, true, "state disk is missing");
}

static void the_tenants_that_have_one_are_limited(void **state)
{
	struct error err;
	char name[16];

	(void)state;
	policies_free(broker.policies);
	broker.policies = policies_open(-1);
	for (int i = 0; i < TENANT_POLICIES_MAX; i++) {
		sprintf(name, "t%d", i);
		assert_int_equal(policies_put(broker.policies, name, policy_damaged(),
					      span_text(""), &err),
				 0);
	}
	ask_as("operator", POLICY_APPLY, "acme", ONLY_BASE);
	expect_refusal(1, REFUSED_CONFLICT, false, "at most 1024 tenants");
	done_as("operator", POLICY_APPLY, "", "cpus: 1");
	done_as("operator", POLICY_APPLY, "t7", "cpus: 1");
	assert_true(on_tiny("t7").verdict == VERDICT_ALLOW &&
		    on_tiny("t70").verdict == VERDICT_DENY);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		policy_test(only_an_operator_changes_a_policy),
		policy_test(a_tenant_reads_only_its_own),
		policy_test(an_explanation_has_each_level_and_agrees_with_a_run),
		policy_test(a_file_that_cannot_be_read_allows_nothing_until_it_is_applied),
		policy_test(the_old_policy_stays_if_the_new_cannot_be_written_or_recorded),
		policy_test(the_tenants_that_have_one_are_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
