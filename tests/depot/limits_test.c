/* The depot's limits, at them and past them. The test says how much of the disk is free. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "supervisor/depot/depot.h"
#include "supervisor/depot/manifest.h"
#include "supervisor/depot/stream.h"
#include "tests/support/temp_dir.h"

#define limits_test(name) cmocka_unit_test_setup_teardown(name, start, stop)

static struct depot depot;
static struct error err;
static uint64_t free_bytes;

int fstatvfs(int fildes, struct statvfs *buf)
{
	(void)fildes;
	*buf = (struct statvfs){ .f_frsize = 1, .f_bavail = free_bytes };
	return 0;
}

static int start(void **state)
{
	return temp_dir_enter(state) ?: depot_open(&depot, open(".", OPEN_DIRECTORY), -1, &err);
}

static int stop(void **state)
{
	close(depot.state);
	close(depot.top);
	close(depot.items);
	close(depot.work);
	close(depot.trash);
	return temp_dir_leave(state);
}

static void all_but_the_reserve_may_be_taken(void **state)
{
	(void)state;
	free_bytes = 256 * MIB;
	assert_int_equal(depot_has_room(&depot, 0, &err), 0);
	free_bytes--;
	assert_int_equal(depot_has_room(&depot, 0, &err), FAIL_FULL);
	assert_contains(err.text, "256 MiB must stay free");
	free_bytes = 257 * MIB;
	assert_int_equal(depot_take_room(&depot, MIB + 1, &err), FAIL_FULL);
	assert_int_equal(depot_take_room(&depot, MIB, &err), 0);
}

static void stream_may_fall_a_minute_behind_its_least_rate(void **state)
{
	uint8_t bytes[4000] = { 0 };
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	assert_int_equal(write_all(ends[1], bytes, sizeof(bytes)), 0);

	struct stream stream = { ends[0], depot.stall_ms, 60000000 - 1 };

	assert_int_equal(stream_await(&stream, POLLIN), 0);
	stream.spent_us = 60000000;
	assert_int_equal(stream_await(&stream, POLLIN), -ETIMEDOUT);
	stream.spent_us = 60000000;
	assert_int_equal(stream_read(&stream, bytes, sizeof(bytes)), 0);
	assert_int_equal(stream.spent_us, 59000000);
	close(ends[0]);
	close(ends[1]);
}

static void each_file_of_a_save_may_reach_its_size(void **state)
{
	struct manifest m = { .kind = ITEM_PAUSED };

	(void)state;
	for (int file = 0; file < SAVE_FILES; file++)
		m.files[file] = (struct manifest_file){ .present = true, .bytes = 1024 * GIB };
	m.files[SAVE_STATE].bytes = 64 * MIB;
	m.files[SAVE_MEMORY].bytes = m.files[SAVE_BASE].bytes = 512 * GIB;
	for (int file = 0; file < SAVE_FILES; file++) {
		char words[64];

		snprintf(words, sizeof(words), "%s of more than %llu MiB", file_name(file),
			 m.files[file].bytes / MIB);
		assert_int_equal(manifest_check(&m, &err), 0);
		m.files[file].bytes++;
		assert_int_equal(manifest_check(&m, &err), -EBADMSG);
		assert_contains(err.text, words);
		m.files[file].bytes--;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		limits_test(all_but_the_reserve_may_be_taken),
		limits_test(stream_may_fall_a_minute_behind_its_least_rate),
		cmocka_unit_test(each_file_of_a_save_may_reach_its_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
