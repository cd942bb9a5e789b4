/* Tenants and what they store: separation, quotas, retention, usage and erasure. */
#include "supervisor/broker/storage/storage.h"

#include "supervisor/broker/network/vault.h"
#include "supervisor/broker/storage/usage.h"
#include "tests/broker/scenery.h"

static void rules_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

/* Any other tenant has no quota. */
static void set_rules(uint64_t quota_bytes, uint64_t retention_ms)
{
	send_sealed(CORE_STORAGE, rules_fields,
		    &(struct storage_rules){ retention_ms, NO_QUOTA, 0, 1,
					     .quotas = { { "acme", quota_bytes } } });
}

static void become(const char *tenant, const char *role)
{
	strcpy(caller.tenant, tenant);
	strcpy(caller.role, role);
}

static uint64_t ask_erase(const char *tenant)
{
	struct storage_request q = { .action = STORAGE_ERASE };

	strcpy(q.tenant, tenant);
	return ask_storage("", q);
}

static struct storage_usage expect_usage(uint64_t id)
{
	struct storage_usage usage;

	expect_with(BROKER_STORED, id, 0);
	assert_int_equal(wire_decode(storage_usage_fields, &usage, answer.page.records), 0);
	return usage;
}

static void another_tenants_saves_are_like_none_even_to_an_operator(void **state)
{
	struct sandbox_record paused = create_paused();
	struct stored one = checkpoint(paused.id, "one");

	(void)state;
	become("other", "operator");
	for (int action = 0; action < SANDBOX_ACTIONS; action++)
		expect_no(use(paused.id, action), REFUSED_NO_SANDBOX, "was not found");
	for (int action = STORAGE_PAUSE; action <= STORAGE_ROLLBACK; action++)
		expect_no(ask_about(paused.id, action, "one"), REFUSED_NO_SANDBOX, "was not found");
	expect_no(ask_about(paused.id, STORAGE_EXPORT, ""), REFUSED_NO_SANDBOX, "was not found");
	expect_no(ask_about(paused.id, STORAGE_RETAIN, ""), REFUSED_NO_SANDBOX, "was not found");
	for (int i = 0; i < 2; i++) {
		const char *name = i ? one.id : one.name;

		expect_no(ask_about("", STORAGE_SHOW, name), REFUSED_NO_CHECKPOINT, "not found");
		expect_no(ask_about("", STORAGE_EXPORT, name), REFUSED_NO_CHECKPOINT, "not found");
		expect_no(ask_about("", STORAGE_REMOVE, name), REFUSED_NO_CHECKPOINT, "not found");
		strcpy(order.template, name);
		expect_no(ask_create(), REFUSED_NO_TEMPLATE, name);
	}
	for (int own = 0; own < 2; own++) {
		ask_storage("", (struct storage_request){ STORAGE_LIST, .kind = ITEM_CHECKPOINT,
							  .limit = 9 });
		expect(BROKER_STORED, last_id);
		assert_int_equal(answer.page.records.len > 0, own);
		expect(BROKER_PAGE,
		       ask_with(&(struct broker_msg){ BROKER_ASK_LIST, .filter.limit = 9 }));
		assert_int_equal(answer.page.records.len > 0, own);
		become("acme", "client");
	}
}

static void nothing_begins_without_a_key_or_a_record(void **state)
{
	struct sandbox_record running = create(), paused = create_paused();

	(void)state;
	checkpoint(running.id, "one");
	for (uint32_t action = 0; action < STORAGE_ACTIONS; action++)
		if (action != STORAGE_READ && action != STORAGE_WRITE)
			expect_no(ask_storage(running.id,
					      (struct storage_request){
						      action, .caller = CALLER_ANONYMOUS }),
				  REFUSED_BAD_TOKEN, "API key");
	logbook_set_full(true);
	expect_no(ask_about(running.id, STORAGE_PAUSE, ""), REFUSED_UNRECORDED, "");
	expect_no(ask_about(running.id, STORAGE_CHECKPOINT, ""), REFUSED_UNRECORDED, "");
	expect_no(ask_about(running.id, STORAGE_ROLLBACK, "one"), REFUSED_UNRECORDED, "");
	expect_no(ask_about(paused.id, STORAGE_EXPORT, ""), REFUSED_UNRECORDED, "");
	expect_no(ask_about(paused.id, STORAGE_RETAIN, ""), REFUSED_UNRECORDED, "");
	expect_no(ask_about("", STORAGE_IMPORT, ""), REFUSED_UNRECORDED, "");
	expect_no(use(paused.id, USE_CONNECT), REFUSED_UNRECORDED, "");
	assert_int_equal(errands.count, 0);
	expect_sandbox(played(use(paused.id, USE_KILL)));
	expect_stored(played(ask_about("", STORAGE_REMOVE, "one")));
	assert_int_equal(disk.count, 0);
}

static void saves_that_may_not_all_fit_the_quota_take_turns(void **state)
{
	struct sandbox_record first = create(), second = create();

	(void)state;
	set_rules(SAVE_BYTES * 3 / 2, 0);

	uint64_t one = ask_about(first.id, STORAGE_PAUSE, "");
	uint64_t two = ask_about(second.id, STORAGE_PAUSE, "");

	assert_int_equal(errands.count, 1);
	expect_sandbox(played(one));
	expect_refusal(two, REFUSED_OVER_QUOTA, false, "quota of 15 MiB, of which 10 are in use");
	assert_state(second.id, "running");
	become("other", "client");
	assert_true(create_paused().paused && create_paused().paused);
	become("acme", "client");
	set_rules(0, 0);
	resume(first.id);
	set_rules(SAVE_BYTES, 0);
	pause_it(second.id);
}

static void one_tenants_slow_saves_leave_turns_to_others(void **state)
{
	const size_t count = SERIALS - 2;

	(void)state;
	order.lifecycle.on_timeout = TIMEOUT_PAUSE;
	for (size_t i = 0; i < count; i++)
		create();
	become("other", "client");
	order.life_ms *= 2;

	struct sandbox_record made = create();

	wait_ms(LIFE_MS);

	size_t begun = errands.count;

	assert_true(begun < count);

	uint64_t id = ask_about(made.id, STORAGE_PAUSE, "");

	assert_int_equal(errands.count, begun + 1);
	expect_sandbox(played(id));
	assert_int_equal(disk.count, count + 1);
}

static void shorter_retention_holds_from_the_pause_and_only_while_paused(void **state)
{
	struct sandbox_record by_node = create_paused(), resumed = create_paused();

	(void)state;
	checkpoint(by_node.id, "one");
	order.lifecycle.retention_ms = 2000;

	struct sandbox_record own = create_paused();

	assert_int_equal(own.expires_ms, now_ms + 2000);
	set_rules(NO_QUOTA, 5000);
	wait_ms(1999);
	assert_int_equal(errands.count, 0);
	wait_ms(1);
	assert_recorded("expire", "allowed");
	depot_does(DEPOT_REMOVE);
	assert_state(own.id, "gone");
	assert_state(by_node.id, "paused");

	uint64_t id = use(resumed.id, USE_CONNECT);

	wait_ms(3000);
	expect_sandbox(played(id));
	assert_state(by_node.id, "gone");
	assert_state(resumed.id, "running");
	expect_stored(ask_about("", STORAGE_SHOW, "one"));
}

static void retention_that_is_changed_outlasts_the_broker(void **state)
{
	struct sandbox_record made = create_paused();
	const struct storage_request q = { STORAGE_RETAIN, .retention_ms = 1000 };

	(void)state;
	wait_ms(400);
	assert_int_equal(expect_sandbox(played(ask_storage(made.id, q))).expires_ms, now_ms + 600);
	broker_dies();
	wait_ms(600);
	depot_lists();
	depot_does(DEPOT_REMOVE);
	assert_state(made.id, "gone");
}

static void usage_is_the_tenants_own_but_for_an_operator(void **state)
{
	struct sandbox_record made = create_paused();
	struct storage_request q = { .action = STORAGE_USAGE };

	(void)state;
	checkpoint(made.id, "");
	mount_new_volume(VOLUME_READ_ONLY);
	set_rules(GIB, 0);
	core.node.state.free_bytes = 2 * GIB;

	struct storage_usage own = expect_usage(ask_storage("", q));

	assert_true(own.quota_bytes == GIB && own.disk_free_bytes == 2 * GIB);
	assert_int_equal(own.charged_bytes, 2 * SAVE_BYTES + VOLUME_BYTES_MIN);
	for (int kind = 0; kind <= ITEM_VOLUME; kind++)
		assert_true(own.kinds[kind].count == 1 &&
			    own.kinds[kind].stored_bytes == SAVE_BYTES);
	become("Boss", "client");
	assert_int_equal(expect_usage(ask_storage("", q)).charged_bytes, 0);
	become("Boss", "operator");
	strcpy(q.after, "Boss");
	assert_int_equal(expect_usage(ask_storage("", q)).charged_bytes, own.charged_bytes);
}

static void erasure_ends_all_of_one_tenants_work_and_items(void **state)
{
	become("other", "client");

	struct sandbox_record spared = create_paused();

	(void)state;
	expect_refusal(ask_erase("acme"), REFUSED_FORBIDDEN, false, "only an operator");
	become("acme", "client");

	struct sandbox_record resuming = create_paused(), pausing = create();

	checkpoint(pausing.id, "one");
	mount_new_volume(VOLUME_WRITABLE);

	struct sandbox_record writer = create();
	uint64_t first = use(resuming.id, USE_CONNECT);
	uint64_t second = ask_about(pausing.id, STORAGE_PAUSE, "");

	become("other", "operator");

	uint64_t id = ask_erase("acme");

	expect_no(first, REFUSED_CONFLICT, "being erased");
	expect_no(second, REFUSED_CONFLICT, "being erased");
	become("acme", "client");

	uint64_t afterwards = ask_volume();

	depot_answers(errands.at, SUCCESS);
	depot_dies();
	depot_lists();
	expect_no(use(resuming.id, USE_CONNECT), REFUSED_NO_SANDBOX, "not found");
	assert_int_equal(expect_usage(played(id)).kinds[ITEM_PAUSED].count, 1);
	expect_stored(afterwards);
	assert_int_equal(disk.count, 2);
	assert_state(pausing.id, "gone");
	assert_state(writer.id, "gone");
	become("other", "client");
	assert_state(spared.id, "paused");
}

static void only_an_operator_erases_the_secrets_that_operators_stored(void **state)
{
	static struct vault vault;
	struct error err;

	(void)state;
	assert_int_equal(mkdir("secrets", 0700), 0);
	assert_int_equal(vault_open(&vault, open("secrets", O_RDONLY | O_CLOEXEC), &err), 0);
	broker.vault = &vault;
	for (int i = 0; i < 12; i++) {
		struct secret s = { .value = span_text("value"), .managed = i == 5 };

		strcpy(s.tenant, i ? "acme" : "other");
		sprintf(s.name, "s%d", i);
		assert_int_equal(vault_put(&vault, &s, &err), 0);
	}
	expect_usage(ask_erase("acme"));
	assert_recorded("erase", "allowed");
	assert_true(vault.count == 2 && vault_find(&vault, "acme", "s5"));
	become("acme", "operator");
	expect_usage(ask_erase("acme"));
	assert_true(vault.count == 1 && vault_find(&vault, "other", "s0"));
	close(vault.dir);
	vault_close(&vault);
}

static void item_that_cannot_be_removed_fails_an_erasure_and_does_not_hang_it(void **state)
{
	struct sandbox_record made = create_paused();
	uint64_t id = use(made.id, USE_KILL);

	(void)state;
	depot_answers(next_errand(DEPOT_REMOVE), DEPOT_BROKEN);
	expect_no(id, REFUSED_FAILED, "reason");
	id = ask_erase("acme");
	depot_answers(next_errand(DEPOT_REMOVE), DEPOT_BROKEN);
	expect_no(id, REFUSED_FAILED, "only partly erased");
	expect_usage(played(ask_erase("acme")));
	assert_int_equal(disk.count, 0);
}

static void paused_sandbox_whose_record_is_lost_is_named_and_can_be_killed(void **state)
{
	struct sandbox_record made = create_paused();

	(void)state;
	disk.at->record[0] = RECORD_VERSION + 1;
	depot_dies();
	depot_lists();
	expect_no(use(made.id, USE_CONNECT), REFUSED_DAMAGED, "its record's format is 4");
	become("other", "client");
	expect_no(use(made.id, USE_KILL), REFUSED_NO_SANDBOX, "not found");
	become("acme", "client");
	expect_sandbox(played(use(made.id, USE_KILL)));
	assert_int_equal(disk.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scene_test(another_tenants_saves_are_like_none_even_to_an_operator),
		scene_test(nothing_begins_without_a_key_or_a_record),
		scene_test(saves_that_may_not_all_fit_the_quota_take_turns),
		scene_test(one_tenants_slow_saves_leave_turns_to_others),
		scene_test(shorter_retention_holds_from_the_pause_and_only_while_paused),
		scene_test(retention_that_is_changed_outlasts_the_broker),
		scene_test(usage_is_the_tenants_own_but_for_an_operator),
		scene_test(erasure_ends_all_of_one_tenants_work_and_items),
		scene_test(only_an_operator_erases_the_secrets_that_operators_stored),
		scene_test(item_that_cannot_be_removed_fails_an_erasure_and_does_not_hang_it),
		scene_test(paused_sandbox_whose_record_is_lost_is_named_and_can_be_killed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
