/*
 * The pool and a scripted broker. There are no cgroups here, so a slot fails as it starts, and that
 * shows when a save has had its turn.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "supervisor/core/files.h"
#include "supervisor/core/pool/pool.h"
#include "tests/support/test.h"

#define STARTED "cgroup"

static struct pool pool;
static struct plan plan;
static struct service broker;
static int far_end;

static int start(void **state)
{
	int ends[2];

	(void)state;
	assert_int_equal(channel_pair(ends), 0);
	broker = (struct service){ .channel.fd = ends[0], .serving = true };
	far_end = ends[1];
	memset(&pool, 0, sizeof(pool));
	pool_init(&pool, 0, &broker, &(struct error){ "" });
	plan = (struct plan){ .pool_bytes = GIB,
			      .template_count = 1,
			      .templates = { { "tiny", .snapshot = true,
					       .spec = { 1, 64 * MIB, GIB, {}, {}, {} } } } };
	pool_set_plan(&pool, &plan, 2);
	pool.templates.at[0].stage = STAGE_READY;
	return 0;
}

static int stop(void **state)
{
	(void)state;
	close(broker.channel.fd);
	return close(far_end);
}

static void say(struct core_msg m)
{
	assert_true(pool_heard(&pool, &m, &(struct channel_fds){ .count = 0 }));
}

static struct revival save_of(uint64_t token, uint64_t memory_bytes)
{
	return (struct revival){ token, "save1", "kiln1", .cpus = 1, memory_bytes, GIB };
}

static void revive(uint64_t token, uint64_t memory_bytes)
{
	say((struct core_msg){ CORE_REVIVE, .revival = save_of(token, memory_bytes) });
}

/* A token of 0 expects silence. */
static void expect(uint64_t token, const char *why)
{
	static struct core_msg m;

	pool_tend(&pool, monotonic_ms());
	assert_int_equal(channel_receive(far_end, core_msg_fields, &m, NULL), token ? 0 : -EAGAIN);
	if (!token)
		return;
	assert_int_equal(m.type, CORE_REVIVED);
	assert_int_equal(m.slot.token, token);
	assert_contains(m.slot.why, why);
}

static void failure_is_told_once_and_counts_against_no_template(void **state)
{
	(void)state;
	for (uint64_t token = 1; token < 10; token++) {
		revive(token, 64 * MIB);
		expect(token, STARTED);
	}
	expect(0, "");
	assert_int_equal(pool.templates.at[0].stage, STAGE_READY);
	assert_int_equal(pool.templates.at[0].slot_backoff.failures, 0);
	assert_true(list_empty(&pool.roster.astir));
}

static void saves_wait_for_room_in_order_and_show_in_the_status(void **state)
{
	static struct node_status status;

	(void)state;
	pool.roster.resting_bytes = 800 * MIB;
	revive(1, 512 * MIB);
	revive(2, 64 * MIB);
	revive(3, 512 * MIB);
	expect(0, "");
	pool_status(&pool, &status);
	assert_int_equal(status.queued, 3);
	assert_int_equal(status.revived_bytes, 2 * 533 * MIB + 81 * MIB + MIB / 2);
	say((struct core_msg){ CORE_GIVE_UP, .slot.token = 1 });
	expect(2, STARTED);
	expect(0, "");
	pool.roster.resting_bytes = 0;
	expect(3, STARTED);
}

static void save_waits_behind_older_requests_only(void **state)
{
	(void)state;
	plan.templates[0].spec.memory_bytes = 512 * MIB;
	pool.roster.resting_bytes = 800 * MIB;
	say((struct core_msg){ CORE_QUEUE, .queue.count = 1 });
	revive(1, 64 * MIB);
	say((struct core_msg){ CORE_QUEUE, .queue.count = 2 });
	expect(0, "");
	say((struct core_msg){ CORE_QUEUE, .queue.count = 1 });
	expect(1, STARTED);
}

static void what_can_never_fit_is_refused_at_once(void **state)
{
	(void)state;
	pool.roster.resting_bytes = GIB;
	revive(1, 512 * MIB);
	revive(2, GIB);
	expect(2, "needs 1049M with its overhead, and the node's whole pool has 1024M");
	expect(0, "");
	plan.pool_bytes = 500 * MIB;
	expect(1, "whole pool has 500M");
}

static void they_go_with_the_broker_and_are_bounded(void **state)
{
	(void)state;
	pool.roster.resting_bytes = GIB;
	for (uint64_t token = 1; token <= REVIVALS_MAX + 1; token++)
		revive(token, 64 * MIB);
	expect(REVIVALS_MAX + 1, "256 saved sandboxes wait");
	pool_broker_ended(&pool);
	pool.roster.resting_bytes = 0;
	expect(0, "");
}

static void unsound_orders_are_refused(void **state)
{
	struct revival bad[6];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		bad[i] = save_of(i + 1, 64 * MIB);
	strcpy(bad[0].save, "../../secrets");
	bad[1].save[0] = '\0';
	strcpy(bad[2].sandbox, "a\nb");
	bad[3].cpus = 0;
	bad[4].memory_bytes += 4096;
	bad[5].disk_bytes = 0;
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		say((struct core_msg){ CORE_REVIVE, .revival = bad[i] });
		expect(i + 1, i < 3 ? "letters and digits" : "size");
	}
}

/* Returns how many files it opened, or a negative errno. */
static int open_save(const char *path, bool with_memory)
{
	struct jail jail = jail_for(NULL, 0, -1);
	struct error err;
	int r = files_open_save(jail.fds, &jail.fds[VMM_FD_DISK], path, with_memory, &err),
	    count = 0;

	for (int i = 0; i < JAIL_FDS; i++) {
		count += jail.fds[i] >= 0;
		close_fd(&jail.fds[i]);
	}
	return r ?: count;
}

static void only_regular_files_of_a_save_are_opened(void **state)
{
	char path[] = "/tmp/kiln-test-XXXXXX", indirect[64];
	cleanup_close int dir = open(mkdtemp(path), O_RDONLY | O_CLOEXEC);

	(void)state;
	for (int file = 0; file < SAVE_BAY; file++)
		assert_int_equal(file_write(dir, save_file_names[file], span_text("x"), 0600), 0);
	assert_int_equal(open_save(path, true), 5);
	assert_int_equal(symlinkat(".", dir, "link"), 0);
	snprintf(indirect, sizeof(indirect), "%s/link", path);
	assert_int_equal(open_save(indirect, true), -ELOOP);
	unlinkat(dir, "link", 0);
	unlinkat(dir, "base", 0);
	assert_int_equal(open_save(path, true), 4);
	assert_int_equal(symlinkat("disk", dir, "base"), 0);
	assert_int_equal(open_save(path, true), -ELOOP);
	unlinkat(dir, "memory", 0);
	assert_int_equal(open_save(path, true), -ENOENT);
	assert_int_equal(mkfifoat(dir, "memory", 0600), 0);
	assert_int_equal(open_save(path, true), -EINVAL);
	assert_int_equal(open_save(path, false), 2);
	for (int file = 0; file < SAVE_BAY; file++)
		unlinkat(dir, save_file_names[file], 0);
	assert_int_equal(rmdir(path), 0);
}

#define pool_test(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		pool_test(failure_is_told_once_and_counts_against_no_template),
		pool_test(saves_wait_for_room_in_order_and_show_in_the_status),
		pool_test(save_waits_behind_older_requests_only),
		pool_test(what_can_never_fit_is_refused_at_once),
		pool_test(they_go_with_the_broker_and_are_bounded),
		pool_test(unsound_orders_are_refused),
		cmocka_unit_test(only_regular_files_of_a_save_are_opened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
