#include "supervisor/store/bakes.h"

#include <sched.h>

#include "supervisor/store/digest.h"
#include "tests/support/faults.h"
#include "tests/store/fixture.h"

#define bakes_test(name) cmocka_unit_test_setup_teardown(name, start, store_leave)

static int syncs_left; /* the one that brings this to zero fails */

/* Replaces the real one, so that a seal can be stopped at each of its steps. */
int fsync(int fd)
{
	(void)fd;
	errno = EIO;
	return --syncs_left == 0 ? -1 : 0;
}

static int start(void **state)
{
	syncs_left = 0;
	return store_enter(state);
}

static void seal(const char *key, const char *memory)
{
	write_file("memory", memory);
	assert_int_equal(bakes_seal(&bakes, key, files, &err), 0);
}

static void sealed_bake_is_a_read_only_copy_under_its_key(void **state)
{
	(void)state;
	assert_false(bakes_find(&bakes, "a"));
	write_file("state", "registers");
	seal("a", "pages");
	write_file("memory", "written later");
	assert_true(bakes_find(&bakes, "a"));
	assert_false(bakes_find(&bakes, "b"));
	assert_string_equal(text_of("keys/a/state"), "registers");
	assert_string_equal(text_of("keys/a/memory"), "pages");
	assert_string_equal(text_of("keys/a/disk"), "");
	assert_int_equal(stat_of("keys/a/memory").st_mode, S_IFREG | 0400);
}

static void check_drops_the_key_of_a_bake_that_has_changed_and_no_other(void **state)
{
	(void)state;
	seal("sound", "pages");
	for (int way = 0; way < 3; way++) {
		seal("a", "other pages");
		assert_int_equal(bakes_check(&bakes, bakes.keys_dir, "a", &err), 1);
		assert_int_equal(chmod("keys/a/memory", 0600), 0);
		if (way == 0)
			write_file("keys/a/memory", "other pageS");
		else
			assert_int_equal(way == 1 ? truncate("keys/a/memory", 1) :
						    unlink("keys/a/disk"),
					 0);
		assert_int_equal(bakes_check(&bakes, bakes.keys_dir, "a", &err), 0);
		assert_false(bakes_find(&bakes, "a"));
	}
	assert_int_equal(bakes_check(&bakes, bakes.keys_dir, "a", &err), 0);
	assert_int_equal(bakes_check(&bakes, bakes.keys_dir, "sound", &err), 1);
}

static void bake_is_named_by_its_content(void **state)
{
	char name[DIGEST_SIZE], path[PATH_MAX];

	(void)state;
	seal("a", "pages");
	seal("b", "pages");
	assert_int_equal(count_entries("bakes"), 1);
	assert_int_equal(digest_files(files, name), 0);
	sprintf(path, "bakes/%s/memory", name);
	assert_string_equal(text_of(path), "pages");
	seal("c", "pageS");
	/* The same bytes, shared out otherwise. */
	write_file("state", "pages");
	seal("d", "");
	assert_int_equal(count_entries("bakes"), 3);
}

static void holes_stay_holes_and_count_in_the_name(void **state)
{
	const off_t places[] = { 64 * MIB, 3 * GIB, 5 * GIB + 1 };
	char byte;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(places); i++)
		assert_int_equal(pwrite_all(files[BAKE_DISK], &"xyz"[i], 1, places[i]), 0);
	assert_int_equal(ftruncate(files[BAKE_DISK], 8 * GIB), 0);
	seal("a", "");

	cleanup_close int copy = open("keys/a/disk", O_RDONLY | O_CLOEXEC);

	assert_int_equal(stat_of("keys/a/disk").st_size, 8 * GIB);
	assert_in_range(stat_of("keys/a/disk").st_blocks, 1, 16 * MIB / 512);
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		assert_int_equal(pread(copy, &byte, 1, places[i]), 1);
		assert_int_equal(byte, "xyz"[i]);
	}
	assert_int_equal(ftruncate(files[BAKE_DISK], 9 * GIB), 0);
	seal("b", "");
	assert_int_equal(count_entries("bakes"), 2);
}

static void key_moves_only_after_the_whole_bake_is_synced(void **state)
{
	/* The files, their directory, the bakes' directory; then the keys' directory. */
	const int before_key = BAKE_FILES + 2;

	(void)state;
	seal("a", "old");
	write_file("memory", "new");
	for (int step = 1; step <= before_key + 1; step++) {
		syncs_left = step;
		assert_int_equal(bakes_seal(&bakes, "a", files, &err), -EIO);
		assert_contains(err.text, "store the bake");
		assert_string_equal(text_of("keys/a/memory"), step <= before_key ? "old" : "new");
		assert_int_equal(access("bakes/new", F_OK), -1);
	}
}

static void leave_an_interrupted_seal(void)
{
	write_file("bakes/new/state", "half");
	assert_int_equal(symlink("../bakes/absent", "keys/new"), 0);
}

static void what_an_interrupted_seal_left_does_not_stop_the_next(void **state)
{
	(void)state;
	leave_an_interrupted_seal();
	seal("a", "pages");
	assert_string_equal(text_of("keys/a/state"), "");
	assert_int_equal(count_entries("bakes"), 1);
	assert_int_equal(count_entries("keys"), 1);
}

static void seal_mends_a_damaged_bake_of_the_same_content(void **state)
{
	(void)state;
	seal("a", "pages");
	assert_int_equal(unlink("keys/a/memory"), 0);
	assert_false(bakes_find(&bakes, "a"));
	seal("a", "pages");
	assert_true(bakes_find(&bakes, "a"));
}

static void sweep_keeps_the_named_keys_and_their_bakes_alone(void **state)
{
	(void)state;
	seal("a", "replaced");
	seal("a", "shared");
	seal("b", "shared");
	seal("c", "unwanted");
	seal("d", "wanted");
	leave_an_interrupted_seal();
	assert_int_equal(bakes_sweep(&bakes, (char *[]){ "d", "unbaked", "a" }, 3, &err), 0);
	assert_int_equal(count_entries("keys"), 2);
	assert_int_equal(count_entries("bakes"), 2);
	assert_string_equal(text_of("keys/a/memory"), "shared");
	assert_string_equal(text_of("keys/d/memory"), "wanted");
	assert_int_equal(bakes_sweep(&bakes, NULL, 0, &err), 0);
	assert_int_equal(count_entries("keys") + count_entries("bakes"), 0);
}

static void sweep_follows_no_link_out_of_the_store(void **state)
{
	(void)state;
	write_file("elsewhere/memory", "kept");
	assert_int_equal(symlink("../elsewhere", "bakes/link"), 0);
	assert_int_equal(bakes_sweep(&bakes, NULL, 0, &err), -ENOTDIR);
	assert_string_equal(text_of("elsewhere/memory"), "kept");
}

static void key_follows_the_description_and_not_the_core_that_asks(void **state)
{
	char key[DIGEST_SIZE], other[DIGEST_SIZE];
	cpu_set_t all, one;

	(void)state;
	digest_key(span_text("a"), key);
	digest_key(span_text("b"), other);
	assert_true(is_digest(key));
	assert_string_not_equal(key, other);
	assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &all))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
		digest_key(span_text("a"), other);
		assert_string_equal(key, other);
	}
	sched_setaffinity(0, sizeof(all), &all);
}

static void failed_call_leaves_the_old_bake_or_the_new(void **state)
{
	char memory[16];
	int round = 0;

	(void)state;
	SWEEP(FAULT_ANY) {
		seal("a", "old");
		sprintf(memory, "new %d", round++);
		write_file("memory", memory);
		faults_begin();

		int r = bakes_seal(&bakes, "a", files, &err);

		assert_true(faults_end() || r == 0);
		assert_true(bakes_find(&bakes, "a"));
		if (r == 0 || strcmp(text_of("keys/a/memory"), "old") != 0)
			assert_string_equal(text_of("keys/a/memory"), memory);
	}
}

static void key_that_cannot_be_removed_keeps_no_other_and_no_bake(void **state)
{
	(void)state;
	seal("a", "unwanted");
	assert_int_equal(mkdir("keys/stuck", 0700), 0);
	seal("z", "also unwanted");
	assert_int_equal(bakes_sweep(&bakes, NULL, 0, &err), -EISDIR);
	assert_int_equal(count_entries("keys"), 1);
	assert_int_equal(count_entries("bakes"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bakes_test(sealed_bake_is_a_read_only_copy_under_its_key),
		bakes_test(bake_is_named_by_its_content),
		bakes_test(check_drops_the_key_of_a_bake_that_has_changed_and_no_other),
		bakes_test(holes_stay_holes_and_count_in_the_name),
		bakes_test(key_moves_only_after_the_whole_bake_is_synced),
		bakes_test(what_an_interrupted_seal_left_does_not_stop_the_next),
		bakes_test(seal_mends_a_damaged_bake_of_the_same_content),
		bakes_test(sweep_keeps_the_named_keys_and_their_bakes_alone),
		bakes_test(sweep_follows_no_link_out_of_the_store),
		bakes_test(key_follows_the_description_and_not_the_core_that_asks),
		bakes_test(failed_call_leaves_the_old_bake_or_the_new),
		bakes_test(key_that_cannot_be_removed_keeps_no_other_and_no_bake),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
