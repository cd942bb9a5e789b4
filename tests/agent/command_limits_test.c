/* The limits on commands, in a guest of 64 MiB whose clock the test moves. No program runs. */
#include <grp.h>
#include <sys/sysinfo.h>

#include "guest/agent/process/process.h"
#include "tests/agent/fake_commands.h"
#include "tests/support/test.h"

#define MEMORY_BYTES (64 * MIB)
#define limit_test(name) cmocka_unit_test_teardown(name, clear)

static uint64_t now_ms = 1;
static int group_count;
static struct error err;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000) };
	return 0;
}

int sysinfo(struct sysinfo *info)
{
	*info = (struct sysinfo){ .totalram = MEMORY_BYTES, .mem_unit = 1 };
	return 0;
}

int getgrouplist(const char *user, gid_t group, gid_t *groups, int *ngroups)
{
	int room = *ngroups;

	(void)user;
	for (int i = 0; i < MIN(room, group_count); i++)
		groups[i] = group + i;
	*ngroups = group_count;
	return group_count > room ? -1 : group_count;
}

static int clear(void **state)
{
	(void)state;
	processes_clear();
	fake_commands_clear();
	return 0;
}

static void turn(void)
{
	static struct pollfd polls[PROCESS_POLLS_MAX];
	int timeout_ms = 0, count = processes_poll(polls, &timeout_ms);

	/* One at a time: poll() takes no more than a process may have open. */
	for (int i = 0; i < count; i++)
		if (polls[i].fd >= 0)
			poll(&polls[i], 1, 0);
	processes_reap();
	processes_advance();
}

/* Returns its pid, or a negative errno. Nobody holds it. */
static int start(void)
{
	static const struct process_start how = { .argv = { (const uint8_t *)"x", 2 },
						  .streams = STREAMS_NO_INPUT };
	const struct context c = { .account = { .uid = getuid(), .gid = getgid() } };
	struct hold h = { 0 };
	int r = process_start(&h, &how, &c, false, &err);

	process_release(&h);
	return r ?: fake_command_count;
}

static void end(int pid)
{
	fake_command_end(&fake_commands[pid - 1], 0);
	turn();
}

static int find(struct hold *h, int pid)
{
	return process_find(h, &(struct process_selector){ .pid = pid }, &err);
}

static bool is_remembered(int pid)
{
	struct hold h = { 0 };

	turn();

	int r = find(&h, pid);

	process_release(&h);
	assert_true(r == 0 || r == -ESRCH);
	return r == 0;
}

static void so_many_commands_run_at_once(void **state)
{
	(void)state;
	/* The first ends, but a child of its keeps the output. The others close theirs. */
	fake_commands[start() - 1].ended = true;
	for (int pid = 2; pid <= 1024; pid++) {
		assert_int_equal(start(), pid);
		fake_command_close(&fake_commands[pid - 1]);
		if (pid % 128 == 0)
			turn();
	}
	now_ms += 1000;
	turn();
	assert_int_equal(start(), -EAGAIN);
	assert_contains(err.text, "1024 commands");
	end(1);
	assert_int_equal(start(), 1025);
}

static void ended_command_is_remembered_for_five_minutes(void **state)
{
	int pid = start();

	(void)state;
	end(pid);
	now_ms += 5 * 60 * 1000 - 1;
	assert_true(is_remembered(pid));
	now_ms++;
	assert_false(is_remembered(pid));
}

/* Gives it as much as it may grow to. */
static void fill(struct ring *ring, size_t max_size)
{
	cleanup_close int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	assert_int_equal(ring_init(ring, max_size), 0);
	while (ring->end < max_size)
		assert_true(ring_read(ring, zeros, RING_FIRST_BYTES) > 0);
}

static void all_output_has_a_sixteenth_of_the_memory(void **state)
{
	struct ring rest, last;

	(void)state;
	for (size_t past = 0; past < 2; past++) {
		fill(&rest, MEMORY_BYTES / 16 - MIB + past);
		fill(&last, MIB);
		assert_int_equal(last.end - ring_start(&last), past ? MIB / 4 : MIB);
		ring_done(&rest);
		ring_done(&last);
	}
}

static void ended_commands_give_way_past_half_of_that(void **state)
{
	int older = start(), newer = start();
	struct ring rest;

	(void)state;
	end(older);
	now_ms++;
	end(newer);
	for (size_t past = 0; past < 2; past++) {
		fill(&rest, MEMORY_BYTES / 32 - 2 * RING_FIRST_BYTES * OUTPUTS + past);
		assert_int_equal(is_remembered(older), !past);
		assert_true(is_remembered(newer));
		ring_done(&rest);
	}
}

static void reader_may_hold_up_another_for_three_seconds(void **state)
{
	static const uint8_t bytes[RING_FIRST_BYTES];
	struct hold stalled = { 0 }, keen = { 0 };
	int pid = start();

	(void)state;
	assert_int_equal(find(&stalled, pid) ?: find(&keen, pid), 0);
	stalled.reads = keen.reads = true;
	for (; keen.offsets[0] < MIB; keen.offsets[0] += sizeof(bytes)) {
		assert_int_equal(write(fake_commands[0].ends[1], bytes, sizeof(bytes)),
				 sizeof(bytes));
		turn();
	}
	turn();
	for (int past = 0; past < 2; past++) {
		now_ms += past ? 1 : 2999;
		turn();
		assert_int_equal(stalled.outrun, past);
	}
	assert_true(keen.reads);
	process_release(&stalled);
	process_release(&keen);
}

static void account_has_so_many_groups(void **state)
{
	struct account a;

	(void)state;
	group_count = 64;
	assert_int_equal(account_find(&a, "root", &err), 0);
	assert_int_equal(a.group_count, 64);
	group_count++;
	assert_int_equal(account_find(&a, "root", &err), -E2BIG);
	assert_contains(err.text, "more than 64 groups");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		limit_test(so_many_commands_run_at_once),
		limit_test(ended_command_is_remembered_for_five_minutes),
		limit_test(all_output_has_a_sixteenth_of_the_memory),
		limit_test(ended_commands_give_way_past_half_of_that),
		limit_test(reader_may_hold_up_another_for_three_seconds),
		limit_test(account_has_so_many_groups),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
