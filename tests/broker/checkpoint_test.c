/* Checkpoints, rollbacks and forks, and the authority of what comes from them. */
#include "supervisor/broker/save/checkpoint.h"

#include <sys/mman.h>

#include "lib/egress/link_msg.h"
#include "supervisor/broker/network/links.h"
#include "tests/broker/scenery.h"

#define assert_allows(sandbox, rule) \
	assert_true(span_equal(network_of(sandbox)->allow, span_of(rule, sizeof(rule))))

static struct sandbox_record fork_once(const char *sandbox)
{
	uint64_t holding = played(ask_for_forks(sandbox));
	struct stored copy = expect_stored(holding);
	struct sandbox_record fork = expect_sandbox(played(ask_about("", STORAGE_FORK, copy.id)));

	hang_up(holding);
	depot_does(DEPOT_REMOVE);
	return fork;
}

static void checkpoint_outlives_its_sandbox_and_holds_none_of_its_authority(void **state)
{
	allow("wide.test");

	struct sandbox_record source = create();
	uint64_t id = ask_about(source.id, STORAGE_CHECKPOINT, "one");

	(void)state;
	assert_recorded("checkpoint", "allowed");
	expect_with(BROKER_SANDBOX, use(source.id, USE_EXEC), 1);
	assert_string_equal(expect_stored(played(id)).sandbox, source.id);
	expect_sandbox(use(source.id, USE_KILL));
	assert_null(memmem(disk.at->record, sizeof(disk.at->record), "wide.test", 9));
	assert_null(memmem(disk.at->record, sizeof(disk.at->record), source.access_token, 12));

	strcpy(order.template, "one");
	allow("own.test");
	id = ask_create();

	uint64_t removal = ask_about("", STORAGE_REMOVE, "one");

	depot_does(DEPOT_CHECK);
	assert_true(core.revivals->renamed && errands.count == 0);
	core_revives(NULL);

	struct sandbox_record child = keep_created(id);

	expect_stored(played(removal));
	assert_string_not_equal(child.access_token, source.access_token);
	assert_allows(child.id, "own.test");
	assert_state(child.id, "running");
	expect_no(ask_create(), REFUSED_NO_TEMPLATE, "one");
}

static void name_is_taken_unless_it_is_to_be_replaced(void **state)
{
	struct sandbox_record first = create(), second = create();
	uint64_t making = ask_about(first.id, STORAGE_CHECKPOINT, "one");
	uint64_t id = played(ask_about(second.id, STORAGE_CHECKPOINT, "one"));
	struct stored old = expect_stored(making);
	const struct storage_request again = { STORAGE_CHECKPOINT, .name = "one", .replace = true };

	(void)state;
	expect_no(id, REFUSED_CONFLICT, "one already");
	expect_no(ask_about(first.id, STORAGE_CHECKPOINT, "base"), REFUSED_CONFLICT, "template");
	expect_no(ask_about(first.id, STORAGE_CHECKPOINT, "a/b"), REFUSED_INVALID, "letters");
	id = ask_storage(second.id, again);
	depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
	expect_no(id, REFUSED_DISK_FULL, "reason");
	assert_string_equal(expect_stored(ask_about("", STORAGE_SHOW, "one")).sandbox, first.id);
	assert_string_equal(expect_stored(played(ask_storage(second.id, again))).id, old.id);
	assert_string_equal(expect_stored(ask_about("", STORAGE_SHOW, "one")).sandbox, second.id);
	assert_int_equal(disk.count, 1);
}

static void only_a_writable_volume_rules_out_checkpoints_and_forks(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	struct sandbox_record writer = create();

	expect_refusal(ask_about(writer.id, STORAGE_CHECKPOINT, ""), REFUSED_CONFLICT, false,
		       "cannot be checkpointed, as it has the writable volume data");
	pause_it(writer.id);
	expect_refusal(ask_for_forks(writer.id), REFUSED_CONFLICT, false, "cannot be forked");
	mounts.at->mode = VOLUME_LAYERED;

	struct sandbox_record reader = create(), fork = fork_once(reader.id);

	assert_int_equal(guests[slot_of(fork.id)].volumes, 1);
}

static void rollback_keeps_the_present_until_the_past_is_safe(void **state)
{
	allow("wide.test");

	struct sandbox_record made = create(), other = create();
	uint64_t id;

	(void)state;
	checkpoint(made.id, "past");
	allow("narrow.test");
	expect_sandbox(use(made.id, USE_NETWORK_SET));
	expect_no(ask_about(other.id, STORAGE_ROLLBACK, "past"), REFUSED_CONFLICT, "another");
	disk.at->altered = true;
	expect_no(played(ask_about(made.id, STORAGE_ROLLBACK, "past")), REFUSED_DAMAGED,
		  "the checkpoint past is damaged");
	disk.at->altered = false;
	id = ask_about(made.id, STORAGE_ROLLBACK, "past");
	assert_recorded("rollback", "allowed");
	depot_does(DEPOT_CHECK);
	depot_answers(next_errand(DEPOT_COPY), DEPOT_FULL);
	expect_no(id, REFUSED_DISK_FULL, "reason");
	assert_state(made.id, "running");
	assert_int_equal(core.ended, 0);

	wait_ms(1000);
	id = played(ask_about(made.id, STORAGE_ROLLBACK, "past"));
	assert_int_equal(expect_sandbox(id).ends_ms, made.ends_ms);
	assert_int_not_equal(core.ended, 0);
	assert_string_equal(answer.sandbox.access_token, made.access_token);
	assert_allows(made.id, "narrow.test");

	id = ask_about(made.id, STORAGE_ROLLBACK, "past");
	depot_does_all();
	core_revives("it broke");
	expect_no(id, REFUSED_FAILED, "it broke");
	assert_state(made.id, "paused");
}

static void fork_has_its_own_tokens_and_the_network_that_its_source_has_by_then(void **state)
{
	allow("wide.test");

	struct sandbox_record source = create();
	uint64_t holding = played(ask_for_forks(source.id));
	struct stored copy = expect_stored(holding);
	uint64_t id = ask_about("", STORAGE_FORK, copy.id);

	(void)state;
	allow("narrow.test");
	expect_sandbox(use(source.id, USE_NETWORK_SET));

	struct sandbox_record fork = expect_sandbox(played(id));

	assert_recorded("fork", "allowed");
	assert_string_equal(logbook_last("source"), source.id);
	assert_string_equal(logbook_last("sandbox"), fork.id);
	assert_true(looks_like_token(fork.access_token) && looks_like_token(fork.traffic_token));
	assert_string_not_equal(fork.access_token, source.access_token);
	assert_string_not_equal(fork.traffic_token, source.traffic_token);
	assert_allows(fork.id, "narrow.test");
	expect_no(ask_about("", STORAGE_SHOW, copy.id), REFUSED_NO_CHECKPOINT, copy.id);

	strcpy(caller.tenant, "other");
	expect_no(ask_about("", STORAGE_FORK, copy.id), REFUSED_FAILED, "has gone");
	strcpy(caller.tenant, "acme");
	wait_ms(PASSING_MAX_MS);
	depot_does(DEPOT_REMOVE);
}

static void fork_that_is_unwanted_or_unrecorded_never_runs(void **state)
{
	struct sandbox_record source = create();
	struct stored copy = expect_stored(played(ask_for_forks(source.id)));
	uint64_t id = ask_about("", STORAGE_FORK, copy.id), serial;

	(void)state;
	logbook_set_full(true);
	serial = core_revives(NULL);
	logbook_set_full(false);
	expect_no(id, REFUSED_UNRECORDED, "");
	assert_false(vmm_lives(serial) || guests[serial].awake);

	struct sandbox_record fork = expect_sandbox(played(ask_about("", STORAGE_FORK, copy.id)));

	hang_up(last_id);
	assert_state(fork.id, "gone");
	ask_about("", STORAGE_FORK, copy.id);
	link_gateway();
	turn();
	depot_does(DEPOT_REMOVE);
}

static void altered_paused_sandbox_is_neither_forked_nor_checkpointed(void **state)
{
	struct sandbox_record source = create_paused();

	(void)state;
	disk.at->altered = true;
	expect_no(played(ask_for_forks(source.id)), REFUSED_DAMAGED, source.id);
	expect_no(played(ask_about(source.id, STORAGE_CHECKPOINT, "")), REFUSED_DAMAGED, source.id);
	disk.at->altered = false;
	assert_false(fork_once(source.id).paused);
	assert_state(source.id, "paused");
}

static struct {
	int link, ledger;
} egress;

/* Returns what its ledger starts with. */
static uint64_t start_egress(const char *sandbox)
{
	cleanup_fds struct channel_fds ends = { .count = 1 };
	struct ledger ledger;

	egress.ledger = memfd_create("ledger", 0);
	assert_int_equal(ftruncate(egress.ledger, sizeof(ledger)), 0);
	assert_int_equal(channel_pair(ends.fd), 0);
	egress.link = ends.fd[1];
	core_says(&(struct core_msg){ CORE_EGRESS, .slot.serial = slot_of(sandbox) },
		  &(struct channel_fds){ { ends.fd[0], egress.ledger }, 2 });
	assert_int_equal(pread(egress.ledger, &ledger, sizeof(ledger), 0), sizeof(ledger));
	return ledger.bytes_out;
}

static void count_up_to(uint64_t bytes)
{
	assert_int_equal(pwrite(egress.ledger, &bytes, sizeof(bytes), 0), sizeof(bytes));
}

static void end_egress(void)
{
	close(egress.link);
	close(egress.ledger);
	links_hear(&broker);
}

static void no_save_renews_the_allowance_of_bytes_out(void **state)
{
	struct sandbox_record made = create();
	uint64_t id;

	(void)state;
	checkpoint(made.id, "fresh");
	assert_int_equal(start_egress(made.id), 0);
	count_up_to(100);
	id = ask_about(made.id, STORAGE_PAUSE, "");
	count_up_to(200);
	end_egress();
	expect_sandbox(played(id));
	resume(made.id);
	broker_dies();
	depot_lists();
	assert_int_equal(start_egress(made.id), 200);
	count_up_to(300);

	struct sandbox_record fork = fork_once(made.id);

	id = ask_about(made.id, STORAGE_ROLLBACK, "fresh");
	depot_does(DEPOT_CHECK);
	count_up_to(400);
	expect_sandbox(played(id));
	end_egress();
	assert_int_equal(start_egress(made.id), 400);
	end_egress();
	assert_int_equal(start_egress(fork.id), 300);
	end_egress();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scene_test(checkpoint_outlives_its_sandbox_and_holds_none_of_its_authority),
		scene_test(name_is_taken_unless_it_is_to_be_replaced),
		scene_test(only_a_writable_volume_rules_out_checkpoints_and_forks),
		scene_test(rollback_keeps_the_present_until_the_past_is_safe),
		scene_test(fork_has_its_own_tokens_and_the_network_that_its_source_has_by_then),
		scene_test(fork_that_is_unwanted_or_unrecorded_never_runs),
		scene_test(altered_paused_sandbox_is_neither_forked_nor_checkpointed),
		scene_test(no_save_renews_the_allowance_of_bytes_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
