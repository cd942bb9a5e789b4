#include <pwd.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/agent/rig.h"

#define SUCCESS "exit 0 0\ndone"

/* Far more than the pipes, the socket and the agent's buffers hold together. */
static struct span plenty(void)
{
	static uint32_t words[MIB];

	for (size_t i = 0; !words[ARRAY_LEN(words) - 1]; i++)
		words[i] = i;
	return span_of(words, sizeof(words));
}

/* Turns until neither side can go on. A session that never rests fails. */
static void settle(void)
{
	for (int turns = 0; rig_turn(0); turns++)
		assert_in_range(turns, 0, 10000);
}

static bool is_running(void)
{
	const struct process *p = rig.session->attachment.hold.process;

	return p && p->state == PROCESS_RUNNING;
}

static void setup_sets_the_defaults_and_is_answered_with_the_version(void **state)
{
	struct agent_msg m = { AGENT_SETUP, .context.env = STRINGS("A=1") };

	strcpy(m.context.cwd, *state);
	rig_send(&m);
	assert_string_equal(rig_finish(), "hello 8");
	assert_string_equal(rig.defaults.account.name, "root");
	assert_string_equal(rig.defaults.cwd, *state);
	assert_string_equal((char *)rig.defaults.env.data, "A=1");
}

static void streams_and_endings_are_reported(void **state)
{
	static const char *const cases[][4] = {
		{ "echo o; echo e >&2; exit 255", "exit 255 0\ndone", "o\n", "e\n" },
		{ "echo o >/dev/stdout; kill -9 $$", "exit 0 9\ndone", "o\n", "" },
		{ "kill -PIPE $$", "exit 0 13\ndone", "", "" },
		{ "exec >&- 2>&- <&-; exit 3", "exit 3 0\ndone", "", "" },
		{ "cat", SUCCESS, "", "" },
	};

	(void)state;
	/* All at once: each must wait for the one before. */
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		rig_exec(cases[i][0], NO_STRINGS);
		rig_end();
	}
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_string_equal(rig_finish(), cases[i][1]);
		assert_stdout(cases[i][2]);
		assert_string_equal((char *)rig.err.data, cases[i][3]);
	}
}

static void program_that_cannot_run_exits_as_in_a_shell(void **state)
{
	(void)state;
	rig_send(&(struct agent_msg){ AGENT_EXEC, .exec.argv = STRINGS("./absent") });
	rig_end();
	assert_string_equal(rig_finish(), "exit 127 0\ndone");
	assert_string_equal((char *)rig.err.data, "kiln: ./absent: No such file or directory\n");
	for (mode_t mode = 0644; mode <= 0755; mode += 0111) {
		rig_put("tool", mode, span_text("#!/bin/sh\nprintf '[%s]' \"$@\"\n"));
		rig_send(&(struct agent_msg){ AGENT_EXEC, .exec.argv = STRINGS("./tool\0\0a b") });
		rig_end();
		assert_string_equal(rig_finish(), mode == 0644 ? "exit 126 0\ndone" : SUCCESS);
	}
	assert_stdout("[][a b]");
}

static void files_are_put_whole_with_their_parents_and_modes(void **state)
{
	char absolute[PATH_MAX];

	sprintf(absolute, "%s/a/empty", (char *)*state);
	write_file("old", "a longer text");
	rig_put("a/b/big", 0666, plenty());
	rig_put("old", 0600, span_text("new"));
	rig_put(absolute, 0400, span_text(""));
	assert_string_equal(rig_run("cat a/b/big", NO_STRINGS), SUCCESS);
	assert_int_equal(rig.out.len, plenty().len);
	assert_true(memcmp(rig.out.data, plenty().data, rig.out.len) == 0);
	assert_int_equal(stat_of("a/b/big").st_mode, S_IFREG | 0666);
	assert_int_equal(stat_of("a/empty").st_mode, S_IFREG | 0400);
	assert_string_equal(text_of("old"), "new");
}

static void request_may_come_a_byte_at_a_time(void **state)
{
	(void)state;
	rig_put("f", 0644, span_text("file "));
	rig_exec("cat f -", NO_STRINGS);
	rig_data(span_text("input"));
	rig_end();

	cleanup_buf struct buf request = rig.unsent;

	rig.unsent = BUF_INIT(1);
	for (size_t i = 0; i < request.len; i++) {
		assert_int_equal(write(rig.host, request.data + i, 1), 1);
		settle();
	}
	assert_string_equal(rig_finish(), SUCCESS);
	assert_stdout("file input");
}

static void input_waits_in_the_host_until_the_command_reads(void **state)
{
	(void)state;
	assert_int_equal(mkfifo("gate", 0600), 0);
	rig_exec("read -r x <gate; cat", NO_STRINGS);
	rig_data(plenty());
	rig_end();
	settle();
	assert_in_range(rig.unsent.len, plenty().len / 2, plenty().len);
	write_file("gate", "\n");
	assert_string_equal(rig_finish(), SUCCESS);
	assert_int_equal(rig.out.len, plenty().len);
	assert_true(memcmp(rig.out.data, plenty().data, rig.out.len) == 0);
}

static void output_waits_in_the_command_until_the_host_reads(void **state)
{
	(void)state;
	rig.deaf = true;
	rig_exec("head -c 4000000 /dev/zero & head -c 3000000 /dev/zero >&2; wait", NO_STRINGS);
	rig_end();
	rig_until(rig.session->out.len >= AGENT_DATA_MAX);
	settle();
	assert_true(is_running());
	rig.deaf = false;
	assert_string_equal(rig_finish(), SUCCESS);
	assert_int_equal(rig.out.len, 4000000);
	assert_int_equal(rig.err.len, 3000000);
}

static void unread_input_is_dropped_and_its_end_is_not_awaited(void **state)
{
	(void)state;
	rig_exec("head -c 1 >/dev/null", NO_STRINGS);
	rig_data(plenty());
	assert_string_equal(rig_finish(), SUCCESS);
	rig_data(span_text("late"));
	rig_end();
	assert_string_equal(rig_run("cat; echo next", NO_STRINGS), SUCCESS);
	assert_stdout("next\n");
}

static void background_child_does_not_hold_the_run_open(void **state)
{
	(void)state;
	assert_string_equal(rig_run("sleep 600 & echo $!", NO_STRINGS), SUCCESS);

	pid_t sleeper = (pid_t)strtol((char *)rig.out.data, NULL, 10);

	assert_true(sleeper > 1);
	assert_int_equal(kill(sleeper, SIGKILL), 0);
	/* Nor does one that never stops writing. It ends when its pipe is closed. */
	rig.deaf = true;
	rig_exec("yes & echo mine >&2", NO_STRINGS);
	rig_end();
	rig_until(is_running());
	rig_until(!is_running());
	rig.deaf = false;
	assert_string_equal(rig_finish(), SUCCESS);
	assert_string_equal((char *)rig.err.data, "mine\n");
}

static void host_that_hangs_up_ends_the_whole_process_group(void **state)
{
	(void)state;
	assert_int_equal(mkfifo("held", 0600), 0);

	cleanup_close int held = open("held", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct pollfd released = { .fd = held };

	rig_exec("exec 3>held; sleep 600 & echo started; wait", NO_STRINGS);
	rig_end();
	rig_until(rig.out.len > 0);
	assert_int_equal(poll(&released, 1, 0), 0);
	close_fd(&rig.host);
	rig_until(!rig.session);
	assert_int_equal(poll(&released, 1, RIG_DEADLINE_MS), 1);
}

static void context_lasts_for_one_run(void **state)
{
	const char *script = "echo \"$A $B ${PWD#$HOME}\"";

	(void)state;
	buf_put(&rig.defaults.env, "A=a\0B=b", 8);
	rig_send(&(struct agent_msg){ AGENT_CONTEXT, .context = { "", "x/y", STRINGS("B=own") } });
	rig_put("f", 0644, span_text("here"));
	rig_run(script, STRINGS("f"));
	assert_stdout("a own /x/y\n");
	assert_string_equal((char *)rig.files.data, "here");
	assert_string_equal(text_of("x/y/f"), "here");
	rig_run(script, NO_STRINGS);
	assert_stdout("a b \n");
}

static void command_and_new_files_belong_to_the_named_account(void **state)
{
	struct agent_msg m = { AGENT_CONTEXT, .context.user = "nobody" };
	const struct passwd *nobody = getpwnam("nobody");
	char expected[64];

	if (getuid() != 0 || !nobody) {
		print_message("changing the user needs root, and an account named nobody\n");
		skip();
	}
	sprintf(expected, "%u\n%u\n", nobody->pw_uid, nobody->pw_gid);
	sprintf(m.context.cwd, "%s/work", (char *)*state);
	assert_int_equal(chmod(".", 0755), 0);
	rig_send(&m);
	rig_put("d/f", 0600, span_text(""));
	assert_string_equal(rig_run("cat d/f && rm d/f && rmdir d && id -u >/dev/stdout && id -G",
				    NO_STRINGS),
			    SUCCESS);
	assert_stdout(expected);
}

static void failed_request_names_its_cause_and_nothing_after_it_runs(void **state)
{
	static const struct {
		struct agent_msg m;
		const char *story;
	} cases[] = {
		{ { AGENT_CONTEXT, .context.user = "no-such" }, "no account named \"no-such\"" },
		{ { AGENT_CONTEXT, .context.cwd = "file/x" }, "/file is not a directory" },
		{ { AGENT_PUT, .file.path = "file/x" }, "failed: files: file/x: " },
		{ { AGENT_PUT, .file.path = "." }, "failed: files: .: Is a directory" },
		{ { AGENT_PUT, .file.path = "fifo" }, "failed: files: fifo" },
		{ { AGENT_PUT, .file.path = "unended" }, "expected data, not a frame of type 5" },
		{ { .type = AGENT_END }, "did not expect a frame of type 7" },
		{ { .type = AGENT_MSG_TYPES }, "bad frame" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		write_file("file", "");
		assert_int_equal(mkfifo("fifo", 0600), 0);
		if (cases[i].m.type == AGENT_MSG_TYPES)
			buf_put(&rig.unsent, (uint32_t[]){ 4, AGENT_MSG_TYPES }, 8);
		else
			rig_send(&cases[i].m);
		rig_exec("touch ran", NO_STRINGS);
		rig_data(plenty());
		rig_end();

		const char *story = rig_finish();

		assert_contains(story, cases[i].story);
		settle();
		assert_int_equal(rig.unsent.len, 0);
		assert_int_equal(rig.story.len, 0);
		assert_int_equal(wait(NULL), -1);
		assert_int_equal(access("ran", F_OK), -1);
		assert_int_equal(rig_stop(state), 0);
		assert_int_equal(rig_start(state), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(setup_sets_the_defaults_and_is_answered_with_the_version),
		rig_test(streams_and_endings_are_reported),
		rig_test(program_that_cannot_run_exits_as_in_a_shell),
		rig_test(files_are_put_whole_with_their_parents_and_modes),
		rig_test(request_may_come_a_byte_at_a_time),
		rig_test(input_waits_in_the_host_until_the_command_reads),
		rig_test(output_waits_in_the_command_until_the_host_reads),
		rig_test(unread_input_is_dropped_and_its_end_is_not_awaited),
		rig_test(background_child_does_not_hold_the_run_open),
		rig_test(host_that_hangs_up_ends_the_whole_process_group),
		rig_test(context_lasts_for_one_run),
		rig_test(command_and_new_files_belong_to_the_named_account),
		rig_test(failed_request_names_its_cause_and_nothing_after_it_runs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
