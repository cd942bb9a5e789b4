/* Commands that outlive their connections. What needs cgroups is tested on the booted image. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "guest/agent/refusals.h"
#include "lib/clock.h"
#include "tests/agent/rig.h"

#define STARTED "started 0 0\n"
#define SUCCESS "ended 0 0\ndone"

static void tell(struct process_msg m)
{
	assert_int_equal(process_msg_put(&rig.unsent, &m), 0);
}

static void start(const char *script, struct process_start how)
{
	cleanup_buf struct buf argv = BUF_INIT(AGENT_STRINGS_MAX);

	buf_put(&argv, "sh\0-c", sizeof("sh\0-c"));
	buf_put_string(&argv, script);
	how.argv = buf_span(&argv);
	rig.pid = 0;
	tell((struct process_msg){ PROCESS_START, .start = how });
}

static const char *run(const char *script, struct process_start how)
{
	rig_reconnect();
	start(script, how);
	return rig_finish();
}

static const char *attach(bool resume, uint64_t offset)
{
	rig_reconnect();
	tell((struct process_msg){ PROCESS_ATTACH,
				   .attach = { { .pid = rig.pid }, resume, { offset, 0 } } });
	return rig_finish();
}

static const char *give_input(const char *text, bool end)
{
	rig_reconnect();
	tell((struct process_msg){ PROCESS_SELECT, .select.pid = rig.pid });
	rig_data(span_text(text));
	if (end)
		rig_end();
	tell((struct process_msg){ .type = PROCESS_SYNC });
	return rig_finish();
}

static void resuming_starts_after_what_was_passed_on(void **state)
{
	(void)state;
	start("echo one two; cat", (struct process_start){ 0 });
	rig_until(rig.out.len == 8);
	tell((struct process_msg){ PROCESS_PASSED, .passed = { 4, 99 } });
	/* It is written together with the close, and so is among the connection's last words. */
	assert_string_equal(give_input("three", true), "done");
	assert_string_equal(attach(true, 0), "started 4 0\n" SUCCESS);
	assert_stdout("two\nthree");
	assert_string_equal(attach(false, 13), "started 13 0\n" SUCCESS);
	assert_contains(attach(false, 14), "stdout_offset is past the 13 bytes");
	assert_contains(give_input("late", false), "has ended");
}

static void command_with_no_reader_runs_on_and_keeps_its_latest_output(void **state)
{
	(void)state;
	start("read -r x; head -c 3000000 /dev/zero; echo end",
	      (struct process_start){ .tied = true });
	rig_until(rig.pid);
	rig_reconnect();
	rig_until(!process_after(0));
	assert_string_equal(attach(false, 0), "started 1951428 0\n" SUCCESS);
	assert_int_equal(rig.out.len, MIB);
	assert_string_equal((char *)rig.out.data + MIB - 4, "end\n");
}

static void stalled_reader_is_dropped_only_for_the_sake_of_another(void **state)
{
	struct hold stalled = { 0 };
	struct error err;

	(void)state;
	start("read -r x; head -c 3000000 /dev/zero", (struct process_start){ 0 });
	rig_until(rig.pid);
	assert_int_equal(process_find(&stalled, &(struct process_selector){ .pid = rig.pid }, &err),
			 0);
	stalled.reads = true;
	rig_end();
	rig_until(rig.out.len == MIB);
	rig_reconnect();
	rig_turn(0);
	assert_true(stalled.process->stall_ms == UINT64_MAX);
	assert_string_equal(attach(false, MIB), "started 1048576 0\n" SUCCESS);
	assert_int_equal(rig.out.len, 3000000 - MIB);
	assert_true(stalled.outrun);
	process_release(&stalled);
}

static void signal_does_not_wait_behind_unread_input(void **state)
{
	static const uint8_t plenty[MIB];

	(void)state;
	start("exec sleep 600", (struct process_start){ .tag = "deaf" });
	rig_data(span_of(plenty, sizeof(plenty)));
	rig_until(rig.session->blocked);
	assert_contains(run("true", (struct process_start){ .tag = "deaf" }),
			"already has the tag");
	rig_reconnect();
	tell((struct process_msg){ PROCESS_SELECT, .select.tag = "deaf" });
	tell((struct process_msg){ PROCESS_SIGNAL, .signal = SIGKILL });
	tell((struct process_msg){ .type = PROCESS_SYNC });
	assert_string_equal(rig_finish(), "done");
	assert_null(process_after(0));
	assert_string_equal(run("true", (struct process_start){ .tag = "deaf" }), STARTED SUCCESS);
}

static void input_that_is_not_enabled_is_refused(void **state)
{
	(void)state;
	for (int streams = STREAMS_PIPES; streams <= STREAMS_NO_INPUT; streams++) {
		rig_reconnect();
		start("exec sleep 600", (struct process_start){ .streams = streams });
		rig_until(rig.pid);

		const char *story = give_input("x", false);

		assert_contains(story, streams == STREAMS_PIPES ? "done" : "was not enabled");
	}
}

static void only_the_latest_ended_commands_are_remembered(void **state)
{
	uint32_t pids[66];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(pids); i++) {
		assert_string_equal(run("", (struct process_start){ 0 }), STARTED SUCCESS);
		pids[i] = rig.pid;
	}
	rig.pid = pids[2];
	assert_string_equal(attach(false, 0), STARTED SUCCESS);
	rig.pid = pids[0];
	assert_contains(attach(false, 0), "there is no process");
}

static void long_command_is_remembered_from_its_end(void **state)
{
	(void)state;
	start("cat", (struct process_start){ 0 });
	rig_until(rig.pid);

	uint32_t pid = rig.pid;

	for (int i = 0; i < 64; i++)
		assert_string_equal(run("", (struct process_start){ 0 }), STARTED SUCCESS);
	rig.pid = pid;
	assert_string_equal(give_input("result", true), "done");
	rig_until(!process_after(0));
	assert_string_equal(run("", (struct process_start){ 0 }), STARTED SUCCESS);
	rig.pid = pid;
	assert_string_equal(attach(false, 0), STARTED SUCCESS);
	assert_stdout("result");
}

/* Ends a command whose reader has taken nothing. Returns its output, held as a child would. */
static int end_behind_reader(struct hold *reader)
{
	char path[PATH_MAX];
	struct error err;

	start("read -r x; head -c 1048576 /dev/zero", (struct process_start){ 0 });
	rig_until(rig.pid);
	assert_int_equal(process_find(reader, &(struct process_selector){ .pid = rig.pid }, &err),
			 0);
	reader->reads = true;
	rig_data(span_text("\n"));
	snprintf(path, sizeof(path), "/proc/%u/fd/1", rig.pid);

	int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	assert_true(fd >= 0);
	rig_reconnect();
	rig_until(reader->process->state != PROCESS_RUNNING);
	return fd;
}

static void slow_reader_does_not_use_up_the_time_that_children_get(void **state)
{
	struct hold reader = { 0 };
	cleanup_close int child = end_behind_reader(&reader);

	(void)state;
	for (uint64_t until_ms = monotonic_ms() + 500; monotonic_ms() < until_ms;)
		rig_turn(50);
	assert_int_equal(write(child, "tail", 4), 4);
	process_release(&reader);
	assert_string_equal(attach(false, MIB), "started 1048576 0\n" SUCCESS);
	assert_stdout("tail");
}

static void endless_child_behind_a_slow_reader_does_not_hold_the_end_off(void **state)
{
	static const uint8_t plenty[64 * KIB];
	struct hold reader = { 0 };
	cleanup_close int child = end_behind_reader(&reader);

	(void)state;
	while (reader.process->state != PROCESS_OVER) {
		(void)!write(child, plenty, sizeof(plenty));
		if (reader.process->outputs[0].ring.end - reader.offsets[0] == MIB) {
			rig_turn(20);
			reader.offsets[0] += sizeof(plenty);
			assert_true(reader.offsets[0] < 8 * MIB);
		}
		rig_turn(0);
	}
	process_release(&reader);
}

static void directory_must_exist_and_may_start_at_home(void **state)
{
	(void)state;
	assert_contains(run("true", (struct process_start){ .cwd = "~/d" }), "/d' does not exist");
	assert_int_equal(mkdir("d", 0700), 0);
	run("echo $A ${PWD#$HOME}", (struct process_start){ .cwd = "~/d", .env = STRINGS("A=a") });
	assert_stdout("a /d\n");
}

static void terminal_gives_all_output_though_a_child_holds_it(void **state)
{
	(void)state;
	assert_string_equal(run("trap '' HUP; sleep 600 & echo $!; head -c 100000 /dev/zero",
				(struct process_start){ .streams = STREAMS_TERMINAL }),
			    STARTED SUCCESS);

	char *rest;
	pid_t child = (pid_t)strtol((char *)rig.out.data, &rest, 10);

	assert_true(child > 1);
	assert_int_equal(kill(child, SIGKILL), 0);
	assert_int_equal((char *)rig.out.data + rig.out.len - rest, 2 + 100000);
}

static void command_has_the_refusals_of_its_time(void **state)
{
	(void)state;
	refusals_note(&(struct denial){ "before", "why", 0, 1, false });
	start("cat", (struct process_start){ 0 });
	rig_until(rig.pid);
	refusals_note(&(struct denial){ "during", "why", 0, 1, false });
	refusals_note(&(struct denial){ "during", "why", 0, 1, false });
	refusals_note(&(struct denial){ "repeat", "why", 0, 0, true });
	rig_end();
	assert_string_equal(rig_finish(),
			    STARTED "denied during 2\nunreachable repeat 1\n" SUCCESS);
	refusals_note(&(struct denial){ "after", "why", 0, 1, false });
	assert_string_equal(attach(false, 0),
			    STARTED "denied during 2\nunreachable repeat 1\n" SUCCESS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(resuming_starts_after_what_was_passed_on),
		rig_test(command_with_no_reader_runs_on_and_keeps_its_latest_output),
		rig_test(stalled_reader_is_dropped_only_for_the_sake_of_another),
		rig_test(signal_does_not_wait_behind_unread_input),
		rig_test(input_that_is_not_enabled_is_refused),
		rig_test(only_the_latest_ended_commands_are_remembered),
		rig_test(long_command_is_remembered_from_its_end),
		rig_test(slow_reader_does_not_use_up_the_time_that_children_get),
		rig_test(endless_child_behind_a_slow_reader_does_not_hold_the_end_off),
		rig_test(directory_must_exist_and_may_start_at_home),
		rig_test(terminal_gives_all_output_though_a_child_holds_it),
		rig_test(command_has_the_refusals_of_its_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
