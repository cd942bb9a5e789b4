#include "tests/agent/fake_kernel.h"

#include "guest/agent/boot/boot_record.h"
#include "guest/agent/usage.h"

/* The real one starts a thread that opens files, which would pass for a leak. */
int usage_start(uint32_t gap_ms, struct error *err)
{
	(void)gap_ms;
	(void)err;
	return 0;
}

void usage_hold(void)
{
}

void usage_release(void)
{
}

void usage_forget(void)
{
}

int usage_read(struct buf *out)
{
	(void)out;
	return 0;
}

#define HOSTS "127.0.1.1\told\n10.0.0.1 mine old.example\n"
#define ENV "KILN_SANDBOX_ID=old\0E2B_SANDBOX_ID=chosen\0A=old"
#define SHOW "echo $KILN_SANDBOX_ID $E2B_SANDBOX_ID $A"

static struct error err;
static int record_fd;

static const char *say(enum agent_msg_type type)
{
	rig_send(&(struct agent_msg){ .type = type });
	return rig_finish();
}

static const char *seed(enum agent_msg_type type, const char *name)
{
	struct agent_msg m = { type, .seed = { { name[0] }, { name[0] }, "" } };

	strcpy(m.seed.hostname, name);
	kernel.request_count = 0;
	rig_send(&m);
	return rig_finish();
}

static const char *keep(struct span env)
{
	rig_send(&(struct agent_msg){ AGENT_KEEP, .context.env = env });
	return rig_finish();
}

static void boot(void)
{
	cleanup_close int dir = open(".", O_RDONLY | O_DIRECTORY);

	close_fd(&record_fd);
	record_fd = dup(dir); /* the number that the record's file will get */
	close(record_fd);
	assert_int_equal(boot_record_open(dir, &err), 0);
}

static int set_up(void **state)
{
	int r = rig_start(state);

	memset(&kernel, 0, sizeof(kernel));
	record_fd = -1;
	boot();
	write_file("dev/urandom", "");
	write_file("etc/hosts", "");
	write_file("run/kiln-seed", "");
	assert_string_equal(seed(AGENT_SEED, "old"), "done");
	write_file("etc/hosts", HOSTS);
	assert_string_equal(keep(STRINGS(ENV)), "done");
	assert_string_equal(say(AGENT_FREEZE), "done");
	assert_true(kernel.disk_frozen && rig.session->frozen);
	return r;
}

static int tear_down(void **state)
{
	close_fd(&record_fd);
	return rig_stop(state);
}

static void assert_shows(const char *text)
{
	assert_string_equal(rig_run(SHOW, NO_STRINGS), "exit 0 0\ndone");
	assert_stdout(text);
}

static void resumed_guest_is_rekeyed_and_keeps_its_name(void **state)
{
	(void)state;
	assert_string_equal(seed(AGENT_RESEED, "new"), "done");
	assert_true(kernel.request_count == 2 && rig.session->frozen);
	assert_string_equal(text_of("run/kiln-seed"), "6e00000000000000\n");
	assert_string_equal(say(AGENT_THAW), "done");
	assert_false(kernel.disk_frozen || rig.session->frozen);
	assert_string_equal(kernel.hostname, "old");
	assert_shows("old chosen old\n");
}

static void copy_is_renamed_and_keeps_what_its_owner_chose(void **state)
{
	(void)state;
	assert_string_equal(seed(AGENT_SEED, "longer"), "done");
	assert_string_equal(text_of("etc/hosts"),
			    "127.0.1.1\tlonger\n10.0.0.1 mine longer.example\n");
	assert_string_equal(seed(AGENT_SEED, "x1"), "done");
	assert_int_equal(kernel.request_count, 2);
	assert_string_equal(say(AGENT_THAW), "done");
	assert_string_equal(kernel.hostname, "x1");
	assert_string_equal(text_of("etc/hostname"), "x1\n");
	assert_string_equal(text_of("etc/machine-id"), "78000000000000000000000000000000\n");
	assert_shows("x1 chosen old\n");
}

static void files_that_cannot_be_written_fail_only_a_fresh_guests_seed(void **state)
{
	(void)state;
	assert_true(unlink("etc/machine-id") == 0 && mkdir("etc/machine-id", 0755) == 0);
	assert_true(unlink("etc/hosts") == 0 && mkfifo("etc/hosts", 0644) == 0);
	assert_true(unlink("run/kiln-seed") == 0 && mkfifo("run/kiln-seed", 0644) == 0);
	assert_string_equal(seed(AGENT_SEED, "new"), "done");
	assert_string_equal(text_of("etc/hostname"), "new\n");
	assert_string_equal(say(AGENT_THAW), "done");
	assert_contains(seed(AGENT_SEED, "new"), "failed: write /run/kiln-seed");
}

static void copy_that_is_not_rekeyed_stays_frozen(void **state)
{
	(void)state;
	kernel.refused = RNDRESEEDCRNG;
	assert_contains(seed(AGENT_SEED, "new"), "failed: reseed");
	rig_send(&(struct agent_msg){ .type = AGENT_THAW });
	while (rig_turn(0))
		;
	assert_true(rig.session->frozen);
}

static void frozen_guest_runs_nothing_and_a_hang_up_thaws_it(void **state)
{
	(void)state;
	rig_reconnect();
	assert_false(kernel.disk_frozen);
	assert_string_equal(say(AGENT_FREEZE), "done");
	assert_contains(rig_run("true", NO_STRINGS), "failed: the agent is frozen");
	rig_reconnect();
	assert_shows("old chosen old\n");
}

static void disk_that_does_not_freeze_fails_it_unless_the_guest_is_ending(void **state)
{
	(void)state;
	rig_reconnect();
	kernel.refused = FS_FREEZE;
	assert_contains(say(AGENT_FREEZE), "failed: write out the disk");
	assert_false(rig.session->frozen);
	rig_reconnect();
	assert_string_equal(say(AGENT_FINISH), "done");
}

static void second_keep_adds_to_the_first_and_a_chain_does_not_grow(void **state)
{
	size_t len = 0;

	(void)state;
	rig_reconnect();
	for (int i = 0; i < 3; i++) {
		len = rig.defaults.env.len;
		assert_string_equal(keep(STRINGS("KILN_SANDBOX_ID=next")), "done");
	}
	assert_int_equal(rig.defaults.env.len, len);
	assert_shows("next chosen old\n");
}

static void boot_from_the_disk_brings_back_the_defaults_and_the_name(void **state)
{
	rig_reconnect();
	memset(&kernel, 0, sizeof(kernel));
	context_done(&rig.defaults);
	boot();
	assert_contains(say(AGENT_SETUP), "hello");
	assert_true(rig.session->frozen && boot_record_found()->kept);
	assert_string_equal(kernel.hostname, "old");
	assert_string_equal(rig.defaults.account.name, "tester");
	assert_string_equal(rig.defaults.cwd, *state);
	assert_string_equal(seed(AGENT_SEED, "new"), "done");
	assert_string_equal(say(AGENT_THAW), "done");
	assert_shows("new chosen old\n");
}

static void trust_counts_though_the_host_hangs_up_at_once(void **state)
{
	(void)state;
	rig_reconnect();
	rig_send(&(struct agent_msg){ AGENT_TRUST, .data = span_text("theirs\n") });
	rig_reconnect();
	assert_string_equal(text_of("etc/ssl/certs/ca-certificates.crt"), "theirs\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(resumed_guest_is_rekeyed_and_keeps_its_name),
		TEST(copy_is_renamed_and_keeps_what_its_owner_chose),
		TEST(files_that_cannot_be_written_fail_only_a_fresh_guests_seed),
		TEST(copy_that_is_not_rekeyed_stays_frozen),
		TEST(frozen_guest_runs_nothing_and_a_hang_up_thaws_it),
		TEST(disk_that_does_not_freeze_fails_it_unless_the_guest_is_ending),
		TEST(second_keep_adds_to_the_first_and_a_chain_does_not_grow),
		TEST(boot_from_the_disk_brings_back_the_defaults_and_the_name),
		TEST(trust_counts_though_the_host_hangs_up_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
