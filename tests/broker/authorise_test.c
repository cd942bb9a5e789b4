#include "supervisor/broker/access/authorise.h"

#include "tests/broker/logbook.h"

#define ALLOWED REFUSAL_REASONS
#define X16 "xxxxxxxxxxxxxxxx"

static const struct peer client = { "app", "acme", "client", "0a", UINT64_MAX, .issuer = "c1" };
static const struct peer operator= { "me", "acme", "Operator", "0b", UINT64_MAX, .issuer = "c1" };
static const struct operation run = { OPERATION_RUN, &client, "base", "true", .sandbox = "n1x" };
static struct refusal refusal;
static struct trust trust;
static int syncs, sync_result;

/* Replaces the real one, to be counted and to fail. */
int fdatasync(int fildes)
{
	(void)fildes;
	syncs += logbook_last("action")[0] != '\0';
	errno = EIO;
	return sync_result;
}

static bool ask_admin(const struct peer *peer, enum admin_action action)
{
	struct operation op = { OPERATION_ADMIN, peer, .action = action, .detail = "what" };

	return authorise(&logbook, &trust, &op, &refusal);
}

static void certificate_decides_and_each_decision_is_recorded(void **state)
{
	static const struct {
		const char *tenant, *role;
		uint64_t not_after_s;
		enum refusal_reason reason;
		const char *cause;
	} cases[] = {
		{ "Acme Inc._-1", "Operator", UINT64_MAX, ALLOWED, "absent" },
		{ X16 X16 X16 X16, "client", UINT64_MAX, ALLOWED, "absent" },
		{ X16 X16 X16 X16 "x", "client", UINT64_MAX, REFUSED_FORBIDDEN, "1 to 64" },
		{ "", "client", UINT64_MAX, REFUSED_FORBIDDEN, "O must" },
		{ "a/b", "client", UINT64_MAX, REFUSED_FORBIDDEN, "O must" },
		{ "acme", "", UINT64_MAX, REFUSED_FORBIDDEN, "OU must" },
		{ "acme", "clients", UINT64_MAX, REFUSED_FORBIDDEN, "OU must" },
		{ "acme", "operator", 1, REFUSED_EXPIRED, "expired" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct peer peer = { .not_after_s = cases[i].not_after_s };
		bool allowed = cases[i].reason == ALLOWED;
		struct operation op = run;

		strcpy(peer.tenant, cases[i].tenant);
		strcpy(peer.role, cases[i].role);
		op.peer = &peer;
		refusal.reason = ALLOWED;
		assert_int_equal(authorise(&logbook, &trust, &op, &refusal), allowed);
		assert_int_equal(refusal.reason, cases[i].reason);
		assert_int_equal(logbook.last_seq, i + 1);
		assert_string_equal(logbook_last("tenant"), cases[i].tenant);
		assert_string_equal(logbook_last("outcome"), allowed ? "allowed" : "refused");
		assert_string_equal(logbook_last("sandbox"), allowed ? "n1x" : "absent");
		assert_contains(logbook_last("reason"), cases[i].cause);
	}
}

static void status_is_recorded_only_when_refused(void **state)
{
	const struct peer stranger = { .not_after_s = UINT64_MAX };

	(void)state;
	assert_true(authorise(&logbook, &trust, &(struct operation){ .peer = &client }, &refusal));
	assert_string_equal(text_of("log"), "");
	assert_false(
		authorise(&logbook, &trust, &(struct operation){ .peer = &stranger }, &refusal));
	assert_string_equal(logbook_last("action"), "node");
}

static void obstacle_is_told_only_to_one_who_is_welcome(void **state)
{
	struct operation op = run;

	(void)state;
	op.obstacle = &(struct refusal){ REFUSED_NO_TEMPLATE, "this node has base" };
	assert_false(authorise(&logbook, &trust, &op, &refusal));
	assert_int_equal(refusal.reason, REFUSED_NO_TEMPLATE);
	op.peer = &(struct peer){ .not_after_s = UINT64_MAX };
	assert_false(authorise(&logbook, &trust, &op, &refusal));
	assert_int_equal(refusal.reason, REFUSED_FORBIDDEN);
}

/* Or a client could be refused, or act, without a record. */
static void longest_and_wildest_text_is_still_recorded(void **state)
{
	struct broker_msg m = { .type = BROKER_ASK_RUN };
	struct operation op = { OPERATION_RUN, &m.peer, m.run.template, .command = m.run.command };
	char *const texts[] = { m.peer.name, m.peer.tenant, m.peer.role };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		memset(texts[i], 0xff, sizeof(m.peer.name) - 1);
	memset(m.run.template, 0xc3, sizeof(m.run.template) - 1);
	memset(m.run.command, 0x1b, sizeof(m.run.command) - 1);
	assert_false(authorise(&logbook, &trust, &op, &refusal));
	assert_string_equal(logbook_last("command"), m.run.command);
}

static void only_an_operator_administers_and_a_change_is_synced_first(void **state)
{
	static const struct {
		const char *name;
		int syncs;
	} wanted[ADMIN_ACTIONS] = {
		{ "config.get", 0 },
		{ "config.apply", 1 },
		{ "config.confirm", 1 },
		{ "certificate.get", 0 },
		{ "certificate.set", 1 },
		{ "revocations.get", 0 },
		{ "revoke", 1 },
		{ "reboot", 1 },
		{ "poweroff", 1 },
		{ "selftest", 1 },
		{ "update.start", 1 },
		{ "update.rollback", 1 },
		{ "drain.get", 0 },
		{ "drain", 1 },
		{ "drain.end", 1 },
		{ "update.write", 1 },
		{ "unlock", 1 },
		{ "disk_key.change", 1 },
		{ "logs", 0 },
		{ "support", 0 },
	};

	(void)state;
	for (int action = 0; action < ADMIN_ACTIONS; action++) {
		syncs = 0;
		assert_false(ask_admin(&client, action));
		assert_int_equal(refusal.reason, REFUSED_FORBIDDEN);
		assert_contains(refusal.message, "role operator");
		assert_string_equal(logbook_last("action"), wanted[action].name);
		assert_string_equal(logbook_last("outcome"), "refused");
		assert_true(ask_admin(&operator, action));
		assert_string_equal(logbook_last("action"), wanted[action].name);
		assert_string_equal(logbook_last("outcome"), "allowed");
		assert_string_equal(logbook_last("detail"), "what");
		assert_string_equal(logbook_last("issuer"), "c1");
		assert_int_equal(syncs, wanted[action].syncs);
	}
}

static void without_a_log_an_operator_can_recover_and_the_console_says_so(void **state)
{
	cleanup_close int console = dup(STDERR_FILENO);
	char said[8192] = "";
	bool allowed[ADMIN_ACTIONS], stranger_allowed = false;
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	dup2(ends[1], STDERR_FILENO);
	logbook_set_full(true);
	for (int action = 0; action < ADMIN_ACTIONS; action++) {
		allowed[action] = ask_admin(&operator, action);
		stranger_allowed |= ask_admin(&client, action);
	}
	logbook_set_full(false);
	dup2(console, STDERR_FILENO);
	close(ends[1]);
	assert_true(read(ends[0], said, sizeof(said) - 1) > 0);
	close(ends[0]);
	for (int action = 0; action < ADMIN_ACTIONS; action++)
		assert_int_equal(allowed[action], action != ADMIN_SELFTEST);
	assert_false(stranger_allowed);
	assert_contains(said, "revoke by the Operator me (serial 0b) goes ahead unrecorded: what");
	assert_contains(said, "poweroff by the Operator");
}

static void change_whose_record_does_not_reach_the_disk_is_not_on_record(void **state)
{
	(void)state;
	sync_result = -1;

	bool allowed = ask_admin(&operator, ADMIN_SELFTEST);

	sync_result = 0;
	assert_false(allowed);
	assert_int_equal(refusal.reason, REFUSED_UNRECORDED);
	assert_string_equal(text_of("log"), "");
	assert_true(ask_admin(&operator, ADMIN_SELFTEST));
}

static void revoked_operator_cannot_even_recover(void **state)
{
	(void)state;
	trust.revoked[0] = (struct revocation){ "c1", "0b" };
	trust.revoked_count = 1;
	assert_false(ask_admin(&operator, ADMIN_REBOOT));
	assert_int_equal(refusal.reason, REFUSED_REVOKED);
	assert_contains(logbook_last("reason"), "revoked");
	assert_true(authorise(&logbook, &trust, &run, &refusal));
	strcpy(trust.revoked[0].issuer, "c2");
	assert_true(ask_admin(&operator, ADMIN_REBOOT));
	trust.revoked_count = 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		logbook_test(certificate_decides_and_each_decision_is_recorded),
		logbook_test(status_is_recorded_only_when_refused),
		logbook_test(obstacle_is_told_only_to_one_who_is_welcome),
		logbook_test(longest_and_wildest_text_is_still_recorded),
		logbook_test(only_an_operator_administers_and_a_change_is_synced_first),
		logbook_test(without_a_log_an_operator_can_recover_and_the_console_says_so),
		logbook_test(change_whose_record_does_not_reach_the_disk_is_not_on_record),
		logbook_test(revoked_operator_cannot_even_recover),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
