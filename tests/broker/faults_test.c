/*
 * The broker's work, while each of its allocations and calls on files fails in turn. Every question
 * gets one answer, nothing is allowed unrecorded, and the next broker finds the old or the new.
 */
#include "tests/support/faults.h"

#include "lib/audit/chain.h"
#include "lib/msg/policy_msg.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/network/vault.h"
#include "supervisor/broker/storage/record.h"

#define FAULTS (FAULT_MEMORY | FAULT_FILE)

static bool harming;

/* The scenery reads records with the broker's own function. */
static int parse_unharmed(struct span bytes, const char *tenant, struct record *out,
			  struct error *err)
{
	faults_end();

	int r = record_parse(bytes, tenant, out, err);

	if (harming)
		faults_begin();
	return r;
}

#define record_parse parse_unharmed
#include "tests/broker/keyring.h"

static struct vault vault;
static struct error err;

/* No test here outlives the machine. */
int fsync(int fd)
{
	(void)fd;
	return 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

static void open_state(void)
{
	broker.vault = &vault;
	assert_int_equal(vault_open(&vault, broker.state_dir, &err), 0);
	assert_non_null(broker.policies = policies_open(broker.state_dir));
}

static void begin_round(void **state)
{
	assert_int_equal(start_keyring(state), 0);
	on_new_broker = open_state;
	open_state();
}

static void next_broker(void)
{
	vault_close(&vault);
	restart();
}

static void end_round(void **state)
{
	struct audit_chain chain = { 0 };

	for (const char *line = text_of("log"), *end; *line; line = end + 1) {
		assert_non_null(end = strchr(line, '\n'));
		audit_chain_add(&chain, span_of(line, end - line));
	}
	assert_int_equal(chain.fault_count + chain.torn_lines, 0);
	assert_int_equal(chain.last.seq, logbook.last_seq);
	vault_close(&vault);
	assert_int_equal(stop_keyring(state), 0);
}

/* Whether it was allowed, with an answer of that type. A broker that has broken gives none. */
static bool ask_harmed(struct broker_msg m, enum broker_msg_type type)
{
	harming = true;
	faults_begin();
	played(ask_with(&m));
	faults_end();
	harming = false;
	played(0);
	if (broker.broken)
		return false;
	if (hear() != 0)
		fail_msg("no answer after %s failed", fault_struck());
	assert_int_equal(answer.id, m.id);
	if (answer.type == BROKER_REFUSAL)
		assert_true(fault_struck() && answer.refusal.message[0]);
	else
		assert_int_equal(answer.type, type);
	return answer.type == type;
}

static bool ask_body_harmed(enum broker_msg_type type, wire_fn *fields, const void *question)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	assert_int_equal(wire_encode(fields, question, &body), 0);
	return ask_harmed((struct broker_msg){ type, .body = buf_span(&body) }, BROKER_REPLY);
}

static uint64_t offer_slot(void)
{
	struct core_msg m = { CORE_OFFER, .slot.serial = free_serial("") };
	cleanup_fds struct channel_fds lent = make_slot(m.slot.serial);

	guests[m.slot.serial].awake = true;
	strcpy(m.slot.sandbox, guests[m.slot.serial].id);
	core_says(&m, &lent);
	return m.slot.serial;
}

static void run_is_granted_only_on_record_and_with_its_terms(void **state)
{
	SWEEP(FAULTS) {
		begin_round(state);
		bind_tenant("files: {read: [/usr]}");

		uint64_t serial = offer_slot();
		struct broker_msg m = { BROKER_ASK_RUN, .run.command = "true" };

		if (ask_harmed(m, BROKER_GRANT)) {
			assert_true(granted.count == GRANT_FDS && answer.terms.len > 0);
			assert_string_equal(logbook_last("sandbox"), guests[serial].id);
			assert_contains(text_of("log"), "\"outcome\":\"allowed\"");
		}
		end_round(state);
	}
}

static void run_that_a_policy_forbids_is_never_granted(void **state)
{
	SWEEP(FAULTS) {
		begin_round(state);
		bind_tenant("templates: [other]");
		offer_slot();
		faults_begin();
		played(ask_with(&(struct broker_msg){ BROKER_ASK_RUN, .run.command = "true" }));
		faults_end();
		expect(BROKER_REFUSAL, last_id);
		end_round(state);
	}
}

static void sandbox_that_is_made_outlasts_the_broker(void **state)
{
	SWEEP(FAULTS) {
		begin_round(state);
		allow("a.test");

		uint64_t serial = offer_slot();
		struct broker_msg m = { BROKER_ASK_CREATE, .order = order,
					.wish = buf_span(&wish_bytes) };
		bool made = ask_harmed(m, BROKER_SANDBOX) &&
			    ask_harmed((struct broker_msg){ BROKER_ASK_KEEP, .create_id = last_id },
				       BROKER_SANDBOX);

		assert_int_equal(core.records[serial].count, made);
		next_broker();
		if (made) {
			assert_state(guests[serial].id, "running");
			assert_memory_equal(network_of(guests[serial].id)->allow.data, "a.test", 7);
		}
		end_round(state);
	}
}

/* One that cannot keep up with the depot ends, and core starts the next. */
static void expect_resumable(const char *sandbox)
{
	if (broker.broken)
		next_broker();
	broker_may_break = false;
	play_out();
	resume(sandbox);
	assert_state(sandbox, "running");
}

static void pause_that_fails_loses_no_sandbox(void **state)
{
	SWEEP(FAULTS) {
		begin_round(state);

		struct sandbox_record made = create();
		struct broker_msg m = { BROKER_ASK_STORAGE,
					.storage = { STORAGE_PAUSE, .kind = ITEM_PAUSED } };

		strcpy(m.storage.sandbox, made.id);
		broker_may_break = true;
		if (ask_harmed(m, BROKER_SANDBOX))
			assert_state(made.id, "paused");
		expect_resumable(made.id);
		end_round(state);
	}
}

static void resume_that_fails_loses_no_sandbox(void **state)
{
	SWEEP(FAULTS) {
		begin_round(state);

		struct sandbox_record made = create_paused();
		struct broker_msg m = { BROKER_ASK_USE,
					.use = { USE_CONNECT, .life_ms = LIFE_MS } };

		strcpy(m.use.pass.sandbox, made.id);
		broker_may_break = true;
		if (ask_harmed(m, BROKER_SANDBOX))
			assert_state(made.id, "running");
		expect_resumable(made.id);
		end_round(state);
	}
}

static struct broker_msg secret_put(const char *value)
{
	return (struct broker_msg){ BROKER_ASK_SECRET,
				    .secret = { SECRET_PUT, .name = "a", .value = span_text(value),
						.hosts = span_of("a.test", sizeof("a.test")) } };
}

static bool secret_is(const char *value)
{
	return span_equal(vault_find(&vault, "acme", "a")->value, span_text(value));
}

static void secret_is_the_old_or_the_new(void **state)
{
	SWEEP(FAULTS) {
		struct broker_msg first = secret_put("old");

		begin_round(state);
		expect_with(BROKER_SECRETS, ask_with(&first), 0);

		bool put = ask_harmed(secret_put("new"), BROKER_SECRETS),
		     in_force = secret_is("new");

		assert_true(in_force || (!put && secret_is("old")));
		next_broker();
		assert_true(secret_is(in_force ? "new" : "old"));
		end_round(state);
	}
}

static void key_that_was_minted_outlasts_the_broker(void **state)
{
	SWEEP(FAULTS) {
		struct key_request q = { KEY_MINT, .order = new_order(LIFE_MS),
					 .policy = compiled("templates: [base]") };
		struct peer holder = { .tenant = "acme" };

		strcpy(holder.key, q.order.digest);
		begin_round(state);

		bool minted = ask_body_harmed(BROKER_ASK_KEY, key_request_fields, &q);

		assert_int_equal(key_of_peer(&broker, &holder) != NULL, minted);
		next_broker();
		assert_true(!minted || key_of_peer(&broker, &holder));
		end_round(state);
	}
}

static void key_that_was_revoked_stays_so(void **state)
{
	SWEEP(FAULTS) {
		struct key_request q = { .action = KEY_REVOKE };

		begin_round(state);
		strcpy(q.id, mint("templates: [base]", LIFE_MS).facts.id);

		bool revoked = ask_body_harmed(BROKER_ASK_KEY, key_request_fields, &q);

		next_broker();
		assert_false(revoked && key_by_id(&broker, q.id));
		end_round(state);
	}
}

static bool policy_is(const char *text)
{
	struct authority a;

	policies_authority(broker.policies, "acme", &a);
	return a.count == 1 && span_equal(a.levels[0].policy, compiled(text));
}

static void policy_is_the_old_or_the_new(void **state)
{
	static const char old[] = "templates: [old]", new[] = "templates: [new]";

	SWEEP(FAULTS) {
		begin_round(state);
		bind_tenant(old);
		strcpy(caller.role, "operator");

		struct policy_request q = { POLICY_APPLY, .source = { "acme", true, compiled(new),
								      span_text(new) } };
		bool put = ask_body_harmed(BROKER_ASK_POLICY, policy_request_fields, &q);
		bool in_force = policy_is(new);

		assert_true(in_force || (!put && policy_is(old)));
		next_broker();
		assert_true(policy_is(new) || (!in_force && policy_is(old)));
		end_round(state);
	}
}

static void policy_that_cannot_be_read_is_not_taken_for_none(void **state)
{
	begin_round(state);
	bind_tenant("templates: [base]");
	SWEEP(FAULTS) {
		struct authority a;

		faults_begin();

		struct policies *read = policies_open(broker.state_dir);

		faults_end();
		policies_authority(read, "acme", &a);
		assert_true(!read || a.count > 0);
		policies_free(read);
	}
	end_round(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(run_is_granted_only_on_record_and_with_its_terms),
		cmocka_unit_test(run_that_a_policy_forbids_is_never_granted),
		cmocka_unit_test(sandbox_that_is_made_outlasts_the_broker),
		cmocka_unit_test(pause_that_fails_loses_no_sandbox),
		cmocka_unit_test(resume_that_fails_loses_no_sandbox),
		cmocka_unit_test(secret_is_the_old_or_the_new),
		cmocka_unit_test(key_that_was_minted_outlasts_the_broker),
		cmocka_unit_test(key_that_was_revoked_stays_so),
		cmocka_unit_test(policy_is_the_old_or_the_new),
		cmocka_unit_test(policy_that_cannot_be_read_is_not_taken_for_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
