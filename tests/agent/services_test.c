#include "tests/agent/rig.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>

#include "guest/agent/boot/services.h"
#include "guest/agent/journal.h"
#include "lib/file.h"
#include "lib/policy/terms.h"

#define SH(script) STRINGS("sh\0-c\0" script)
#define SERVE(...) serve((struct agent_service){ .run = __VA_ARGS__ })
#define STAY "exec sleep 1000"

static struct error err;
static int dir;

static const char *serve(struct agent_service how)
{
	rig_send(&(struct agent_msg){ AGENT_SERVICE, .service = how });
	return rig_finish();
}

static int set_up(void **state)
{
	struct agent_msg m = { AGENT_SETUP, .context.env = STRINGS("A=template") };
	int r = rig_start(state);

	dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	services_open(dir);
	strcpy(m.context.user, getpwuid(getuid())->pw_name);
	strcpy(m.context.cwd, *state);
	rig_send(&m);
	assert_contains(rig_finish(), "hello");
	return r;
}

static int tear_down(void **state)
{
	close(dir);
	return rig_stop(state);
}

static bool log_has(const char *text)
{
	cleanup_buf struct buf frames = BUF_INIT(2 * LOG_BYTES_MAX);

	assert_int_equal(journal_read(0, &frames), 0);
	return frames.len > 0 && memmem(frames.data, frames.len, text, strlen(text));
}

/* Forgets all but the file, as a boot does. */
static void boot_again(void)
{
	services_clear();
	processes_clear();
	services_open(dir);
	rig.defaults.cwd_for_all = false;
	assert_int_equal(services_recall(&rig.defaults, &err), 0);
}

static void the_check_is_repeated_until_it_passes_and_the_service_outlives_runs(void **state)
{
	(void)state;
	assert_string_equal(SERVE(SH("echo $$ >pid; " STAY),
				  SH("echo >>tries; test -s pid -a $(wc -l <tries) -ge 3")),
			    "done");
	rig_run("true", NO_STRINGS);
	rig_reconnect();
	assert_string_equal(rig_run("kill -0 $(cat pid) && test $(wc -l <tries) -ge 3", NO_STRINGS),
			    "exit 0 0\ndone");
	assert_null(process_after(0));
}

static void one_that_exits_with_0_is_still_checked(void **state)
{
	(void)state;
	assert_string_equal(SERVE(SH("(sleep 0.6; touch up) &"), SH("test -e up")), "done");
	assert_int_equal(access("up", F_OK), 0);
	assert_string_equal(SERVE(STRINGS("true")), "done");
}

static void a_failure_quotes_the_last_output(void **state)
{
	(void)state;

	const char *story = SERVE(
		SH("seq 99999; seq 99999 >&2; printf 'no\\0\\033port\\n' >&2; exit 3"), SH(STAY));

	assert_contains(story, "failed: the service \"sh -c seq 99999;");
	assert_contains(story, "ended with status 3; its last output: ");
	assert_contains(story, "99998 99999 no port");
}

static void a_missing_program_is_named_though_the_check_passes(void **state)
{
	(void)state;
	assert_contains(SERVE(STRINGS("no-such-program"), STRINGS("true")),
			"status 127; its last output: kiln: no-such-program: No such file");
}

static void a_missing_account_is_named(void **state)
{
	(void)state;
	assert_contains(SERVE(STRINGS("true"), .user = "ghost"), "no account named \"ghost\"");
}

static void one_that_is_never_ready_fails_at_its_timeout(void **state)
{
	(void)state;
	assert_contains(SERVE(SH("echo waiting; " STAY), SH("echo refused; false"),
			      .timeout_ms = 2000),
			"was not ready in 2 s; its check said: refused; its last output: waiting");
}

static void a_check_that_hangs_is_ended_by_the_timeout(void **state)
{
	(void)state;
	assert_contains(SERVE(SH(STAY), SH(STAY), .timeout_ms = 100), "was not ready");
}

static void a_failure_after_it_was_ready_is_kept_for_the_next_seed(void **state)
{
	(void)state;
	assert_string_equal(SERVE(SH("echo $$ >pid; " STAY), SH("test -s pid")), "done");
	assert_int_equal(services_check(&err), 0);
	rig_run("kill -9 $(cat pid)", NO_STRINGS);
	rig_until(services_check(&err) < 0);
	assert_contains(err.text, "ended with signal 9");
}

static void output_never_blocks_it_and_goes_to_the_log(void **state)
{
	(void)state;
	journal_open();
	assert_string_equal(SERVE(SH("head -c 5000000 /dev/zero; echo fl''ooded; touch up; " STAY),
				  SH("test -e up")),
			    "done");
	rig_until(log_has("flooded"));
}

static void restart_starts_it_again(void **state)
{
	(void)state;
	journal_open();
	assert_string_equal(SERVE(SH("echo $$ >>pids; echo life $(wc -l <pids); " STAY),
				  SH("test -s pids"), .restart = true),
			    "done");
	rig_run("kill -9 $(cat pids)", NO_STRINGS);
	rig_until(log_has("life 2"));
	assert_true(log_has("is started again"));
	assert_int_equal(services_check(&err), 0);
}

static void after_a_boot_they_start_in_order_as_the_template_had_them(void **state)
{
	(void)state;
	assert_string_equal(SERVE(SH("sleep 0.1; echo one $A >>said; touch 1"), SH("rm 1")),
			    "done");
	assert_string_equal(SERVE(SH("echo two >>said; touch 2"), SH("rm 2"), .per_clone = true),
			    "done");
	assert_int_equal(unlink("said"), 0);
	assert_int_equal(context_add_env(&rig.defaults, STRINGS("A=sandbox")), 0);
	boot_again();
	assert_true(rig.defaults.cwd_for_all);
	assert_int_equal(services_wait_ms(), -1);
	services_revive();
	rig_until(!services_awaited());
	rig_run("cat said", NO_STRINGS);
	assert_stdout("one template\ntwo\n");
}

static void a_damaged_list_costs_the_sandbox_only_its_services(void **state)
{
	cleanup_buf struct buf whole = BUF_INIT(MIB);

	(void)state;
	assert_string_equal(SERVE(STRINGS("true"), STRINGS("true"), .per_clone = true), "done");
	assert_int_equal(file_read(dir, "services", &whole), 0);
	for (size_t len = 0; len <= whole.len; len++) {
		assert_int_equal(file_write(dir, "services", span_of(whole.data, len), 0600), 0);
		boot_again();
		services_revive();
		assert_int_equal(services_awaited(), len == whole.len);
	}
}

static void their_number_is_limited(void **state)
{
	(void)state;
	for (int i = 0; i < SERVICES_MAX; i++)
		assert_string_equal(SERVE(STRINGS("true"), STRINGS("true"), .per_clone = true),
				    "done");
	assert_contains(SERVE(STRINGS("true")), "more than 16 services");
}

static void the_templates_directory_holds_for_a_user_that_a_request_names(void **state)
{
	struct agent_msg m = { .type = AGENT_CONTEXT };

	strcpy(m.context.user, getpwuid(getuid())->pw_name);
	rig_send(&m);
	rig_run("pwd", NO_STRINGS);
	assert_contains((const char *)rig.out.data, (const char *)*state);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void tell_terms(struct terms terms)
{
	rig_reconnect();
	assert_int_equal(agent_put_family(&rig.unsent, AGENT_TERMS, terms_fields, &terms), 0);
}

static void interpreter_alone_is_stopped_for_a_confined_connection(void **state)
{
	(void)state;
	journal_open();
	assert_string_equal(SERVE(SH("echo $$ >other; " STAY)), "done");
	assert_string_equal(
		SERVE(SH("echo $$ >server; " STAY "\0kiln_interpreter"), .restart = true), "done");
	tell_terms((struct terms){ .pinned = true });
	rig_run("kill -0 $(cat server) && echo $A", NO_STRINGS);
	assert_stdout("template\n");
	tell_terms((struct terms){ .layer_count = 1 });
	rig_send(&(struct agent_msg){ .type = AGENT_THAW });
	assert_string_equal(rig_finish(), "done");
	rig_reconnect();
	rig_run("while kill -0 $(cat server); do sleep 0.01; done; kill -0 $(cat other) && echo lives",
		NO_STRINGS);
	assert_stdout("lives\n");
	assert_true(log_has("is stopped"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(interpreter_alone_is_stopped_for_a_confined_connection),
		TEST(the_check_is_repeated_until_it_passes_and_the_service_outlives_runs),
		TEST(one_that_exits_with_0_is_still_checked),
		TEST(a_failure_quotes_the_last_output),
		TEST(a_missing_program_is_named_though_the_check_passes),
		TEST(a_missing_account_is_named),
		TEST(one_that_is_never_ready_fails_at_its_timeout),
		TEST(a_check_that_hangs_is_ended_by_the_timeout),
		TEST(a_failure_after_it_was_ready_is_kept_for_the_next_seed),
		TEST(output_never_blocks_it_and_goes_to_the_log),
		TEST(restart_starts_it_again),
		TEST(after_a_boot_they_start_in_order_as_the_template_had_them),
		TEST(a_damaged_list_costs_the_sandbox_only_its_services),
		TEST(their_number_is_limited),
		TEST(the_templates_directory_holds_for_a_user_that_a_request_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
