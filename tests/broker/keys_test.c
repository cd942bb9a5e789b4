/* Roles and minted keys: who may ask what, and what a key's end takes with it. */
#include "supervisor/broker/state_file.h"
#include "tests/broker/keyring.h"

#define HOUR_MS (3600 * 1000ULL)

static bool is_known(const struct minted *key)
{
	struct peer before = caller;

	show_key(key);
	ask_of_key(KEY_LIST, "", "");
	caller = before;
	assert_int_equal(hear(), 0);
	if (answer.type == BROKER_REFUSAL)
		assert_int_equal(answer.refusal.reason, REFUSED_BAD_KEY);
	return answer.type == BROKER_REPLY;
}

static size_t count_listed(const char *tenant)
{
	struct key_facts facts = { .id = "" };
	size_t count = 0;

	for (struct key_page page = { .more = true }; page.more;) {
		page = expect_keys(ask_of_key(KEY_LIST, facts.id, tenant));
		for (struct wire w = { .in = cursor_of(page.facts) }; w.in.left > 0; count++) {
			key_facts_fields(&w, &facts);
			assert_int_equal(w.error, 0);
		}
	}
	return count;
}

static const char *file_of(const struct minted *key)
{
	static char path[PATH_MAX];

	sprintf(path, "secrets/%s.key", key->facts.id);
	return path;
}

/* By the decision alone, so that nothing is done for those who may. */
static bool may(const struct operation *model)
{
	struct operation op = *model;
	struct refusal refusal;

	op.peer = &caller;
	if (authorise(&logbook, broker.trust, &op, &refusal))
		return true;
	assert_int_equal(refusal.reason, REFUSED_FORBIDDEN);
	return false;
}

static void each_role_may_do_only_its_own(void **state)
{
	static const struct operation_traits answering = { "answer", .roles = ROLE_APPROVER };
	static const struct operation_traits reading = { "read", .roles = ROLE_AUDITOR };
	/* Who may: operator, client, key, guest, approver (p), auditor (u). */
	const struct {
		const char *who;
		struct operation op;
	} cases[] = {
		{ "oc", { .kind = OPERATION_NODE } },
		{ "o", { OPERATION_ADMIN, .action = ADMIN_LOGS } },
		{ "ockg", { .kind = OPERATION_RUN } },
		{ "ockg", { .kind = OPERATION_CREATE } },
		{ "ockg", { .kind = OPERATION_LIST } },
		{ "ockg", { OPERATION_USE, .use = &(struct sandbox_use){ .action = USE_EXEC } } },
		{ "oc",
		  { OPERATION_SECRET,
		    .secret = &(struct secret_request){ .action = SECRET_LIST } } },
		{ "ock",
		  { OPERATION_STORAGE,
		    .storage = &(struct storage_request){ .action = STORAGE_FORK } } },
		{ "oc",
		  { OPERATION_STORAGE,
		    .storage = &(struct storage_request){ .action = STORAGE_EXPORT } } },
		{ "oc",
		  { OPERATION_STORAGE,
		    .storage = &(struct storage_request){ .action = STORAGE_IMPORT } } },
		{ "oc",
		  { OPERATION_STORAGE,
		    .storage = &(struct storage_request){ .action = STORAGE_ERASE } } },
		{ "ock",
		  { OPERATION_TEMPLATE,
		    .library = &(struct template_request){ .action = TEMPLATE_LIST } } },
		{ "oc",
		  { OPERATION_TEMPLATE,
		    .library = &(struct template_request){ .action = TEMPLATE_BUILD_NEW } } },
		{ "oc",
		  { OPERATION_TEMPLATE,
		    .library = &(struct template_request){ .action = TEMPLATE_REMOVE } } },
		{ "op", { OPERATION_NAMED, .traits = &answering } },
		{ "ou", { OPERATION_NAMED, .traits = &reading } },
	};
	/* The key is shown with an operator's certificate, which lends it nothing. */
	static const char *const roles[] = { "operator", "client",   "operator",
					     "",	 "Approver", "auditor" };
	const struct minted key = mint("", 0);

	(void)state;
	for (size_t who = 0; who < ARRAY_LEN(roles); who++) {
		char letter = "ockgpu"[who];

		strcpy(caller.role, roles[who]);
		show_key(letter == 'k' ? &key : NULL);
		strcpy(caller.guest, letter == 'g' ? "parent" : "");
		for (size_t i = 0; i < ARRAY_LEN(cases); i++)
			if (may(&cases[i].op) != (strchr(cases[i].who, letter) != NULL))
				fail_msg("case %zu is wrong for %c", i, letter);
	}
}

static void approver_is_turned_away_before_anything_is_queued_or_woken(void **state)
{
	const struct sandbox_record paused = create_paused();
	const struct minted key = mint("", 0);

	(void)state;
	strcpy(caller.role, "approver");
	expect_refusal(ask_create(), REFUSED_FORBIDDEN, false, "needs the role client");
	expect_refusal(use(paused.id, USE_CONNECT), REFUSED_FORBIDDEN, false, "OU is approver");
	expect_refusal(ask_mint("", 0), REFUSED_FORBIDDEN, false, "needs the role client");
	show_key(&key);
	expect_refusal(ask_create(), REFUSED_FORBIDDEN, false, "a key is shown with a client's");
	assert_int_equal(broker.runs.count + core.revival_count + errands.count, 0);
	strcpy(caller.role, "client");
	assert_string_not_equal(create().id, "");
}

static void key_is_of_one_tenant_and_lasts_for_its_time(void **state)
{
	const struct minted key = mint("", 5000);
	struct minted forged = key;

	(void)state;
	assert_recorded("key.mint", "allowed");
	assert_string_equal(logbook_last("item"), key.facts.id);
	assert_true(is_known(&key));
	forged.digest[DIGEST_SIZE - 2] ^= 1;
	assert_false(is_known(&forged));
	strcpy(caller.tenant, "other");
	assert_false(is_known(&key));
	expect_no(ask_of_key(KEY_REVOKE, key.facts.id, ""), REFUSED_NO_SUCH, "was not found");
	expect_no(ask_of_key(KEY_LIST, "", "acme"), REFUSED_FORBIDDEN, "only an operator");
	assert_int_equal(count_listed(""), 0);
	strcpy(caller.role, "operator");
	assert_int_equal(count_listed("acme"), 1);
	strcpy(caller.tenant, "acme");
	wait_ms(4999);
	assert_true(is_known(&key));
	wait_ms(1);
	assert_false(is_known(&key));
	mint("", 0);
	assert_int_equal(access(file_of(&key), F_OK), -1);
}

static void key_outlasts_neither_its_parent_nor_its_minters_certificate(void **state)
{
	(void)state;
	caller.not_after_s = 600;
	expect_no(ask_mint("", HOUR_MS), REFUSED_FORBIDDEN, "cannot outlast the certificate");
	assert_int_equal(mint("", 0).facts.expires_ms, 600 * 1000);

	const struct minted parent = mint("", 10000);

	show_key(&parent);
	expect_no(ask_mint("", 10001), REFUSED_FORBIDDEN, "cannot outlast the key");
	assert_int_equal(mint("", 10000).facts.expires_ms, parent.facts.expires_ms);
	assert_int_equal(mint("", 0).facts.expires_ms, parent.facts.expires_ms);
}

static void key_that_asks_for_more_is_refused_or_bound_by_both(void **state)
{
	const struct minted parent = mint("memory: 128M\ntemplates: [tiny]\n", 0);

	(void)state;
	show_key(&parent);
	expect_no(ask_mint("memory: 129M", 0), REFUSED_BY_POLICY, "line 1: memory");
	assert_contains(logbook_last("rule"), parent.facts.id);

	const struct minted child = mint("memory: 128M\ntemplates: [base]\n", 0);

	show_key(&child);
	expect_no(ask_create(), REFUSED_BY_POLICY, parent.facts.id);
	show_key(NULL);

	const struct minted unbound = mint("memory: 129M\ntemplates: [base]\n", 0);

	show_key(&unbound);
	assert_string_equal(create().template, "base");
}

static void key_sees_and_revokes_only_what_is_under_it(void **state)
{
	const struct minted parent = mint("", 0), stranger = mint("", 0);

	(void)state;
	show_key(&parent);
	strcpy(caller.name, "tunnel");

	const struct minted child = mint("", 0);

	assert_string_equal(child.facts.parent, parent.facts.id);
	assert_string_equal(child.facts.minter, "app");
	assert_int_equal(count_listed(""), 2);
	expect_no(ask_of_key(KEY_SHOW, stranger.facts.id, ""), REFUSED_NO_SUCH, "not found");
	show_key(&child);
	expect_no(ask_of_key(KEY_REVOKE, parent.facts.id, ""), REFUSED_NO_SUCH, "not found");
	expect_keys(ask_of_key(KEY_REVOKE, child.facts.id, ""));
	assert_true(!is_known(&child) && is_known(&parent) && is_known(&stranger));
}

static void revoking_a_key_ends_the_keys_and_sandboxes_below_it(void **state)
{
	const struct minted parent = mint("", 0), other = mint("", 0);

	(void)state;
	show_key(&parent);

	const struct minted child = mint("", 0);

	show_key(&child);

	const struct sandbox_record doomed = create();

	show_key(&other);

	const struct sandbox_record spared = create();

	show_key(NULL);
	expect_keys(played(ask_of_key(KEY_REVOKE, parent.facts.id, "")));
	assert_state(doomed.id, "gone");
	assert_state(spared.id, "running");
	assert_int_equal(access(file_of(&child), F_OK), -1);
	restart();
	assert_true(!is_known(&parent) && !is_known(&child) && is_known(&other));
	assert_state(spared.id, "running");
}

static void revoking_the_minters_certificate_or_erasing_the_tenant_revokes_its_keys(void **state)
{
	const struct minted first = mint("", 0);

	(void)state;
	strcpy(caller.serial, "0b");

	const struct minted second = mint("", 0);

	show_key(&first);

	const struct sandbox_record doomed = create();

	show_key(NULL);
	send_trust("0a");
	turn();
	assert_state(doomed.id, "gone");
	assert_true(!is_known(&first) && is_known(&second));
	expect_with(BROKER_STORED,
		    played(ask_storage("", (struct storage_request){ STORAGE_ERASE,
								     .tenant = "acme" })),
		    0);
	assert_false(is_known(&second));
}

static void key_whose_file_or_whose_parents_is_damaged_is_unknown(void **state)
{
	const struct minted parent = mint("cpus: 1", 0), whole = mint("cpus: 1", 0);

	(void)state;
	show_key(&parent);

	const struct minted child = mint("", 0);
	cleanup_close int fd = open(file_of(&parent), O_WRONLY | O_CLOEXEC);

	restart();
	assert_true(is_known(&parent) && is_known(&child));
	assert_int_equal(pwrite_all(fd, "~", 1, 100), 0);
	restart();
	assert_true(!is_known(&parent) && !is_known(&child) && is_known(&whole));
	assert_true(span_equal(key_by_id(&broker, whole.facts.id)->policy, compiled("cpus: 1")));
}

static void state_file_is_refused_when_cut_or_changed_anywhere(void **state)
{
	static const struct state_format format = { "key", ".key", "kilntest", 1, KIB };
	struct key key = { .digest = "d", .name = "n", .policy = compiled("cpus: 1") };
	cleanup_buf struct buf bytes = BUF_INIT(4 * KIB);
	struct span record;
	struct error err;

	(void)state;
	assert_int_equal(state_file_seal(&format, key_fields, &key, &bytes), 0);
	for (size_t i = 0; i < bytes.len; i++) {
		uint8_t flip = 1 + random_below(255);

		assert_int_equal(state_file_unseal(&format, span_of(bytes.data, i), &record, &err),
				 -EBADMSG);
		bytes.data[i] ^= flip;
		assert_int_equal(state_file_unseal(&format, buf_span(&bytes), &record, &err),
				 -EBADMSG);
		bytes.data[i] ^= flip;
	}
	assert_int_equal(state_file_unseal(&format, buf_span(&bytes), &record, &err), 0);
	assert_int_equal(wire_decode(key_fields, &key, record), 0);
}

static void key_that_cannot_be_stored_or_recorded_is_not_made(void **state)
{
	const struct minted key = mint("", 0);

	(void)state;
	assert_int_equal(mkdir("secrets/state.new", 0700), 0);
	expect_refusal(ask_mint("", 0), REFUSED_FAILED, false, "write the key to the state disk");
	assert_int_equal(rmdir("secrets/state.new"), 0);
	logbook_set_full(true);
	expect_no(ask_mint("", 0), REFUSED_UNRECORDED, "");
	assert_int_equal(count_listed(""), 1);
	expect_keys(ask_of_key(KEY_REVOKE, key.facts.id, ""));
	logbook_set_full(false);
	assert_false(is_known(&key));
}

static void minting_is_bounded_in_depth_number_and_rate(void **state)
{
	struct minted root, key;

	(void)state;
	close_fd(&broker.state_dir);
	key = root = mint("", 0);
	for (int i = 1; i < KEY_DEPTH_MAX; i++) {
		show_key(&key);
		key = mint("", 0);
	}
	show_key(&key);
	expect_no(ask_mint("", 0), REFUSED_FORBIDDEN, "at most 4 keys");
	show_key(&root);
	for (int i = KEY_DEPTH_MAX; i < MINTS_AT_ONCE; i++)
		mint("", 0);
	expect_no(ask_mint("", 0), REFUSED_TOO_OFTEN, "200 keys at once");
	wait_ms(60000);
	for (int i = MINTS_AT_ONCE; i <= KEYS_BELOW_MAX; i++)
		mint("", 0);
	expect_no(ask_mint("", 0), REFUSED_OVER_QUOTA, "at most 256 keys descend");
	show_key(NULL);
	mint("", 0);
	assert_int_equal(count_listed(""), KEYS_BELOW_MAX + 2);
}

static void tenant_that_has_all_its_keys_leaves_room_for_another(void **state)
{
	struct key key = { .minter.tenant = "acme", .expires_ms = HOUR_MS };
	struct error err;

	(void)state;
	close_fd(&broker.state_dir);
	for (int i = 1; i < TENANT_KEYS_MAX; i++) {
		sprintf(key.digest, "%016x%048d", i, 0);
		assert_true(key_name(&broker, &key) && keys_add(&broker, &key, &err) == 0);
	}
	mint("", 0);
	expect_no(ask_mint("", 0), REFUSED_OVER_QUOTA, "at most 4096 keys");
	assert_int_equal(count_listed(""), TENANT_KEYS_MAX);
	strcpy(caller.tenant, "other");
	mint("", 0);
}

static void unknown_keys_cannot_fill_the_log(void **state)
{
	uint64_t before = logbook.last_seq;

	(void)state;
	strcpy(caller.key, new_order(0).digest);
	for (int i = 0; i < 3 * RATION_RECORDS; i++)
		expect_no(i % 2 ? ask_create() : ask_mint("", 0), REFUSED_BAD_KEY, "has expired");
	assert_int_equal(logbook.last_seq - before, RATION_RECORDS);
}

static void key_lends_its_task_to_a_request_that_names_none(void **state)
{
	(void)state;
	strcpy(caller.task, "job-1");

	const struct minted key = mint("", 0);

	show_key(&key);
	caller.task[0] = '\0';
	assert_string_equal(mint("", 0).facts.task, "job-1");
	strcpy(caller.task, "job-2");
	assert_string_equal(mint("", 0).facts.task, "job-2");
}

static void key_is_told_no_volumes_token(void **state)
{
	const struct storage_request show = { STORAGE_SHOW, .kind = ITEM_VOLUME, .name = "data" };
	const struct minted key = mint("", 0);

	(void)state;
	show_key(&key);
	assert_string_equal(expect_stored(played(ask_volume())).token, "");
	assert_string_equal(expect_stored(ask_storage("", show)).token, "");
	show_key(NULL);
	assert_true(looks_like_token(expect_stored(ask_storage("", show)).token));
}

static uint64_t ask_removal(const char *name)
{
	struct broker_msg m = { BROKER_ASK_TEMPLATE,
				.library = { TEMPLATE_REMOVE, .or_checkpoint = true } };

	strcpy(m.library.name, name);
	return played(ask_with(&m));
}

static void key_deletes_its_own_checkpoint_as_the_sdks_do_and_no_other(void **state)
{
	const struct minted key = mint("", 0);

	(void)state;
	checkpoint(create().id, "theirs");
	show_key(&key);
	checkpoint(create().id, "own");
	expect(BROKER_REFUSAL, ask_removal("theirs"));
	expect_no(ask_removal("base"), REFUSED_FORBIDDEN, "a minted key may not");
	expect_with(BROKER_TEMPLATES, ask_removal("own"), 0);
	assert_int_equal(disk.count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		keyring_test(each_role_may_do_only_its_own),
		keyring_test(approver_is_turned_away_before_anything_is_queued_or_woken),
		keyring_test(key_is_of_one_tenant_and_lasts_for_its_time),
		keyring_test(key_outlasts_neither_its_parent_nor_its_minters_certificate),
		keyring_test(key_that_asks_for_more_is_refused_or_bound_by_both),
		keyring_test(key_sees_and_revokes_only_what_is_under_it),
		keyring_test(revoking_a_key_ends_the_keys_and_sandboxes_below_it),
		keyring_test(
			revoking_the_minters_certificate_or_erasing_the_tenant_revokes_its_keys),
		keyring_test(key_whose_file_or_whose_parents_is_damaged_is_unknown),
		keyring_test(state_file_is_refused_when_cut_or_changed_anywhere),
		keyring_test(key_that_cannot_be_stored_or_recorded_is_not_made),
		keyring_test(minting_is_bounded_in_depth_number_and_rate),
		keyring_test(tenant_that_has_all_its_keys_leaves_room_for_another),
		keyring_test(unknown_keys_cannot_fill_the_log),
		keyring_test(key_lends_its_task_to_a_request_that_names_none),
		keyring_test(key_is_told_no_volumes_token),
		keyring_test(key_deletes_its_own_checkpoint_as_the_sdks_do_and_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
