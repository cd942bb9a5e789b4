/* Names, versions, tags and sizes of users' templates, and what they count for. */
#include "supervisor/broker/access/keys.h"
#include "tests/broker/yard.h"

static void tag_version(const char *name, const char *version, struct span tags)
{
	char reference[TEMPLATE_REF_SIZE];

	sprintf(reference, "%s:%s", name, version);
	expect_version(played(ask_named(TEMPLATE_TAG, reference, tags)));
}

static void restart(void)
{
	broker_dies();
	send_plan();
	depot_lists();
}

static uint32_t warm_slots(void)
{
	uint32_t warm = 0;

	for (size_t i = 0; i < SERIALS; i++)
		warm += core.enlisted[i].token ? core.enlisted[i].warm : 0;
	return warm;
}

static void reference_is_a_name_with_a_tag_or_a_version(void **state)
{
	struct build_status old = build_template("app", STRINGS("default\0v1"), "one");
	struct build_status new = build_template("app", NO_TAGS, "two");
	char by_id[TEMPLATE_REF_SIZE];
	struct refusal why;
	struct recruit r;

	(void)state;
	sprintf(by_id, "app:%s", old.id);
	for (int round = 0; round < 2; round++, restart()) {
		assert_means("app", new.id);
		assert_means("app:default", new.id);
		assert_means("app:v1", old.id);
		assert_means(by_id, old.id);
		assert_true(span_equal(show(by_id).tags, STRINGS("v1")));
		assert_unknown("app:v2");
		assert_unknown("app:");
		assert_unknown("ap");
	}
	assert_true(library_resolve(&broker, "acme", "app:v1", &r, &why));
	assert_true(strcmp(r.name, "app") == 0 && r.spec.disk_bytes == TEMPLATE_DISK_DEFAULT);
	assert_true(span_equal(r.spec.rehearse, buf_span(&rehearsal)));
	assert_int_equal(on_disk(r.item)->m.item.size_bytes, 2 * LAYER_BYTES);
	assert_false(library_resolve(&broker, "other", "app:v1", &r, &why));
	assert_int_equal(why.reason, REFUSED_NO_TEMPLATE);
}

static void tag_moves_by_one_write_and_an_old_claim_never_returns(void **state)
{
	struct build_status old = build_template("app", NO_TAGS, "one");
	struct build_status new = build_template("app", STRINGS("next"), "two");
	uint64_t id = ask_named(TEMPLATE_TAG, "app:next", STRINGS("default"));

	(void)state;
	assert_recorded("template.tag", "allowed");
	assert_means("app", old.id);
	depot_does(DEPOT_AMEND);
	assert_true(span_equal(expect_version(id).tags, STRINGS("next\0default")));
	restart();
	assert_means("app", new.id);
	tag_version("app", old.id, STRINGS("default"));
	assert_means("app", old.id);
	tag_version("app", new.id, STRINGS("default"));
	remove_template("app:next");
	assert_unknown("app");
	restart();
	assert_unknown("app");
	tag_version("app", old.id, STRINGS("a\0b"));
	expect_no(ask_named(TEMPLATE_UNTAG, "app", STRINGS("a\0c")), REFUSED_NO_TEMPLATE, "\"c\"");
	expect_with(BROKER_TEMPLATES, played(ask_named(TEMPLATE_UNTAG, "app", STRINGS("a"))), 0);
	assert_true(span_equal(show("app:b").tags, STRINGS("b")));
}

/* The model is where each tag was last put. A restart may fall between any two writes. */
static void tags_are_where_they_were_last_put_whatever_is_cut_short(void **state)
{
	static const char *const words[] = { "a", "b", "c" };
	struct build_status versions[3];
	int holder[3] = { 0, 1, 2 };
	char reference[TEMPLATE_REF_SIZE];

	(void)state;
	for (int i = 0; i < 3; i++)
		versions[i] = build_template("app", span_of(words[i], 2), words[i]);
	for (int round = 0; round < 200; round++) {
		int tag = (int)random_below(3), to = (int)random_below(4) - 1;

		if (to < 0 && holder[tag] < 0)
			continue;
		sprintf(reference, "app:%s", versions[MAX(to, 0)].id);
		ask_named(to < 0 ? TEMPLATE_UNTAG : TEMPLATE_TAG, reference,
			  span_of(words[tag], 2));
		while (errands.count > 0 && random_below(4) > 0)
			depot_does(DEPOT_AMEND);
		if (hear() == 0) {
			assert_int_equal(answer.type, BROKER_TEMPLATES);
			holder[tag] = to;
		} else {
			restart();
		}
		for (int i = 0; i < 3; i++) {
			sprintf(reference, "app:%s", words[i]);
			if (holder[i] < 0)
				assert_unknown(reference);
			else
				assert_means(reference, versions[holder[i]].id);
		}
	}
}

static void unsound_names_and_tags_are_refused(void **state)
{
	static const char *const names[] = { "", "-a", "a b", "a/b", "a:b", "a,b" };
	char longest[TEMPLATE_NAME_SIZE + 1] = "";
	struct tags most = { .count = 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		expect_no(ask_named(TEMPLATE_BUILD_NEW, names[i], NO_TAGS), REFUSED_INVALID,
			  "a name is");
		expect_no(ask_named(TEMPLATE_BUILD_NEW, "a",
				    span_of(names[i], strlen(names[i]) + 1)),
			  REFUSED_INVALID, "a tag is");
	}
	memset(longest, 'a', TEMPLATE_NAME_SIZE);
	expect_no(ask_named(TEMPLATE_BUILD_NEW, longest, NO_TAGS), REFUSED_INVALID, "1 to 63");
	new_build(longest + 1, NO_TAGS);
	for (char tag[] = "a0"; tags_add(&most, tag);)
		sprintf(tag, "%02u", most.count);

	struct build_status made = build_template("app", tags_span(&most), "one");

	expect_no(played(ask_named(TEMPLATE_TAG, "app:a0", STRINGS("more"))), REFUSED_INVALID,
		  "at most 32 tags");
	expect_no(ask_named(TEMPLATE_TAG, "app:a0", STRINGS(made.id)), REFUSED_INVALID, "no UUID");
	expect_no(ask_named(TEMPLATE_TAG, "app:a0", NO_TAGS), REFUSED_INVALID, "at least one");
}

static void name_is_a_templates_or_a_checkpoints_and_e2b_removes_either(void **state)
{
	struct sandbox_record made = create();
	struct template_request either = { TEMPLATE_REMOVE, .or_checkpoint = true, .name = "mark" };

	(void)state;
	checkpoint(made.id, "mark");
	build_template("app", NO_TAGS, "one");
	expect_no(ask_named(TEMPLATE_BUILD_NEW, "tiny", NO_TAGS), REFUSED_CONFLICT, "node's own");
	expect_no(ask_named(TEMPLATE_BUILD_NEW, "mark", NO_TAGS), REFUSED_CONFLICT, "a checkpoint");
	expect_no(ask_about(made.id, STORAGE_CHECKPOINT, "app"), REFUSED_CONFLICT, "a template");
	expect_no(ask_named(TEMPLATE_REMOVE, "tiny", NO_TAGS), REFUSED_FORBIDDEN, "node's own");
	expect_no(ask_named(TEMPLATE_REMOVE, "mark", NO_TAGS), REFUSED_NO_TEMPLATE, "mark");
	expect_with(BROKER_TEMPLATES, played(ask_library(either)), 0);
	assert_recorded("storage.delete", "allowed");
	strcpy(either.name, "app");
	expect_with(BROKER_TEMPLATES, played(ask_library(either)), 0);
	assert_recorded("template.delete", "allowed");
	expect_no(ask_library(either), REFUSED_NO_TEMPLATE, "not found");
	assert_int_equal(count_on_disk(ITEM_TEMPLATE) + count_on_disk(ITEM_CHECKPOINT), 0);

	struct build_status late = submit("app", NO_TAGS, "one");
	int hand = take_hand();
	struct build_msg layer = layer_for(hand, "one", "");

	checkpoint(made.id, "app");
	hand_in(hand, layer.layer);
	assert_failed(late.id, "name of a checkpoint");
}

static void shared_templates_are_operators_to_change_and_yield_to_a_tenants_own(void **state)
{
	(void)state;
	as_shared = true;
	expect_refusal(ask_named(TEMPLATE_BUILD_NEW, "app", NO_TAGS), REFUSED_FORBIDDEN, false,
		       "role operator");
	act_as("acme", "operator");

	struct build_status shared = build_template("app", STRINGS("default\0v1"), "one");

	as_shared = false;
	act_as("acme", "client");
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, shared.id), REFUSED_NO_BUILD, "not found");
	assert_int_equal(own_usage().charged_bytes, 0);
	act_as("other", "client");
	assert_int_equal(show("app").owner, OWNER_SHARED);
	expect_no(ask_named(TEMPLATE_REMOVE, "app", NO_TAGS), REFUSED_FORBIDDEN, "shared");
	expect_no(ask_named(TEMPLATE_TAG, "app", STRINGS("x")), REFUSED_FORBIDDEN, "shared");

	struct build_status own = build_template("app", NO_TAGS, "one");

	assert_means("app", own.id);
	assert_unknown("app:v1");
	act_as("acme", "client");
	assert_means("app", shared.id);
	act_as("other", "operator");
	as_shared = true;
	remove_template("app");
	as_shared = false;
	assert_means("app", own.id);
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 1);
}

static void pages_of_any_size_give_each_once_by_name_and_newest_first(void **state)
{
	struct build_status old = build_template("c", NO_TAGS, "one");

	(void)state;
	build_template("c", NO_TAGS, "two");
	build_template("c-1", NO_TAGS, "one");
	build_template("a", NO_TAGS, "one");
	act_as("other", "operator");
	build_template("theirs", NO_TAGS, "one");
	as_shared = true;
	build_template("a", NO_TAGS, "one");
	build_template("z", NO_TAGS, "one");
	as_shared = false;
	act_as("acme", "client");
	for (uint32_t limit = 1; limit <= 8; limit++) {
		struct template_request q = { TEMPLATE_LIST, .limit = limit };
		char seen[128] = "";

		do {
			expect_with(BROKER_TEMPLATES, ask_library(q), 0);
			while (answer.page.records.len > 0) {
				struct template_version v = next_version();

				sprintf(seen + strlen(seen), "%s:%u%s ", v.name, v.owner,
					strcmp(v.version, old.id) == 0 ? ":old" : "");
				strcpy(q.after, v.place);
			}
		} while (answer.page.more);
		assert_string_equal(seen, "a:0 base:2 c:0 c:0:old c-1:0 tiny:2 z:1 ");
	}
	assert_int_equal(expect_version(ask_named(TEMPLATE_LIST, "z", NO_TAGS)).owner,
			 OWNER_SHARED);
	assert_int_equal(answer.page.records.len, 0);
}

static void new_size_holds_only_once_it_is_baked(void **state)
{
	(void)state;
	build_template("app", NO_TAGS, "one");
	asked_size.memory_bytes = 8 * GIB;
	expect_no(ask_named(TEMPLATE_RESIZE, "app", NO_TAGS), REFUSED_INVALID, "pool");
	asked_size.memory_bytes = 2 * GIB;
	for (int works = 0; works < 2; works++) {
		uint64_t id = ask_named(TEMPLATE_RESIZE, "app", NO_TAGS);

		assert_int_equal(show("app").size.memory_bytes, GIB);
		bake_ends(works ? "" : "it hangs");
		if (works)
			assert_int_equal(expect_version(played(id)).size.memory_bytes, 2 * GIB);
		else
			expect_refusal(id, REFUSED_INVALID, false, "it hangs");
	}
	restart();
	asked_size = UNSTATED;
	assert_int_equal(build_template("app", NO_TAGS, "two").size.memory_bytes, 2 * GIB);
}

static void warm_slots_follow_the_default_tag_and_return_after_a_restart(void **state)
{
	struct build_status old = build_template("app", NO_TAGS, "one");
	char by_id[TEMPLATE_REF_SIZE];

	(void)state;
	assert_int_equal(warm_slots(), 0);
	asked_size.warm = 4;
	expect_no(ask_named(TEMPLATE_RESIZE, "app", NO_TAGS), REFUSED_CONFLICT, "lower it to 3");
	asked_size.warm = 3;
	expect_version(played(ask_named(TEMPLATE_RESIZE, "app", NO_TAGS)));
	assert_int_equal(warm_slots(), 3);
	asked_size = UNSTATED;
	assert_int_equal(build_template("app", STRINGS("trial"), "two").size.warm, 0);
	assert_int_equal(build_template("app", NO_TAGS, "three").size.warm, 3);
	sprintf(by_id, "app:%s", old.id);
	assert_int_equal(show(by_id).size.warm, 0);
	assert_int_equal(warm_slots(), 3);
	asked_size.warm = 1;
	expect_no(ask_named(TEMPLATE_RESIZE, by_id, NO_TAGS), REFUSED_CONFLICT, "tag it first");
	restart();
	assert_int_equal(warm_slots(), 3);
	tag_version("app", old.id, STRINGS("default"));
	assert_int_equal(show("app").size.warm, 3);
	assert_int_equal(warm_slots(), 3);
	remove_template("app");
	assert_int_equal(warm_slots(), 0);
}

static void layer_that_templates_share_is_charged_once(void **state)
{
	(void)state;
	set_quota(3 * LAYER_BYTES);
	build_template("one", NO_TAGS, "one");
	build_template("two", NO_TAGS, "two");
	build_template("same", NO_TAGS, "two");
	restart();
	set_quota(3 * LAYER_BYTES);

	struct storage_usage u = own_usage();

	assert_true(u.kinds[ITEM_TEMPLATE].count == 3 && u.kinds[ITEM_LAYER].count == 3);
	assert_true(u.charged_bytes == 3 * LAYER_BYTES && u.kinds[ITEM_LAYER].stored_bytes == 0);

	struct build_status third = submit("three", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg base = layer_for(hand, "base", "");

	hand_is_refused(hand, about(BUILD_STORE, "three", base.layer), "quota of 30 MiB");
	remove_template("one");
	u = own_usage();
	assert_true(u.charged_bytes == 2 * LAYER_BYTES &&
		    u.kinds[ITEM_LAYER].stored_bytes == LAYER_BYTES);

	struct build_msg top = layer_for(hand, "three", base.layer);

	hand_is_refused(hand, about(BUILD_STORE, "four", top.layer), "quota");
	set_quota(2 * LAYER_BYTES);
	hand_in(hand, top.layer);
	assert_failed(third.id, "quota of 20 MiB");
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 2);
}

static void layers_of_a_shared_template_cost_its_heirs_nothing(void **state)
{
	(void)state;
	act_as("admin", "operator");
	as_shared = true;
	build_template("common", NO_TAGS, "one");
	as_shared = false;
	act_as("acme", "client");
	set_quota(LAYER_BYTES);
	submit("app", NO_TAGS, "");

	int hand = take_hand();
	struct build_msg from = hand_gets(hand, about(BUILD_FIND_TEMPLATE, "common", ""));

	act_as("admin", "operator");
	as_shared = true;
	remove_template("common");
	as_shared = false;
	act_as("acme", "client");

	struct build_msg top = layer_for(hand, "own", from.layer);

	finish_build(hand, top.layer);
	assert_int_equal(show("app").root_bytes, 3 * LAYER_BYTES);
	assert_int_equal(own_usage().charged_bytes, LAYER_BYTES);
}

static void saves_pay_once_for_a_root_whose_template_has_gone(void **state)
{
	(void)state;
	build_template("app", NO_TAGS, "one");

	uint64_t root = disk.at[disk.count - 1].m.item.root_serial;

	for (int i = 0; i < 2; i++) {
		create_paused();
		disk.at[disk.count - 1].m.item.root_serial = root;
		disk.at[disk.count - 1].m.item.root_stored_bytes = GIB;
	}
	restart();
	assert_int_equal(own_usage().charged_bytes, 2 * SAVE_BYTES + 2 * LAYER_BYTES);
	remove_template("app");
	assert_int_equal(own_usage().charged_bytes, 2 * SAVE_BYTES + GIB);
}

static void saves_pay_once_for_each_base_of_a_users_bake(void **state)
{
	static const uint64_t bases[] = { 7, 7, 8, 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(bases); i++) {
		create_paused();
		disk.at[disk.count - 1].m.item.base_serial = bases[i];
		disk.at[disk.count - 1].m.item.base_stored_bytes = GIB;
	}
	restart();
	assert_int_equal(own_usage().charged_bytes, ARRAY_LEN(bases) * SAVE_BYTES + 2 * GIB);
}

static void damaged_version_is_listed_and_refused_and_can_be_removed(void **state)
{
	char id[ITEM_ID_SIZE];
	struct refusal why;
	struct recruit r;

	(void)state;
	build_template("harmed", NO_TAGS, "one");
	strcpy(disk.at[disk.count - 1].m.item.problem, "its root is missing");
	build_template("later", NO_TAGS, "one");
	disk.at[disk.count - 1].record[0]++;
	strcpy(id, disk.at[disk.count - 1].m.item.id);
	restart();
	assert_false(library_resolve(&broker, "acme", "harmed", &r, &why));
	assert_string_equal(why.message, "the template harmed is damaged: its root is missing");
	expect_no(ask_named(TEMPLATE_TAG, "harmed", STRINGS("x")), REFUSED_DAMAGED, "missing");

	struct template_version listed = expect_version(ask_named(TEMPLATE_LIST, id, NO_TAGS));

	assert_contains(listed.problem, "format is 2");
	remove_template(id);
	remove_template("harmed:default");
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 0);
}

static void removal_outlasts_a_depot_that_restarts(void **state)
{
	(void)state;
	for (char key[] = "a"; key[0] < 'a' + 20; key[0]++, wait_ms(LONG_MS))
		build_template("app", NO_TAGS, key);

	uint64_t id = ask_named(TEMPLATE_REMOVE, "app", NO_TAGS);

	assert_unknown("app");
	assert_in_range(errands.count, 2, 19);
	depot_does(DEPOT_REMOVE);
	depot_dies();
	depot_lists();
	expect_with(BROKER_TEMPLATES, played(id), 0);
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 0);
}

static void erasure_takes_templates_cache_and_builds_but_no_shared_template(void **state)
{
	(void)state;
	act_as("acme", "operator");
	as_shared = true;
	build_template("common", NO_TAGS, "one");
	as_shared = false;
	build_template("app", NO_TAGS, "one");
	upload("files", MIB);

	struct build_status open = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg m = layer_for(hand, "base", "");

	hand_says(hand, about(BUILD_STORE, "late", m.layer));

	uint64_t id = ask_storage("", (struct storage_request){ STORAGE_ERASE, .tenant = "acme" });

	assert_int_equal(hand_hears(hand, &m), -EPIPE);
	expect_with(BROKER_STORED, played(id), 0);
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, open.id), REFUSED_NO_BUILD, "not found");
	assert_int_equal(disk.count, 3);
	assert_int_equal(show("common").owner, OWNER_SHARED);
}

static void without_an_api_key_or_an_audit_log_nothing_is_made(void **state)
{
	(void)state;
	build_template("app", NO_TAGS, "one");
	for (uint32_t action = 0; action < TEMPLATE_ACTIONS; action++)
		expect_no(ask_library((struct template_request){ action, CALLER_ANONYMOUS,
								 .name = "app" }),
			  REFUSED_BAD_TOKEN, "API key");
	logbook_set_full(true);
	expect_no(ask_named(TEMPLATE_BUILD_NEW, "app", NO_TAGS), REFUSED_UNRECORDED, "");
	expect_no(ask_named(TEMPLATE_TAG, "app", STRINGS("x")), REFUSED_UNRECORDED, "");
	expect_no(ask_upload(TEMPLATE_UPLOAD, "key", 1, NULL), REFUSED_UNRECORDED, "");
	remove_template("app");
	logbook_set_full(false);
}

static void keys_checkpoint_cannot_stand_in_for_a_shared_template(void **state)
{
	struct key key = { .minter.tenant = "acme", .expires_ms = INT64_MAX };
	struct error err;

	(void)state;
	strcpy(caller.role, "operator");
	as_shared = true;
	build_template("app", STRINGS("default"), "one");
	memset(key.digest, 'a', DIGEST_SIZE - 1);
	assert_true(key_name(&broker, &key));
	assert_int_equal(keys_add(&broker, &key, &err), 0);
	strcpy(caller.key, key.digest);

	const struct sandbox_record made = create();

	expect_no(ask_about(made.id, STORAGE_CHECKPOINT, "app"), REFUSED_CONFLICT, "shared");
	checkpoint(made.id, "other");
	caller.key[0] = '\0';
	checkpoint(made.id, "app");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		yard_test(reference_is_a_name_with_a_tag_or_a_version),
		yard_test(tag_moves_by_one_write_and_an_old_claim_never_returns),
		yard_test(tags_are_where_they_were_last_put_whatever_is_cut_short),
		yard_test(unsound_names_and_tags_are_refused),
		yard_test(name_is_a_templates_or_a_checkpoints_and_e2b_removes_either),
		yard_test(shared_templates_are_operators_to_change_and_yield_to_a_tenants_own),
		yard_test(pages_of_any_size_give_each_once_by_name_and_newest_first),
		yard_test(new_size_holds_only_once_it_is_baked),
		yard_test(warm_slots_follow_the_default_tag_and_return_after_a_restart),
		yard_test(layer_that_templates_share_is_charged_once),
		yard_test(layers_of_a_shared_template_cost_its_heirs_nothing),
		yard_test(saves_pay_once_for_a_root_whose_template_has_gone),
		yard_test(saves_pay_once_for_each_base_of_a_users_bake),
		yard_test(damaged_version_is_listed_and_refused_and_can_be_removed),
		yard_test(removal_outlasts_a_depot_that_restarts),
		yard_test(erasure_takes_templates_cache_and_builds_but_no_shared_template),
		yard_test(without_an_api_key_or_an_audit_log_nothing_is_made),
		yard_test(keys_checkpoint_cannot_stand_in_for_a_shared_template),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
