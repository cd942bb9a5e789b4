/* What policies let a sandbox be, who sees it, and how its standing follows it through its life. */
#include "supervisor/broker/network/vault.h"
#include "supervisor/broker/save/pause.h"
#include "tests/broker/charter.h"
#include "tests/broker/record_laws.h"

#define STRINGS(text) span_of(text, sizeof(text))

static struct standing *standing(const char *sandbox)
{
	struct standing *s = standing_of_sandbox(&broker, sandbox);

	assert_non_null(s);
	return s;
}

static void each_level_can_refuse_a_template_or_a_size(void **state)
{
	static const struct {
		const char *denies, *allows, *what, *rule;
	} cases[] = {
		{ "templates: [tiny]", "templates: [\"b*\"]", "the template base", "templates" },
		{ "cpus: 1", "cpus: 2", "2 CPUs", "cpus" },
		{ "memory: 64M", "memory: 128M", "128 MiB of memory", "memory" },
		{ "disk: 1G", "disk: 2G", "2048 MiB of disk", "disk" },
	};
	static const char *const levels[] = { "", "acme" };

	(void)state;
	core.node.templates[BASE].cpus = 2;
	core.node.templates[BASE].memory_bytes = 128 * MIB;
	core.node.templates[BASE].disk_bytes = 2 * GIB;
	send_status(0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		for (size_t level = 0; level < ARRAY_LEN(levels); level++) {
			apply(levels[level], cases[i].denies);
			expect_denial(ask_run(), cases[i].what, level ? "tenant acme" : "node");
			expect_denial(ask_create(), cases[i].what, cases[i].rule);
			apply(levels[level], cases[i].allows);
		}

		const struct key key = mint((char)('a' + i), cases[i].denies);

		show_key(&key);
		expect_denial(ask_run(), cases[i].what, key.id);
		show_key(NULL);
		compile_into(&own_policy, cases[i].denies);
		expect_denial(ask_create(), cases[i].what, "sandbox");
		compile_into(&own_policy, cases[i].allows);
		finish_run(begin_run());
	}
}

static void secret_is_judged_by_name_also_in_a_later_header(void **state)
{
	static const struct egress_wish wish = {
		.credential_count = 1,
		.credentials = { { CREDENTIAL_SWAP, "KEY", .hosts = { (uint8_t *)"a.test", 7 },
				   .header = "X-Key", .value = { (uint8_t *)"value", 5 } } },
	};
	static struct egress_wish header;
	struct secret stored = { "acme", "STORED", .value = span_text("value") };
	static struct vault vault;
	struct error err;

	(void)state;
	assert_int_equal(vault_open(&vault, broker.state_dir, &err), 0);
	assert_int_equal(vault_put(&vault, &stored, &err), 0);
	broker.vault = &vault;
	wish_for(&wish);
	apply("acme", "secrets: [OTHER]");
	expect_denial(ask_create(), "the secret KEY", "secrets");
	apply("acme", "secrets: [KEY]");

	const struct sandbox_record made = create();
	const struct sandbox_use change = { USE_NETWORK_SET, .wish_parts = WISH_PART_E2B };

	header = (struct egress_wish){
		.credential_count = 1,
		.credentials = { { CREDENTIAL_SET, "X-Set", .hosts = STRINGS("a.test"),
				   .header = "X-Set",
				   .value = span_text("${e2b.secrets.STORED}") } },
	};
	wish_for(&header);
	expect_denial(ask_use_of(made.id, change), "the secret STORED", "secrets");
	apply("acme", "secrets: [KEY, STORED]");
	expect_sandbox(ask_use_of(made.id, change));
	apply("acme", "secrets: [KEY]");
	assert_state(made.id, "gone");
	vault_close(&vault);
}

static void volume_is_judged_by_its_name_however_it_is_reached(void **state)
{
	static const enum storage_action writes[] = { STORAGE_WRITE, STORAGE_PUSH, STORAGE_REMOVE };
	static const enum storage_action reads[] = { STORAGE_READ, STORAGE_SHOW, STORAGE_EXPORT };

	(void)state;
	apply("acme", "volumes: {read: [data]}");
	expect_denial(ask_volume(), "writing to the volume data", "volumes");
	apply("acme", "volumes: {write: [data]}");

	const struct stored volume = expect_stored(played(ask_volume()));
	struct storage_request q = { .kind = ITEM_VOLUME };

	strcpy(q.name, volume.id);
	mounts = (struct volume_mounts){ 1, { { .path = "/data", .mode = VOLUME_WRITABLE } } };
	strcpy(mounts.at[0].name, volume.id);
	apply("acme", "volumes: {read: [data]}");
	expect_denial(ask_create(), "writing to the volume data", "volumes");
	for (size_t i = 0; i < ARRAY_LEN(writes); i++) {
		q.action = writes[i];
		expect_denial(ask_storage("", q), "writing to the volume data", "volumes");
	}
	mounts.at[0].mode = VOLUME_READ_ONLY;

	const struct sandbox_record reader = create();

	apply("acme", "volumes: {read: [other]}");
	assert_state(reader.id, "gone");
	for (size_t i = 0; i < ARRAY_LEN(reads); i++) {
		q.action = reads[i];
		expect_denial(ask_storage("", q), "reading the volume data", "volumes");
	}
}

static uint64_t ask_timeout(const char *sandbox, uint64_t life_ms)
{
	return ask_use_of(sandbox, (struct sandbox_use){ USE_TIMEOUT, .life_ms = life_ms });
}

static void lifetime_counts_from_the_create_or_the_last_resume(void **state)
{
	(void)state;
	apply("acme", "lifetime: 100s");
	expect_denial(ask_create(), "a timeout of 600 s", "lifetime");
	order.life_ms = SANDBOX_LIFE_DEFAULT_MS;

	const struct sandbox_record made = create();

	assert_int_equal(made.ends_ms - made.started_ms, 100000);
	wait_ms(60000);
	expect_denial(ask_timeout(made.id, 41000), "may run for 40 s", "lifetime");
	expect_sandbox(ask_timeout(made.id, 30000));
	assert_int_equal(resume(made.id).ends_ms, made.ends_ms);
	checkpoint(made.id, "then");
	assert_int_equal(
		expect_sandbox(played(ask_about(made.id, STORAGE_ROLLBACK, "then"))).ends_ms,
		made.ends_ms);
	expect_denial(ask_timeout(made.id, 41000), "may run for 40 s", "lifetime");
	pause_it(made.id);
	assert_int_equal(resume(made.id).ends_ms, now_ms + 100000);
	wait_ms(99999);
	assert_state(made.id, "running");
	wait_ms(1);
	assert_state(made.id, "gone");
}

static void run_is_ended_with_its_lifetime_also_by_the_next_broker(void **state)
{
	(void)state;
	compile_into(&own_policy, "lifetime: 10s");

	uint64_t bound = begin_run();

	own_policy.len = 0;

	uint64_t free = begin_run();

	broker_restarts();
	assert_int_equal(tend(), 10000);
	wait_ms(10000);
	assert_int_equal(core.ended, bound);
	assert_contains(logbook_last("detail"), "lifetime");
	assert_null(standing_of_slot(&broker, bound));
	assert_non_null(standing_of_slot(&broker, free));
	finish_run(free);
	assert_true(list_empty(&broker.standings));
}

static void new_policy_binds_what_runs_waits_or_is_paused(void **state)
{
	(void)state;

	const struct sandbox_record paused = create_paused(), running = create();
	uint64_t run = begin_run(), queued = ask_run();

	apply("other", "templates: [tiny]");
	apply("acme", "lifetime: 20s");
	assert_int_equal(expect_sandbox(use(running.id, USE_INFO)).ends_ms, now_ms + 20000);
	assert_non_null(standing_of_slot(&broker, run));
	apply("", "templates: [tiny]");
	expect_denial(queued, "the template base", "node");
	assert_null(standing_of_slot(&broker, run));
	assert_state(running.id, "gone");
	expect_denial(use(paused.id, USE_CONNECT), "the template base", "node");
	assert_state(paused.id, "paused");
	apply("", "templates: [base]");
	resume(paused.id);
}

static void next_broker_finishes_a_review(void **state)
{
	const struct sandbox_record made = create();

	(void)state;
	broker_restarts();
	assert_state(made.id, "running");
	put_policy("acme", "templates: [tiny]");
	broker_restarts();
	assert_state(made.id, "gone");
}

static void policy_that_changes_during_a_resume_is_seen(void **state)
{
	const struct sandbox_record made = create_paused();
	uint64_t id = use(made.id, USE_CONNECT);

	(void)state;
	depot_does(DEPOT_CHECK);
	apply("acme", "templates: [tiny]");
	expect_denial(played(id), "the template base", "templates");
	assert_state(made.id, "paused");
	assert_true(list_empty(&broker.standings) && list_empty(&broker.expected));
}

static uint64_t ask_fork(const struct stored *passing)
{
	struct storage_request q = { STORAGE_FORK, .life_ms = SANDBOX_LIFE_DEFAULT_MS };

	strcpy(q.name, passing->id);
	return played(ask_storage("", q));
}

static void assert_bound(const char *sandbox)
{
	expect_denial(ask_timeout(sandbox, 2 * LIFE_MS), "a timeout", sandbox);
	assert_int_equal(standing(sandbox)->labels, LABEL_PRIVATE);
	assert_string_equal(standing(sandbox)->template, "base");
}

static void levels_and_labels_follow_every_kind_of_copy(void **state)
{
	struct refusal why;

	(void)state;
	strcpy(caller.task, "the-task");
	compile_into(&own_policy, "{lifetime: 15m, templates: [base]}");

	const struct sandbox_record made = create();

	own_policy.len = 0;
	caller.task[0] = 0;
	checkpoint(made.id, "clean");
	standing(made.id)->labels = LABEL_PRIVATE;
	assert_true(standing_keep(&broker, standing(made.id), &why));
	turn();
	broker_restarts();
	assert_bound(made.id);
	expect_sandbox(played(ask_about(made.id, STORAGE_ROLLBACK, "clean")));
	assert_bound(made.id);
	pause_it(made.id);
	resume(made.id);
	assert_bound(made.id);
	assert_string_equal(logbook_last("task"), "the-task");

	const struct stored passing = expect_stored(played(ask_for_forks(made.id)));
	uint64_t for_forks = last_id;
	const struct sandbox_record fork = expect_sandbox(ask_fork(&passing));

	assert_bound(fork.id);
	hang_up(for_forks);
	play_out();
	checkpoint(made.id, "marked");
	strcpy(order.template, "marked");

	const struct sandbox_record copy = keep_created(played(ask_create()));

	assert_bound(copy.id);
	pause_it(copy.id);
	resume(copy.id);
	assert_bound(copy.id);
}

static bool transfer(uint64_t id, struct stored *arrived)
{
	expect_with(BROKER_STORED, id, 2);
	play_out();
	assert_int_equal(channel_receive(granted.fd[1], broker_msg_fields, &answer, NULL), 0);
	return answer.type == BROKER_STORED &&
	       wire_decode(stored_fields, arrived, answer.page.records) == 0;
}

static void archive_keeps_what_binds_and_names_nobody(void **state)
{
	const struct storage_request import = { .action = STORAGE_IMPORT, .new_id = true };
	const struct key key = mint('a', "lifetime: 15m");
	struct stored arrived;

	(void)state;
	show_key(&key);
	strcpy(caller.task, "the-task");

	const struct sandbox_record made = create();

	standing(made.id)->labels = LABEL_PRIVATE;
	pause_it(made.id);
	show_key(NULL);
	caller.task[0] = '\0';
	assert_true(transfer(ask_about(made.id, STORAGE_EXPORT, ""), &arrived));

	const char *const names[] = { key.id, "minter", "the-task" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		assert_null(memmem(parcel.record, parcel.m.item.record.len, names[i],
				   strlen(names[i])));
	apply("acme", "templates: [tiny]");
	assert_false(transfer(ask_storage("", import), &arrived));
	assert_contains(answer.refusal.message, "the template base");
	apply("acme", "templates: [base]");
	assert_true(transfer(ask_storage("", import), &arrived));
	resume(arrived.sandbox);
	assert_bound(arrived.sandbox);
	assert_string_equal(standing(arrived.sandbox)->maker.name, "app");

	uint8_t bytes[sizeof(parcel.record)];
	size_t len = parcel.m.item.record.len;

	for (size_t cut = 0; cut <= len; cut++)
		assert_int_equal(check_record(span_of(parcel.record, cut)), cut == len);
	for (int i = 0; i < 2000; i++) {
		memcpy(bytes, parcel.record, len);
		bytes[len - 1 - random_below(64)] = random_below(256);
		check_record(span_of(bytes, len));
	}
}

static size_t count_listed(void)
{
	struct sandbox_record record;
	size_t count = 0;

	expect_with(BROKER_PAGE,
		    ask_with(&(struct broker_msg){ BROKER_ASK_LIST, .filter.limit = 100 }), 0);
	for (struct wire w = { .in = cursor_of(answer.page.records) }; w.in.left > 0; count++)
		sandbox_record_fields(&w, &record);
	return count;
}

static void key_sees_only_what_it_or_its_offspring_made(void **state)
{
	const struct key elder = mint('a', ""), stranger = mint('b', "");

	(void)state;
	create();
	show_key(&elder);

	const struct key younger = mint('c', "");
	const struct sandbox_record elders = create();

	show_key(&younger);
	strcpy(order.idempotency.key, "once");

	const struct sandbox_record made = create();

	assert_string_equal(standing(made.id)->maker.name, "minter");
	checkpoint(made.id, "mine");
	assert_int_equal(count_listed(), 1);
	expect_no(use(elders.id, USE_KILL), REFUSED_NO_SANDBOX, "not found");
	show_key(&stranger);
	assert_int_equal(count_listed(), 0);
	expect_no(use(made.id, USE_INFO), REFUSED_NO_SANDBOX, "not found");
	expect_no(ask_about(made.id, STORAGE_PAUSE, ""), REFUSED_NO_SANDBOX, "not found");
	expect_no(ask_about("", STORAGE_SHOW, "mine"), REFUSED_NO_CHECKPOINT, "not found");
	expect_no(ask_about("", STORAGE_REMOVE, "mine"), REFUSED_NO_CHECKPOINT, "not found");

	const struct sandbox_record own = create();

	assert_string_not_equal(own.id, made.id);
	expect_no(ask_about(own.id, STORAGE_ROLLBACK, "mine"), REFUSED_NO_CHECKPOINT, "not found");
	expect_no(ask_storage(own.id, (struct storage_request){ STORAGE_CHECKPOINT, .name = "mine",
								.replace = true }),
		  REFUSED_CONFLICT, "already");
	order = (struct sandbox_order){ "mine", .life_ms = LIFE_MS };
	expect_no(ask_create(), REFUSED_NO_TEMPLATE, "mine");
	show_key(&elder);
	assert_int_equal(count_listed(), 2);
	expect_stored(ask_about("", STORAGE_SHOW, "mine"));
	keep_created(played(ask_create()));
	show_key(NULL);
	assert_int_equal(count_listed(), 5);
}

static void sandbox_does_not_outlast_its_key(void **state)
{
	const struct key key = mint('a', "");

	(void)state;
	show_key(&key);
	order.life_ms = 2ULL * KEY_LIFE_MS;

	const struct sandbox_record paused = create_paused(), running = create();

	assert_int_equal(running.ends_ms, key.expires_ms);
	assert_int_equal(expect_sandbox(ask_timeout(running.id, order.life_ms)).ends_ms,
			 key.expires_ms);
	show_key(NULL);
	broker_restarts();
	assert_state(running.id, "running");
	revoke_key(&key);
	assert_state(running.id, "gone");
	expect_no(use(paused.id, USE_CONNECT), REFUSED_BAD_KEY, "its key");
}

static void added_level_binds_at_once_and_for_good(void **state)
{
	const struct sandbox_record running = create(), paused = create_paused();
	char text[32];

	(void)state;
	expect_sandbox(ask_timeout(running.id, 2 * LIFE_MS));
	assert_int_equal(expect_sandbox(ask_narrow(running.id, "lifetime: 1m")).ends_ms,
			 now_ms + 60000);
	assert_recorded("policy.narrow", "allowed");
	expect_sandbox(ask_narrow(running.id, "lifetime: 1h"));
	expect_sandbox(ask_narrow(paused.id, "lifetime: 1m"));
	broker_restarts();
	expect_denial(ask_timeout(running.id, LIFE_MS), "a timeout", "lifetime");
	assert_int_equal(resume(paused.id).ends_ms, now_ms + 60000);
	for (int i = 2; i <= STANDING_LEVELS_MAX; i++) {
		sprintf(text, "lifetime: %dh", i);
		if (i < STANDING_LEVELS_MAX)
			expect_sandbox(ask_narrow(running.id, text));
		else
			expect_no(ask_narrow(running.id, text), REFUSED_INVALID, "at most 14");
	}
	expect_sandbox(ask_narrow(running.id, "lifetime: 1h"));
	expect_sandbox(ask_narrow(paused.id, "templates: [tiny]"));
	assert_state(paused.id, "gone");
}

// clang-format off
static const char first_version[] =
	"\1\0\0\0" "\0\0\0\0" "\0\0\0\0" "\0" "\0"	/* version, kind, name, two flags */
	"\x18\0\0\0" "here0123456789abcdefghjk" "\4\0\0\0" "base"
	"\1\0\0\0\0\0\0\0" "\2\0\0\0\0\0\0\0"		/* its start and end */
	"\xe0\x93\4\0\0\0\0\0" "\0\0\0\0\0\0\0\0"	/* its life, and bytes sent */
	"\1\0\0\0" "\0\0\0\4\0\0\0\0" "\0\0\0\x40\0\0\0\0"
	"\0" "\0\0\0\0" "\1\0\0\0" "a" "\1\0\0\0" "t"	/* private, host mask, tokens */
	"\0\0\0\0" "\0" "\0\0\0\0\0\0\0\0" "\0"		/* lifecycle, foreign */
	"\0\0\0\0" "\0\0\0\0"				/* idempotency */
	"\4\0\0\0" "k\0v\0" "\0\0\0\0" "\0";		/* metadata, no mounts, no wish */
// clang-format on

static void record_of_version_1_opens_and_is_bound_by_todays_policy(void **state)
{
	const struct span bytes = span_of(first_version, sizeof(first_version) - 1);
	const char *id = "here0123456789abcdefghjk";
	cleanup_record struct record record = { .kind = 0 };
	struct refusal why;
	struct error err;
	struct span again;

	(void)state;
	assert_int_equal(record_parse(bytes, "acme", &record, &err), 0);
	assert_int_equal(record.sandbox->record.memory_bytes, 64 * MIB);
	assert_true(record_encode(&record, &again, &why) && span_equal(again, bytes));
	append_item(&disk, &(struct depot_msg){ .item = { .id = "0123456789abcdefghjk",
							  .kind = ITEM_PAUSED,
							  .tenant = "acme",
							  .has_memory = true,
							  .record = bytes } });
	broker_restarts();
	apply("acme", "templates: [tiny]");
	expect_denial(use(id, USE_CONNECT), "the template base", "templates");
	apply("acme", "templates: [base]");
	assert_string_equal(resume(id).access_token, "a");
	assert_state(id, "running");
}

static void archive_with_nothing_that_binds_is_version_1(void **state)
{
	const struct sandbox_record made = create_paused();
	struct stored arrived;

	(void)state;
	assert_int_equal(disk.at->record[0], 2);
	assert_true(transfer(ask_about(made.id, STORAGE_EXPORT, ""), &arrived));
	assert_int_equal(parcel.record[0], 1);
}

static void policy_that_cannot_be_read_refuses_and_ends_nothing(void **state)
{
	(void)state;
	apply("acme", "templates: [base]");

	const struct sandbox_record made = create(), paused = create_paused();

	assert_int_equal(truncate("state/acme.policy", 20), 0);
	broker_restarts();
	assert_state(made.id, "running");
	expect_denial(use(made.id, USE_EXEC), "this command", "damaged");
	expect_denial(use(made.id, USE_FILE_READ), "reading this path", "damaged");
	expect_denial(use(paused.id, USE_CONNECT), "the template base", "damaged");
	expect_denial(ask_create(), "the template base", "damaged");
	apply("acme", "templates: [base]");
	expect_with(BROKER_SANDBOX, use(made.id, USE_EXEC), 1);

	assert_int_equal(truncate("state/acme.policy", 20), 0);
	put_policy("", "templates: [tiny]");
	broker_restarts();
	assert_state(made.id, "gone");
}

static void pause_that_keeps_failing_does_not_outlast_a_key(void **state)
{
	const struct key key = mint('a', "");

	(void)state;
	show_key(&key);
	order.lifecycle.on_timeout = TIMEOUT_PAUSE_DISK;
	order.life_ms = KEY_LIFE_MS - 2 * PAUSE_GRACE_MS;

	const struct sandbox_record made = create();

	show_key(NULL);
	wait_ms(order.life_ms);
	for (int waited_ms = 0; waited_ms < 2 * PAUSE_GRACE_MS; waited_ms += PAUSE_AGAIN_MS) {
		depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
		assert_state(made.id, "running");
		wait_ms(PAUSE_AGAIN_MS);
	}
	depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
	assert_contains(logbook_last("detail"), "its key");
	assert_state(made.id, "gone");
}

static void repeated_create_never_gets_a_lesser_makers_sandbox(void **state)
{
	const struct key elder = mint('a', "");

	(void)state;
	show_key(&elder);

	const struct key younger = mint('b', "");
	const struct key *makers[] = { &younger, &elder, NULL };

	strcpy(order.idempotency.key, "job-1");
	for (size_t i = 0; i < ARRAY_LEN(makers); i++) {
		show_key(makers[i]);

		const struct sandbox_record made = create();

		assert_int_equal(count_listed(), i + 1);
		assert_string_equal(expect_sandbox(ask_create()).id, made.id);
	}
}

static void import_cannot_take_the_id_of_another_tenants_run(void **state)
{
	const struct storage_request import = { .action = STORAGE_IMPORT };
	const struct sandbox_record made = create_paused();
	struct stored arrived;

	(void)state;
	assert_true(transfer(ask_about(made.id, STORAGE_EXPORT, ""), &arrived));
	expect_sandbox(played(use(made.id, USE_KILL)));

	uint64_t run = begin_run();

	strcpy(standing_of_slot(&broker, run)->sandbox, made.id);
	strcpy(caller.tenant, "other");
	assert_true(transfer(ask_storage("", import), &arrived));
	assert_string_not_equal(arrived.sandbox, made.id);
	finish_run(run);
	strcpy(caller.tenant, "acme");
	assert_true(transfer(ask_storage("", import), &arrived));
	assert_string_equal(arrived.sandbox, made.id);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		charter_test(each_level_can_refuse_a_template_or_a_size),
		charter_test(secret_is_judged_by_name_also_in_a_later_header),
		charter_test(volume_is_judged_by_its_name_however_it_is_reached),
		charter_test(lifetime_counts_from_the_create_or_the_last_resume),
		charter_test(run_is_ended_with_its_lifetime_also_by_the_next_broker),
		charter_test(new_policy_binds_what_runs_waits_or_is_paused),
		charter_test(next_broker_finishes_a_review),
		charter_test(policy_that_changes_during_a_resume_is_seen),
		charter_test(levels_and_labels_follow_every_kind_of_copy),
		charter_test(archive_keeps_what_binds_and_names_nobody),
		charter_test(key_sees_only_what_it_or_its_offspring_made),
		charter_test(sandbox_does_not_outlast_its_key),
		charter_test(added_level_binds_at_once_and_for_good),
		charter_test(record_of_version_1_opens_and_is_bound_by_todays_policy),
		charter_test(archive_with_nothing_that_binds_is_version_1),
		charter_test(policy_that_cannot_be_read_refuses_and_ends_nothing),
		charter_test(pause_that_keeps_failing_does_not_outlast_a_key),
		charter_test(repeated_create_never_gets_a_lesser_makers_sandbox),
		charter_test(import_cannot_take_the_id_of_another_tenants_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
