/* Moving items whole. The one node of the scenery plays the source, and then the heir. */
#include "lib/msg/holding_msg.h"
#include "supervisor/broker/drain.h"
#include "tests/broker/keyring.h"

#define STRINGS(text) span_of(text, sizeof(text))
#define TICKET 7

/* The caller is as before, once it has been asked. */
static uint64_t order_for(const char *item, struct storage_request q)
{
	struct peer before = caller;

	strcpy(caller.tenant, "ops");
	strcpy(caller.role, "operator");
	caller.key[0] = '\0';
	strcpy(q.name, item);
	ask_storage("", q);
	caller = before;
	return last_id;
}

static uint64_t ask_mark(const char *item, enum transit_stage stage, uint64_t ticket)
{
	return played(order_for(item, (struct storage_request){
					      STORAGE_MARK, .transit = { stage, "bob", ticket } }));
}

static void mark(const char *item, enum transit_stage stage)
{
	expect_with(BROKER_STORED, ask_mark(item, stage, TICKET), 0);
}

static uint64_t ask_discard(const char *item, uint64_t ticket)
{
	return played(order_for(item, (struct storage_request){ STORAGE_DISCARD,
								.transit.ticket = ticket }));
}

static bool finish_transfer(uint64_t id)
{
	expect_with(BROKER_STORED, id, 2);
	play_out();
	assert_int_equal(channel_receive(granted.fd[1], broker_msg_fields, &answer, NULL), 0);
	return answer.type == BROKER_STORED;
}

static void copy_out(const char *item)
{
	assert_true(finish_transfer(
		order_for(item, (struct storage_request){ .action = STORAGE_COPY_OUT })));
}

static uint64_t ask_copy_in(const char *item, enum transit_stage stage)
{
	return order_for(item, (struct storage_request){ STORAGE_COPY_IN, .tenant = "acme",
							 .transit = { stage, "ann", TICKET } });
}

static void copy_in_is_refused(const char *item, const char *cause)
{
	size_t before = disk.count;

	assert_false(finish_transfer(ask_copy_in(item, TRANSIT_NONE)));
	assert_contains(answer.refusal.message, cause);
	assert_int_equal(disk.count, before);
}

static struct holding holding_of(enum item_kind kind)
{
	struct holding h = { .kind = ITEM_KINDS };

	expect_with(BROKER_STORED,
		    order_for("", (struct storage_request){ .action = STORAGE_INVENTORY }), 0);
	for (struct wire page = { .in = cursor_of(answer.page.records) }; h.kind != kind;) {
		holding_fields(&page, &h);
		assert_int_equal(page.error, 0);
	}
	return h;
}

static void leave(const char *item)
{
	mark(item, TRANSIT_LEAVING);
	copy_out(item);
	mark(item, TRANSIT_LEFT);
	expect_stored(ask_discard(item, TICKET));
}

static void moved_sandbox_keeps_its_id_tokens_key_and_own_secret(void **state)
{
	static struct egress_wish wish;
	struct minted key = mint("cpus: 4", 0);

	(void)state;
	wish = (struct egress_wish){ .allow = STRINGS("a.test"),
				     .credential_count = 1,
				     .credentials = {
					     { CREDENTIAL_SWAP, "KEY", .hosts = STRINGS("a.test"),
					       .header = "X-Key", .value = span_text("VALUE") } } };
	wish_for(&wish);
	show_key(&key);

	struct sandbox_record made = create_paused();
	struct holding h = holding_of(ITEM_PAUSED);

	assert_string_equal(h.tenant, "acme");
	leave(h.stored.id);
	assert_state(made.id, "gone");
	assert_true(finish_transfer(ask_copy_in(h.stored.id, TRANSIT_ARRIVING)));
	assert_string_equal(logbook_last("tenant"), "ops");
	assert_string_equal(logbook_last("for_tenant"), "acme");
	expect_no(use(made.id, USE_CONNECT), REFUSED_BUSY, "being moved from the node ann");
	mark(h.stored.id, TRANSIT_NONE);
	assert_non_null(memmem(disk.at->record, disk.at->m.item.record.len, "VALUE", 5));

	struct sandbox_record resumed = resume(made.id);

	assert_string_equal(resumed.access_token, made.access_token);
	show_key(NULL);
	expect_keys(ask_of_key(KEY_REVOKE, key.facts.id, ""));
	play_out();
	assert_state(made.id, "gone");
}

static void what_is_leaving_cannot_be_used_or_changed_until_it_stays(void **state)
{
	struct sandbox_record made = create();
	struct stored saved = checkpoint(made.id, "one");

	(void)state;
	pause_it(made.id);

	struct holding h = holding_of(ITEM_PAUSED);

	mark(h.stored.id, TRANSIT_LEAVING);
	mark(saved.id, TRANSIT_LEAVING);
	restart();
	assert_state(made.id, "paused");
	for (enum sandbox_action action = USE_CONNECT; action < SANDBOX_ACTIONS; action++)
		if (action != USE_NETWORK)
			expect_no(use(made.id, action), REFUSED_BUSY,
				  "being moved to the node bob");
	expect_no(ask_about(made.id, STORAGE_EXPORT, ""), REFUSED_BUSY, "being moved");
	expect_no(ask_about(made.id, STORAGE_CHECKPOINT, ""), REFUSED_BUSY, "being moved");
	expect_no(ask_about(made.id, STORAGE_RETAIN, ""), REFUSED_BUSY, "being moved");
	expect_no(ask_about("", STORAGE_REMOVE, "one"), REFUSED_BUSY, "being moved");
	mark(h.stored.id, TRANSIT_NONE);
	expect_no(ask_about(made.id, STORAGE_ROLLBACK, "one"), REFUSED_BUSY, "being moved");
	mark(saved.id, TRANSIT_NONE);
	expect_sandbox(played(ask_about(made.id, STORAGE_ROLLBACK, "one")));
}

static void only_the_last_ticket_goes_on_and_what_has_left_never_returns(void **state)
{
	struct stored volume = expect_stored(played(ask_volume()));

	(void)state;
	expect_no(ask_discard(volume.id, 0), REFUSED_CONFLICT, "settled");
	expect_with(BROKER_STORED, ask_mark(volume.id, TRANSIT_LEAVING, TICKET + 1), 0);
	mark(volume.id, TRANSIT_LEAVING);
	expect_no(ask_mark(volume.id, TRANSIT_LEFT, TICKET + 1), REFUSED_CONFLICT, "ticket");
	expect_no(ask_mark(volume.id, TRANSIT_NONE, TICKET + 1), REFUSED_CONFLICT, "ticket");
	expect_no(ask_discard(volume.id, TICKET), REFUSED_CONFLICT, "leaving");
	mark(volume.id, TRANSIT_LEFT);
	expect_no(ask_mark(volume.id, TRANSIT_NONE, TICKET), REFUSED_CONFLICT, "left");
	expect_no(ask_mark(volume.id, TRANSIT_LEAVING, TICKET), REFUSED_CONFLICT, "left");
	expect_no(ask_discard(volume.id, TICKET + 1), REFUSED_CONFLICT, "ticket");
	expect_stored(ask_discard(volume.id, TICKET));
	assert_int_equal(disk.count, 0);
}

static void mark_that_is_not_stored_leaves_the_item_usable(void **state)
{
	struct sandbox_record made = create_paused();
	struct holding h = holding_of(ITEM_PAUSED);
	uint64_t id = order_for(h.stored.id, (struct storage_request){
						     STORAGE_MARK, .transit = { TRANSIT_LEAVING,
										"bob", TICKET } });

	(void)state;
	expect_no(use(made.id, USE_CONNECT), REFUSED_BUSY, "being moved");
	depot_answers(next_errand(DEPOT_AMEND), DEPOT_FULL);
	expect_no(id, REFUSED_DISK_FULL, "");
	resume(made.id);
}

static void volume_goes_only_with_its_writer_and_memory_only_with_its_volume(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	struct sandbox_record made = create();
	struct holding volume = holding_of(ITEM_VOLUME);

	assert_string_equal(volume.stamp, "");
	expect_no(ask_mark(volume.stored.id, TRANSIT_LEAVING, TICKET), REFUSED_CONFLICT, "running");
	pause_it(made.id);
	expect_no(ask_mark(volume.stored.id, TRANSIT_LEAVING, TICKET), REFUSED_CONFLICT, "paused");

	struct holding h = holding_of(ITEM_PAUSED);

	assert_string_equal(h.volumes[0], volume.stored.id);
	mark(h.stored.id, TRANSIT_LEAVING);
	mark(volume.stored.id, TRANSIT_LEAVING);
	mark(volume.stored.id, TRANSIT_LEFT);
	expect_no(ask_discard(volume.stored.id, TICKET), REFUSED_CONFLICT, "its writer");
	leave(h.stored.id);
	for (int written = 0; written < 2; written++) {
		catalog_get(&broker, volume.stored.id)->item.generation += written;
		assert_true(finish_transfer(ask_copy_in(h.stored.id, TRANSIT_ARRIVING)));

		cleanup_record struct record record = record_in(on_disk(h.stored.id));

		assert_int_equal(record.stale_memory, written);
		expect_stored(ask_discard(h.stored.id, TICKET));
	}
	expect_stored(ask_discard(volume.stored.id, TICKET));
	copy_in_is_refused(h.stored.id, "must come first");
}

static void copy_takes_nothing_over(void **state)
{
	static const char free_id[] = "zzzzzzzzzzzzzzzzzzzz";
	struct sandbox_record made = create_paused();
	struct holding h = holding_of(ITEM_PAUSED);
	struct stored volume = expect_stored(played(ask_volume()));

	(void)state;
	copy_out(h.stored.id);
	expect_no(ask_copy_in(volume.id, TRANSIT_NONE), REFUSED_CONFLICT, "already");
	expect_no(ask_copy_in("../up", TRANSIT_NONE), REFUSED_INVALID, "id");
	expect_no(ask_copy_in(free_id, TRANSIT_LEFT), REFUSED_INVALID, "arriving");
	copy_in_is_refused(free_id, made.id);
	copy_out(volume.id);
	copy_in_is_refused(free_id, "another volume called data");

	/* It would have no token to check. */
	assert_true(finish_transfer(ask_about(made.id, STORAGE_EXPORT, "")));
	copy_in_is_refused(free_id, "no tokens");

	/* A tenant that has got hold of a whole copy gets an ordinary import. */
	copy_out(h.stored.id);
	expect_sandbox(played(use(made.id, USE_KILL)));
	strcpy(caller.tenant, "other");
	assert_true(finish_transfer(
		ask_storage("", (struct storage_request){ .action = STORAGE_IMPORT })));

	struct sandbox_record taken = resume(made.id);

	assert_string_not_equal(taken.access_token, made.access_token);
}

static void only_an_operator_may_and_nobody_else_learns_of_an_item(void **state)
{
	struct stored volume = expect_stored(played(ask_volume()));

	(void)state;
	strcpy(caller.tenant, "other");
	for (uint32_t action = STORAGE_INVENTORY; action < STORAGE_ACTIONS; action++) {
		expect_no(ask_about("", action, volume.id), REFUSED_FORBIDDEN, "operator");
		assert_string_equal(logbook_last("item_name"), volume.id);
	}
	copy_out(volume.id);
}

static void sandbox_that_ran_runs_on_and_a_visitor_may_wake_one(void **state)
{
	const struct sandbox_use visit = { USE_PORT, .pass.caller = CALLER_PREVIEW, .port = 80 };

	(void)state;
	order.lifecycle.auto_resume = true;
	core.node.ready = true;
	send_status(0);

	struct sandbox_record made = create_paused();

	for (int ran = 0; ran < 2; ran++) {
		struct holding h = holding_of(ITEM_PAUSED);
		const struct storage_request settle = { STORAGE_MARK, .life_ms = ran ? LIFE_MS : 0,
							.transit.ticket = TICKET };

		leave(h.stored.id);
		assert_true(finish_transfer(ask_copy_in(h.stored.id, TRANSIT_ARRIVING)));
		expect_with(BROKER_STORED, played(order_for(h.stored.id, settle)), 0);
		wait_ms(DRAIN_LOOK_MS);
		play_out();
		assert_state(made.id, ran ? "running" : "paused");
		expect_with(BROKER_SANDBOX, played(ask_use_of(made.id, visit)), 1);
		pause_it(made.id);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		keyring_test(moved_sandbox_keeps_its_id_tokens_key_and_own_secret),
		keyring_test(what_is_leaving_cannot_be_used_or_changed_until_it_stays),
		keyring_test(only_the_last_ticket_goes_on_and_what_has_left_never_returns),
		keyring_test(mark_that_is_not_stored_leaves_the_item_usable),
		keyring_test(volume_goes_only_with_its_writer_and_memory_only_with_its_volume),
		keyring_test(copy_takes_nothing_over),
		keyring_test(only_an_operator_may_and_nobody_else_learns_of_an_item),
		keyring_test(sandbox_that_ran_runs_on_and_a_visitor_may_wake_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
