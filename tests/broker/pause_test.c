/* Pausing and resuming, and what happens if something else does meanwhile. */
#include "supervisor/broker/save/pause.h"

#include "supervisor/broker/save/resume.h"
#include "supervisor/broker/save/settle.h"
#include "tests/broker/scenery.h"

static uint64_t ask_pause(const char *sandbox)
{
	return ask_about(sandbox, STORAGE_PAUSE, "");
}

static uint64_t visit(const char *sandbox)
{
	return ask_use_of(sandbox, (struct sandbox_use){ USE_PORT, .pass.caller = CALLER_PREVIEW,
							 .port = 80 });
}

static void sandbox_is_the_same_after_a_pause_a_new_broker_and_a_resume(void **state)
{
	struct sandbox_record made = create();
	uint64_t id = ask_pause(made.id);

	(void)state;
	assert_recorded("pause", "allowed");
	expect_silence();
	depot_does(DEPOT_SAVE);
	assert_true(expect_sandbox(id).paused);
	wait_ms(2 * LIFE_MS);
	broker_dies();
	id = use(made.id, USE_EXEC);
	expect_silence();
	depot_lists();
	expect_refusal(id, REFUSED_PAUSED, false, made.id);
	assert_state(made.id, "paused");

	id = use(made.id, USE_CONNECT);
	assert_recorded("resume", "allowed");
	depot_does(DEPOT_CHECK);
	assert_false(core.revivals->renamed || core.revivals->from_disk);
	assert_false(guests[core_revives(NULL)].awake);
	expect_silence();
	depot_does(DEPOT_REMOVE);
	assert_int_equal(expect_sandbox(id).ends_ms, now_ms + LIFE_MS);
	assert_true(answer.resumed && span_equal(answer.sandbox.metadata, order.metadata));
	assert_string_equal(answer.sandbox.access_token, made.access_token);
	assert_state(made.id, "running");
}

static void failed_save_leaves_it_running_and_what_waited_goes_on(void **state)
{
	struct sandbox_record made = create();
	uint64_t first = ask_pause(made.id), exec = use(made.id, USE_EXEC);
	uint64_t second = ask_pause(made.id), third = ask_pause(made.id);

	(void)state;
	expect_silence();
	depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
	expect_no(first, REFUSED_DISK_FULL, "the depot's reason");
	expect_with(BROKER_SANDBOX, exec, 1);
	depot_does(DEPOT_SAVE);
	expect_sandbox(second);
	expect_no(third, REFUSED_PAUSED, "already");
	assert_state(made.id, "paused");
}

static void kill_during_a_save_is_answered_once_the_save_is_gone(void **state)
{
	struct sandbox_record made = create();
	uint64_t id = ask_pause(made.id);

	(void)state;
	assert_int_equal(carry_out(errands.at), SUCCESS);

	uint64_t kill = use(made.id, USE_KILL);

	errands.at->m.type = DEPOT_CHECK; /* all that is left of it is its answer */
	depot_does(DEPOT_CHECK);
	expect_no(id, REFUSED_NO_SANDBOX, "killed meanwhile");
	expect_silence();
	depot_does(DEPOT_REMOVE);
	expect_sandbox(kill);
	assert_state(made.id, "gone");
}

static void neither_its_timeout_nor_a_client_that_leaves_undoes_a_pause(void **state)
{
	struct sandbox_record made = create();

	(void)state;
	hang_up(ask_pause(made.id));
	wait_ms(LIFE_MS);
	depot_does(DEPOT_SAVE);
	assert_state(made.id, "paused");
}

static void save_that_nobody_heard_of_stands_only_if_its_vmm_has_gone(void **state)
{
	(void)state;
	for (int i = 0; i < 4; i++) {
		struct sandbox_record made = create();
		uint64_t id = ask_pause(made.id), serial = slot_of(made.id);
		bool broker_too = i & 1, vmm_was_told = i & 2;

		store_item(&next_errand(DEPOT_SAVE)->m);
		(broker_too ? broker_dies : depot_dies)();
		depot_lists();
		wait_ms(SETTLE_GRACE_MS - 1);
		assert_int_equal(errands.count, 0);
		if (vmm_was_told) {
			vmm_exits(serial);
			core_notices_exit(serial);
		}
		wait_ms(1);
		depot_does_all();
		if (!broker_too && vmm_was_told)
			expect_sandbox(id);
		else if (!broker_too)
			expect_no(id, REFUSED_NOT_READY, "depot restarted");
		assert_state(made.id, vmm_was_told ? "paused" : "running");
	}
}

static void pause_at_the_timeout_is_tried_until_it_works_even_unrecorded(void **state)
{
	order.lifecycle.on_timeout = TIMEOUT_PAUSE_DISK;

	struct sandbox_record made = create();

	(void)state;
	wait_ms(LIFE_MS);
	for (int i = 0; i < 2 * PAUSE_FAULTS_MAX; i++) {
		assert_recorded("expire.pause", "allowed");
		depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
		assert_state(made.id, "running");
		assert_int_equal(errands.count, 0);
		logbook_set_full(i == 2 * PAUSE_FAULTS_MAX - 1);
		wait_ms(PAUSE_AGAIN_MS);
	}
	logbook_set_full(false);
	depot_does(DEPOT_SAVE);
	assert_state(made.id, "paused");
	assert_false(disk.at->m.item.has_memory);
}

static void guest_that_will_not_be_paused_does_not_live_for_ever(void **state)
{
	order.lifecycle.on_timeout = TIMEOUT_PAUSE;

	struct sandbox_record made = create();

	(void)state;
	for (int i = 0; i < PAUSE_FAULTS_MAX; i++) {
		assert_state(made.id, "running");
		wait_ms(LIFE_MS);
		depot_answers(next_errand(DEPOT_SAVE), DEPOT_GUEST_FAULT);
	}
	assert_state(made.id, "gone");
	assert_contains(logbook_last("detail"), "would not be paused");
}

static void resume_that_fails_at_any_step_leaves_it_paused(void **state)
{
	struct sandbox_record made = create_paused();
	uint64_t id;

	(void)state;
	disk.at->altered = true;
	expect_refusal(played(use(made.id, USE_CONNECT)), REFUSED_DAMAGED, false, made.id);
	disk.at->altered = false;

	id = use(made.id, USE_CONNECT);
	depot_does(DEPOT_CHECK);
	core_revives(PROBLEM_OTHER_CPU);
	expect_refusal(id, REFUSED_OTHER_CPU, false, "--from-disk");

	id = use(made.id, USE_CONNECT);
	depot_does(DEPOT_CHECK);
	core.node.revived_bytes = core.node.pool_bytes + 1;
	wait_ms(TIMEOUT_MS);
	expect_refusal(id, REFUSED_POOL_FULL, true, "pool.memory");

	id = use(made.id, USE_CONNECT);
	depot_does(DEPOT_CHECK);
	hang_up(id);
	assert_int_equal(core.revival_count, 0);

	id = use(made.id, USE_CONNECT);
	depot_does(DEPOT_CHECK);
	core_revives(NULL);
	depot_answers(next_errand(DEPOT_REMOVE), DEPOT_BROKEN);
	expect_refusal(id, REFUSED_FAILED, false, "the depot's reason");
	assert_state(made.id, "paused");

	disk.at->altered = true;
	expect_sandbox(played(
		ask_use_of(made.id, (struct sandbox_use){ USE_CONNECT, .from_disk = true })));
	assert_state(made.id, "running");
}

static void next_broker_finishes_a_resume(void **state)
{
	struct sandbox_record made = create_paused();

	(void)state;
	use(made.id, USE_CONNECT);
	depot_does(DEPOT_CHECK);
	core_revives(NULL);
	broker_dies();

	uint64_t exec = use(made.id, USE_EXEC);

	depot_lists();
	expect_silence();
	depot_does(DEPOT_REMOVE);
	expect_with(BROKER_SANDBOX, exec, 1);
	assert_state(made.id, "running");
}

static void uses_share_one_resume_and_its_failure(void **state)
{
	order.lifecycle.auto_resume = true;

	struct sandbox_record made = create_paused();
	const struct sandbox_use wrong = { USE_EXEC, .pass = { .caller = CALLER_ANONYMOUS,
							       .access_token = "wrong" } };

	(void)state;
	expect_no(use(made.id, USE_METRICS), REFUSED_PAUSED, made.id);
	expect_no(ask_use_of(made.id, wrong), REFUSED_BAD_TOKEN, "token");
	assert_int_equal(errands.count, 0);

	uint64_t first = use(made.id, USE_EXEC), second = visit(made.id);

	assert_string_equal(logbook_last("detail"), "on use");
	depot_does(DEPOT_CHECK);
	core_revives("it broke");
	expect_no(first, REFUSED_FAILED, "it broke");
	expect_no(second, REFUSED_FAILED, "it broke");
	expect_no(use(made.id, USE_EXEC), REFUSED_PAUSED, "just failed");
	wait_ms(RESUME_AGAIN_MS);
	first = use(made.id, USE_EXEC);
	second = played(visit(made.id));
	expect_with(BROKER_SANDBOX, first, 1);
	expect_with(BROKER_SANDBOX, second, 1);
	assert_int_equal(guests[slot_of(made.id)].streams, 2);
}

static void visitors_who_leave_at_once_start_few_resumes(void **state)
{
	order.lifecycle.auto_resume = true;

	struct sandbox_record made = create_paused();

	(void)state;
	for (int i = 0; i < RATION_RECORDS; i++) {
		hang_up(visit(made.id));
		depot_does(DEPOT_CHECK);
	}
	expect_no(visit(made.id), REFUSED_TOO_OFTEN, "visitors");
	expect_with(BROKER_SANDBOX, played(use(made.id, USE_EXEC)), 1);
}

static void paused_sandbox_stays_the_writer_of_its_volume(void **state)
{
	const struct storage_request removal = { STORAGE_REMOVE, .kind = ITEM_VOLUME,
						 .name = "data" };

	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	struct sandbox_record made = create_paused();

	expect_no(ask_create(), REFUSED_CONFLICT, "the paused sandbox");
	expect_no(ask_storage("", removal), REFUSED_CONFLICT, made.id);
	resume(made.id);
	assert_int_equal(guests[slot_of(made.id)].volumes, 1);
	pause_it(made.id);
	expect_sandbox(played(use(made.id, USE_KILL)));
	expect_stored(played(ask_storage("", removal)));
}

static void network_that_is_narrowed_while_paused_stays_narrow(void **state)
{
	allow("*.test");

	struct sandbox_record made = create_paused();

	(void)state;
	allow("one.test");
	expect_sandbox(played(use(made.id, USE_NETWORK_SET)));
	broker_dies();
	depot_lists();
	resume(made.id);
	broker_dies();
	depot_lists();
	assert_true(span_equal(network_of(made.id)->allow, span_of("one.test", 9)));
}

static void answers_that_have_waited_do_not_overflow_the_gateways_channel(void **state)
{
	static char metadata[SANDBOX_METADATA_MAX];
	struct broker_msg list = { BROKER_ASK_LIST, .filter.limit = 1 };
	const int count = 100;

	(void)state;
	memset(metadata + 2, 'v', sizeof(metadata) - 3);
	metadata[0] = 'k';
	order.metadata = span_of(metadata, sizeof(metadata));
	create();
	depot_dies();
	for (int i = 0; i < count; i++)
		ask_with(&list);
	depot_lists();
	assert_true(broker.later.count > 0);
	for (int i = 0; i < count; i++) {
		wait_ms(100);
		assert_int_equal(hear(), 0);
		assert_true(answer.type == BROKER_PAGE &&
			    answer.page.records.len > sizeof(metadata));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scene_test(sandbox_is_the_same_after_a_pause_a_new_broker_and_a_resume),
		scene_test(failed_save_leaves_it_running_and_what_waited_goes_on),
		scene_test(kill_during_a_save_is_answered_once_the_save_is_gone),
		scene_test(neither_its_timeout_nor_a_client_that_leaves_undoes_a_pause),
		scene_test(save_that_nobody_heard_of_stands_only_if_its_vmm_has_gone),
		scene_test(pause_at_the_timeout_is_tried_until_it_works_even_unrecorded),
		scene_test(guest_that_will_not_be_paused_does_not_live_for_ever),
		scene_test(resume_that_fails_at_any_step_leaves_it_paused),
		scene_test(next_broker_finishes_a_resume),
		scene_test(uses_share_one_resume_and_its_failure),
		scene_test(visitors_who_leave_at_once_start_few_resumes),
		scene_test(paused_sandbox_stays_the_writer_of_its_volume),
		scene_test(network_that_is_narrowed_while_paused_stays_narrow),
		scene_test(answers_that_have_waited_do_not_overflow_the_gateways_channel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
