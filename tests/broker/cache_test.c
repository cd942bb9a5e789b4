/* Uploads, and when they and layers are dropped. */
#include "supervisor/broker/template/cache.h"

#include "supervisor/broker/template/uploads.h"
#include "tests/broker/yard.h"

static bool is_cached(const char *key)
{
	list_for_each(struct stock, s, &broker.catalog.cache)
		if (strcmp(s->name, key) == 0 && on_disk(s->entry->item.id))
			return true;
	return false;
}

static void token_makes_just_its_upload_for_an_hour(void **state)
{
	struct upload_status status = find_upload("files");
	char altered[sizeof(status.token)];

	(void)state;
	assert_false(status.present);
	strcpy(altered, status.token);
	altered[0]++;
	expect_no(ask_upload(TEMPLATE_UPLOAD, "files", 1, altered), REFUSED_BAD_TOKEN, "token");
	expect_no(ask_upload(TEMPLATE_UPLOAD, "files", 1, ""), REFUSED_BAD_TOKEN, "token");
	expect_no(ask_upload(TEMPLATE_UPLOAD, "other", 1, status.token), REFUSED_BAD_TOKEN,
		  "token");
	act_as("other", "client");
	expect_no(ask_upload(TEMPLATE_UPLOAD, "files", 1, status.token), REFUSED_BAD_TOKEN,
		  "token");
	act_as("acme", "client");
	wait_ms(UPLOAD_TOKEN_LIFE_S * 1000ULL);
	finish_upload(ask_upload(TEMPLATE_UPLOAD, "files", 1, status.token));
	assert_recorded("upload", "allowed");
	assert_null(strstr(text_of("log"), status.token));
	assert_true(find_upload("files").present);
	wait_ms(1000);
	expect_no(ask_upload(TEMPLATE_UPLOAD, "files", 1, status.token), REFUSED_BAD_TOKEN,
		  "expired");
	act_as("other", "client");
	assert_false(find_upload("files").present);
}

static void upload_takes_the_place_of_its_key_only_when_it_is_whole(void **state)
{
	(void)state;
	expect_no(ask_upload(TEMPLATE_UPLOAD, "../x", 1, NULL), REFUSED_INVALID, "key is");
	expect_no(ask_upload(TEMPLATE_UPLOAD_FIND, "", 0, NULL), REFUSED_INVALID, "key is");
	upload("files", 1);
	expect_with(BROKER_UPLOAD, ask_upload(TEMPLATE_UPLOAD, "files", 2, NULL), 2);
	depot_answers(next_errand(DEPOT_APPEND), DEPOT_BAD_ARCHIVE);
	assert_int_equal(channel_receive(granted.fd[1], broker_msg_fields, &answer, NULL), 0);
	assert_true(answer.type == BROKER_REFUSAL && answer.refusal.reason == REFUSED_INVALID);
	assert_int_equal(disk.at[0].m.item.size_bytes, 1);
	upload("files", 3);
	assert_true(disk.count == 1 && disk.at[0].m.item.size_bytes == 3);
}

static void many_uploads_wait_for_the_depot_and_too_many_are_refused(void **state)
{
	(void)state;
	for (int i = 0; i < TENANT_UPLOADS_MAX; i++)
		expect_with(BROKER_UPLOAD, ask_upload(TEMPLATE_UPLOAD, "files", 1, NULL), 2);
	assert_int_equal(errands.count, TENANT_UPLOADS_STORING_MAX);
	expect_no(ask_upload(TEMPLATE_UPLOAD, "files", 1, NULL), REFUSED_BUSY, "at most 256");
	play_out();
	assert_int_equal(disk.count, 1);
}

static void least_recently_used_goes_past_the_quota(void **state)
{
	(void)state;
	set_quota(3 * MIB);
	expect_no(ask_upload(TEMPLATE_UPLOAD, "big", 3 * MIB + 1, NULL), REFUSED_OVER_QUOTA,
		  "of 3");
	act_as("other", "client");
	upload("theirs", 3 * MIB);
	act_as("acme", "client");
	upload("a", MIB);
	upload("b", MIB);
	upload("c", MIB);
	find_upload("a");
	assert_int_equal(own_usage().charged_bytes, 0);
	assert_int_equal(disk.count, 4);
	upload("d", MIB);
	assert_true(!is_cached("b") && is_cached("a") && is_cached("c") && is_cached("theirs"));
}

static void short_disk_drops_what_frees_space_and_no_build_needs(void **state)
{
	uint64_t spare = cache_spare_bytes(core.node.state.bytes);

	(void)state;
	build_template("kept", NO_TAGS, "kept");
	build_template("gone", NO_TAGS, "old");
	build_template("gone", NO_TAGS, "new");
	build_template("gone", NO_TAGS, "used");
	remove_template("gone");
	upload("awaited", MIB);

	struct build_status made = submit("app", NO_TAGS, "");

	layer_for(take_hand(), "used", "");
	set_free_bytes(spare);
	assert_int_equal(errands.count, 0);
	set_free_bytes(spare - 1);
	play_out();
	assert_true(!is_cached("old") && is_cached("new"));
	set_free_bytes(STATE_LOW_BYTES);
	wait_ms(10000);
	play_out();
	assert_true(!is_cached("new") && is_cached("used") && is_cached("awaited"));
	cancel_build(made.id);
	wait_ms(UPLOAD_AWAITED_MS);
	play_out();
	assert_true(is_cached("base") && is_cached("kept"));
	assert_int_equal(disk.count, 3);
}

static void store_waits_for_the_room_that_it_makes_unless_that_is_hopeless(void **state)
{
	(void)state;
	upload("old", GIB);
	wait_ms(UPLOAD_AWAITED_MS);
	set_free_bytes(2 * GIB);
	expect_with(BROKER_UPLOAD, ask_upload(TEMPLATE_UPLOAD, "huge", 3 * GIB, NULL), 2);
	depot_answers(next_errand(DEPOT_APPEND), DEPOT_FULL);
	assert_true(is_cached("old"));
	expect_with(BROKER_UPLOAD, ask_upload(TEMPLATE_UPLOAD, "large", 2 * GIB, NULL), 2);
	assert_int_equal(errands.count, 1);
	depot_does(DEPOT_REMOVE);
	depot_does(DEPOT_APPEND);
	assert_true(is_cached("large"));
}

static void replaced_layer_stays_while_a_build_has_it(void **state)
{
	struct build_status first = submit("one", NO_TAGS, "");
	int hand = take_hand();
	struct build_status second = submit("two", NO_TAGS, "");
	int other = take_hand();
	struct build_msg old = layer_for(hand, "key", "");
	struct build_msg new = hand_gets(other, about(BUILD_STORE, "key", ""));
	struct build_msg found = hand_gets(hand, about(BUILD_FIND_LAYER, "key", ""));

	(void)state;
	assert_string_equal(found.layer, new.layer);
	layer_for(hand, "child", old.layer);
	cancel_build(second.id);
	assert_non_null(on_disk(old.layer));
	cancel_build(first.id);
	assert_true(!on_disk(old.layer) && on_disk(new.layer));
	assert_int_equal(own_usage().kinds[ITEM_LAYER].stored_bytes, 3 * LAYER_BYTES);
}

static void number_of_a_tenants_cached_items_is_bounded(void **state)
{
	struct stock s = { ITEM_LAYER, .name = "key" };
	struct item item = { ITEM_LAYER, .tenant = "acme" };
	struct refusal why;

	(void)state;
	depot_dies();
	assert_true(stock_encode(&s, &item.record, &why));
	for (int i = 0; i < TENANT_CACHE_ITEMS_MAX - 1; i++) {
		sprintf(item.id, "%d", i);
		item.created_ms = i;
		catalog_put(&broker, &item, false);
	}
	depot_lists();
	upload("last", 1);
	assert_non_null(catalog_get(&broker, "0"));
	upload("more", 1);
	assert_null(catalog_get(&broker, "0"));
	assert_int_equal(broker.catalog.count, TENANT_CACHE_ITEMS_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		yard_test(token_makes_just_its_upload_for_an_hour),
		yard_test(upload_takes_the_place_of_its_key_only_when_it_is_whole),
		yard_test(many_uploads_wait_for_the_depot_and_too_many_are_refused),
		yard_test(least_recently_used_goes_past_the_quota),
		yard_test(short_disk_drops_what_frees_space_and_no_build_needs),
		yard_test(store_waits_for_the_room_that_it_makes_unless_that_is_hopeless),
		yard_test(replaced_layer_stays_while_a_build_has_it),
		yard_test(number_of_a_tenants_cached_items_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
