/* Draining, by an operator's order or for an update. */
#include "supervisor/broker/drain.h"

#include <fcntl.h>

#include "lib/file.h"
#include "lib/text/json_bytes.h"
#include "tests/broker/scenery.h"
#include "tests/broker/sleepers_laws.h"

static void load_drain(void)
{
	drain_load(&broker);
}

static int start_drain(void **state)
{
	int r = start_scene(state);

	broker.state_dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	on_new_broker = load_drain;
	core.node.ready = true;
	send_status(0);
	return r;
}

static int stop_drain(void **state)
{
	close_fd(&broker.state_dir);
	return stop_scene(state);
}

#define drain_test(name) cmocka_unit_test_setup_teardown(name, start_drain, stop_drain)

static uint64_t ask_as_operator(enum admin_action action)
{
	strcpy(caller.role, "operator");

	uint64_t id = ask_with(&(struct broker_msg){ BROKER_ASK_ADMIN, .admin.action = action });

	strcpy(caller.role, "client");
	return id;
}

/* The reply's JSON, until the next call. */
static const char *operate(enum admin_action action)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB);
	struct admin_reply reply;
	static char text[32 * KIB];

	expect(BROKER_ADMIN, ask_as_operator(action));
	assert_int_equal(read_all(granted.fd[ADMIN_FD_STREAM], &bytes), 0);
	assert_int_equal(wire_decode(admin_reply_fields, &reply, buf_span(&bytes)), 0);
	assert_int_equal(reply.outcome, ADMIN_DONE);
	snprintf(text, sizeof(text), "%.*s", (int)reply.body.len, reply.body.data);
	return text;
}

static void go_on(void)
{
	for (int i = 0; i < 2; i++) {
		wait_ms(DRAIN_LOOK_MS);
		play_out();
	}
}

static void set_phase(enum update_phase phase)
{
	core.node.system.phase = phase;
	send_status(0);
	turn();
}

static void only_what_the_drain_paused_is_resumed_and_with_the_time_that_it_had(void **state)
{
	struct sandbox_record running = create(), paused = create_paused(), wanted = create();

	(void)state;
	wait_ms(LIFE_MS / 2);
	assert_contains(operate(ADMIN_DRAIN), "\"drained\":false");
	go_on();
	assert_recorded("drain.pause", "allowed");
	assert_state(running.id, "paused");
	assert_contains(operate(ADMIN_DRAIN_GET), "\"drained\":true");
	expect_no(ask_about(wanted.id, STORAGE_PAUSE, ""), REFUSED_PAUSED, "already");
	wait_ms(2 * LIFE_MS);

	broker_dies();
	depot_lists();
	go_on();
	assert_state(running.id, "paused");
	assert_contains(operate(ADMIN_DRAIN_END), "\"to_resume\":1");
	go_on();
	assert_state(running.id, "running");
	assert_in_range(answer.sandbox.ends_ms - now_ms, LIFE_MS / 2 - 1000, LIFE_MS / 2);
	assert_state(paused.id, "paused");
	assert_state(wanted.id, "paused");
	assert_int_equal(access("node.drain", F_OK), -1);
}

static void drained_node_takes_no_new_work_and_serves_the_rest(void **state)
{
	struct sandbox_record made = create_paused();

	(void)state;
	operate(ADMIN_DRAIN);
	expect_refusal(ask_create(), REFUSED_DRAINING, true, "drained");
	expect_no(ask_with(&(struct broker_msg){ .type = BROKER_ASK_RUN }), REFUSED_DRAINING,
		  "drained");
	expect_no(use(made.id, USE_CONNECT), REFUSED_DRAINING, "drained");
	expect_no(played(ask_for_forks(made.id)), REFUSED_DRAINING, "drained");
	expect_no(ask_with(&(struct broker_msg){ BROKER_ASK_TEMPLATE,
						 .library = { TEMPLATE_BUILD_NEW, .name = "t" } }),
		  REFUSED_DRAINING, "drained");
	checkpoint(made.id, "kept");
	operate(ADMIN_DRAIN_END);
	resume(made.id);
	create();
}

static void pause_that_fails_is_named_told_to_core_and_tried_again(void **state)
{
	struct sandbox_record made = create();

	(void)state;
	set_phase(UPDATE_DRAINING);
	assert_true(core.drain.listed && core.drain.running == 1 && core.drain.stuck == 0);
	depot_answers(next_errand(DEPOT_SAVE), DEPOT_FULL);
	go_on();
	assert_int_equal(core.drain.stuck, 1);
	assert_contains(operate(ADMIN_DRAIN_GET), made.id);
	assert_contains(operate(ADMIN_DRAIN_END), "the depot's reason");
	wait_ms(DRAIN_AGAIN_MS);
	go_on();
	assert_int_equal(core.drain.running, 0);
	set_phase(UPDATE_IDLE);
	go_on();
	assert_state(made.id, "running");
}

static void nothing_stored_changes_during_a_trial(void **state)
{
	order.lifecycle.retention_ms = LIFE_MS;

	struct sandbox_record made = create_paused();

	(void)state;
	set_phase(UPDATE_ON_TRIAL);
	expect_no(use(made.id, USE_KILL), REFUSED_DRAINING, "on trial");
	expect_no(ask_volume(), REFUSED_DRAINING, "on trial");
	expect_no(ask_as_operator(ADMIN_CONFIG_APPLY), REFUSED_DRAINING, "on trial");
	expect(BROKER_ADMIN, ask_as_operator(ADMIN_ROLLBACK));
	wait_ms(2 * LIFE_MS);
	go_on();
	assert_state(made.id, "paused");

	set_phase(UPDATE_IDLE);
	go_on();
	assert_state(made.id, "gone");
	expect_stored(played(ask_volume()));
}

static void resume_that_keeps_failing_leaves_it_paused(void **state)
{
	struct sandbox_record made = create();

	(void)state;
	operate(ADMIN_DRAIN);
	go_on();
	operate(ADMIN_DRAIN_END);
	for (int i = 0; i < DRAIN_RESUMES_MAX; i++) {
		depot_does(DEPOT_CHECK);
		core_revives("no luck");
		wait_ms(DRAIN_AGAIN_MS);
	}
	assert_contains(operate(ADMIN_DRAIN_GET), "\"to_resume\":0");
	assert_state(made.id, "paused");
}

static void laws_hold_for_random_records(void **state)
{
	uint8_t record[48];

	(void)state;
	for (int round = 0; round < 5000; round++) {
		for (size_t i = 0; i < sizeof(record); i++)
			record[i] = random_below(8) ? 0 : random_below(3);
		check_sleepers(span_of(record, random_below(sizeof(record))));
	}
}

/* The rig has few slots, so all but the first are likenesses of it. */
static void only_so_many_obstacles_are_named(void **state)
{
	static struct sandbox likenesses[50];
	const struct sandbox_record made = create();
	const struct sandbox *first = sandboxes_find(&broker.sandboxes, "acme", made.id);

	(void)state;
	broker.node.state.free_bytes = MIB;
	for (size_t others = 49; others <= 50; others++) {
		for (size_t i = 0; i < others; i++) {
			likenesses[i] = *first;
			list_append(&broker.sandboxes, &likenesses[i].node);
		}

		cleanup_json json_t *reply = json_loads(operate(ADMIN_DRAIN_GET), 0, NULL);

		for (size_t i = 0; i < others; i++)
			list_remove(&likenesses[i].node);
		assert_int_equal(json_integer_value(json_object_get(reply, "unpausable")),
				 1 + others);
		assert_int_equal(json_array_size(json_object_get(reply, "obstacles")), 50);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		drain_test(only_what_the_drain_paused_is_resumed_and_with_the_time_that_it_had),
		drain_test(drained_node_takes_no_new_work_and_serves_the_rest),
		drain_test(pause_that_fails_is_named_told_to_core_and_tried_again),
		drain_test(nothing_stored_changes_during_a_trial),
		drain_test(resume_that_keeps_failing_leaves_it_paused),
		cmocka_unit_test(laws_hold_for_random_records),
		drain_test(only_so_many_obstacles_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
