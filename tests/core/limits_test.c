/* Core's limits, at them and past them. No process is started, and the test moves the clock. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "init/power.h"
#include "lib/aws/role_msg.h"
#include "lib/file.h"
#include "lib/log.h"
#include "supervisor/core/core.h"
#include "supervisor/core/lock.h"
#include "supervisor/core/service/console.h"
#include "supervisor/core/service/reports.h"
#include "supervisor/core/service/sts.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/update/system_slots.h"
#include "supervisor/core/update/update.h"
#include "tests/core/stand_ins.h"

#define core_test(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define NO_REPLY (-1)
#define COST (81 * MIB + MIB / 2)

static struct plan plan;
static struct buf helper_output;
static int started, stream[2], to_reap = -1;
static char reply[2 * ERROR_SIZE];
static jmp_buf powered_off;

int jail_start(struct jail *jail, struct error *err)
{
	(void)err;
	started++;
	return write_all(jail->fds[STDOUT_FILENO], helper_output.data, helper_output.len) ?: NO_PID;
}

pid_t waitpid(pid_t pid, int *stat_loc, int options)
{
	(void)pid, (void)options;
	*stat_loc = to_reap;
	to_reap = -1;
	return *stat_loc < 0 ? 0 : NO_PID;
}

/* The real ones would switch this machine off. */
void power_off(bool then_boot)
{
	(void)then_boot;
	longjmp(powered_off, 1);
}

int power_open_buttons(int fds[POWER_BUTTONS_MAX])
{
	(void)fds;
	return 0;
}

int power_button_pressed(int fd)
{
	(void)fd;
	return 0;
}

static void oldest_child_ends(int status)
{
	to_reap = status;
	assert_int_equal(raise(SIGCHLD), 0);
	loop_wait(now_ms);
	assert_int_equal(to_reap, -1);
}

/* The outcome of what core has written to the operator's stream, whose text is then in reply. */
static int outcome(void)
{
	uint8_t bytes[sizeof(reply)];
	struct admin_reply m;
	ssize_t len = recv(stream[0], bytes, sizeof(bytes), MSG_DONTWAIT);

	if (len < 0)
		return NO_REPLY;
	assert_int_equal(wire_decode(admin_reply_fields, &m, span_of(bytes, len)), 0);
	snprintf(reply, sizeof(reply), "%.*s", (int)m.body.len, m.body.data);
	return (int)m.outcome;
}

static int start(void **state)
{
	(void)state;
	started = kills = 0;
	helper_output = BUF_INIT(KIB);
	memset(&core, 0, sizeof(core));
	pool_init(&core.pool, 0, &core.broker, &(struct error){ "" });
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream);
}

static int stop(void **state)
{
	(void)state;
	for_each_slot(slot, &core.pool) {
		slot_end(slot);
		exits(&slot->vmm);
	}
	buf_done(&helper_output);
	return close(stream[0]) ?: close(stream[1]);
}

static void make_pool(uint64_t bytes)
{
	plan = (struct plan){ .pool_bytes = bytes,
			      .template_count = 1,
			      .templates = { { "tiny", .snapshot = true,
					       .spec = { 1, 64 * MIB, GIB, {}, {}, {} } } } };
	pool_set_plan(&core.pool, &plan, 8);
	core.pool.templates.at[0].stage = STAGE_READY;
	core.pool.templates.sweep_due = false;
}

static void tend(void)
{
	while (pool_tend(&core.pool, now_ms) <= now_ms)
		;
}

static void queue(uint32_t count)
{
	static struct core_msg m = { .type = CORE_QUEUE };

	m.queue.count = count;
	assert_true(pool_heard(&core.pool, &m, NULL));
	tend();
}

static void request_waits_for_the_pools_last_byte(void **state)
{
	(void)state;
	make_pool(3 * COST - 1);
	queue(4);
	assert_int_equal(started, 2);
	plan.pool_bytes++;
	tend();
	assert_int_equal(started, 3);
}

static void request_waits_for_the_last_slot(void **state)
{
	(void)state;
	make_pool(GIB);
	/* Idle sandboxes are no more to the pool than this count. */
	core.pool.roster.resting = 4095;
	queue(2);
	assert_int_equal(started, 1);
	core.pool.roster.resting--;
	tend();
	assert_int_equal(started, 2);
}

static void guest_has_five_minutes_to_get_ready(void **state)
{
	struct slot *slot = core.pool.slots;

	(void)state;
	make_pool(GIB);
	queue(1);
	now_ms += 300000 - 1;
	assert_int_equal(slot_tend(slot, now_ms), now_ms + 1);
	assert_int_equal(slot->state, SLOT_WARMING);
	slot_tend(slot, ++now_ms);
	assert_int_equal(slot->state, SLOT_ENDING);
	assert_contains(slot->problem, "not ready in 5 minutes");
}

static void logs_and_bundles_at_once_are_counted_apart(void **state)
{
	(void)state;
	for (int i = 0; i < 8; i++)
		reports_start(ADMIN_LOGS, stream[1]);
	for (int i = 0; i < 2; i++)
		reports_start(ADMIN_SUPPORT, stream[1]);
	assert_int_equal(outcome(), NO_REPLY);
	reports_start(ADMIN_LOGS, stream[1]);
	assert_int_equal(outcome(), ADMIN_UNAVAILABLE);
	assert_contains(reply, "at most 8");
	reports_start(ADMIN_SUPPORT, stream[1]);
	assert_int_equal(outcome(), ADMIN_UNAVAILABLE);
	assert_contains(reply, "at most 2");
	assert_int_equal(started, 10);
	oldest_child_ends(0);
	reports_start(ADMIN_LOGS, stream[1]);
	assert_int_equal(started, 11);
	for (int i = 0; i < 10; i++)
		oldest_child_ends(0);
}

static int give_key(bool wrong)
{
	static const struct core_msg m = { CORE_ADMIN, .admin.action = ADMIN_UNLOCK };
	const struct state_answer answer = { .wrong_key = wrong };
	int before = started;

	buf_drop(&helper_output, helper_output.len);
	assert_int_equal(wire_encode(state_answer_fields, &answer, &helper_output), 0);
	lock_serve(&m, stream[1]);
	if (started == before)
		return outcome();
	oldest_child_ends(0);
	return ADMIN_DONE;
}

static void wait_after_a_wrong_key_doubles_to_its_bound(void **state)
{
	static const unsigned int waits_s[] = { 1, 2, 4, 8, 16, 30, 30 };
	char words[32];

	(void)state;
	core.state = (struct state_status){ .disks = 1, .encrypted = true };
	for (size_t i = 0; i < ARRAY_LEN(waits_s); i++) {
		assert_int_equal(give_key(true), ADMIN_DONE);
		assert_int_equal(give_key(false), ADMIN_TOO_OFTEN);
		snprintf(words, sizeof(words), "no other for %u s", waits_s[i]);
		assert_contains(reply, words);
		now_ms += waits_s[i] * 1000 - 1;
		assert_int_equal(give_key(false), ADMIN_TOO_OFTEN);
		now_ms++;
	}
	assert_int_equal(give_key(false), ADMIN_DONE);
	assert_int_equal(give_key(true), ADMIN_DONE);
	now_ms += 1000;
	assert_int_equal(give_key(false), ADMIN_DONE);
}

static void update_has_an_hour_to_arrive(void **state)
{
	(void)state;
	setenv("kiln_slot", "a", 1);
	system_slots.paths = (struct slots_paths){ .boot = "boot" };
	update_take_file(stream[1], -1);
	now_ms += 3600000 - 1;
	assert_int_equal(update_tend(now_ms), now_ms + 1);
	assert_int_equal(kills, 0);
	update_tend(++now_ms);
	assert_int_equal(kills, 1);
	oldest_child_ends(SIGKILL);
	assert_int_equal(outcome(), ADMIN_INVALID);
	assert_contains(reply, "over an hour");
}

static void assume_role(int answer)
{
	cleanup_fds struct channel_fds fds = { { -1, dup(answer) }, 2 };

	sts_enqueue(&fds);
}

static void roles_are_assumed_a_few_at_once_and_so_many_wait(void **state)
{
	static struct role_answer answer;
	int ends[2];

	(void)state;
	assert_int_equal(channel_pair(ends), 0);
	for (int i = 0; i < 16 + 256; i++)
		assume_role(ends[1]);
	assert_int_equal(started, 16);
	assert_int_equal(channel_receive(ends[0], role_answer_fields, &answer, NULL), -EAGAIN);
	assume_role(ends[1]);
	assert_int_equal(channel_receive(ends[0], role_answer_fields, &answer, NULL), 0);
	assert_contains(answer.problem, "256 roles waiting");
	for (int i = 0; i < 16 + 256; i++)
		oldest_child_ends(0);
	assert_int_equal(started, 16 + 256);
	close(ends[0]);
	close(ends[1]);
}

static void lines_wait_for_the_console_until_the_pipe_is_full(void **state)
{
	const int lines = MIB / 128, width = 128 - strlen("kiln: \n");
	cleanup_buf struct buf heard = BUF_INIT(2 * MIB);
	cleanup_close int real = dup(STDERR_FILENO);
	cleanup_close int log = console_pipe_log(&(struct error){ "" });

	(void)state;
	for (int i = 1; log >= 0 && i <= lines + 1; i++)
		log_line("%-*d", width, i);
	dup2(real, STDERR_FILENO);
	assert_int_equal(read_all(log, &heard), 0);
	assert_int_equal(heard.len, MIB);
	assert_memory_equal(heard.data + MIB - 128, "kiln: 8192 ", strlen("kiln: 8192 "));
}

/* It is the last: a shutdown cannot be called off. */
static void shutdown_waits_ten_seconds_for_sandboxes(void **state)
{
	(void)state;
	make_pool(GIB);
	queue(1);
	core.pool.slots[0].state = SLOT_BUSY;
	shutdown_begin(false);
	now_ms += 10000 - 1;
	if (setjmp(powered_off))
		fail_msg("the power was cut too soon");
	assert_int_equal(shutdown_tend(now_ms), now_ms + 1);
	if (setjmp(powered_off))
		return;
	shutdown_tend(++now_ms);
	fail_msg("the power is still on");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		core_test(request_waits_for_the_pools_last_byte),
		core_test(request_waits_for_the_last_slot),
		core_test(guest_has_five_minutes_to_get_ready),
		core_test(logs_and_bundles_at_once_are_counted_apart),
		core_test(wait_after_a_wrong_key_doubles_to_its_bound),
		core_test(update_has_an_hour_to_arrive),
		core_test(roles_are_assumed_a_few_at_once_and_so_many_wait),
		core_test(lines_wait_for_the_console_until_the_pipe_is_full),
		core_test(shutdown_waits_ten_seconds_for_sandboxes),
	};

	return loop_init(&(struct error){ "" }) ?: cmocka_run_group_tests(tests, NULL, NULL);
}
