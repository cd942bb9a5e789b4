#include "supervisor/store/cache.h"

#include <sys/file.h>

#include "lib/storage/item.h"
#include "tests/store/fixture.h"

#define cache_test(name) cmocka_unit_test_setup_teardown(name, start, store_leave)
#define GUEST "guest"

/* They would only make the tests slow. */
int fsync(int fd)
{
	(void)fd;
	return 0;
}

static int start(void **state)
{
	return store_enter(state) ?: mkdir("item", 0700);
}

static char *key_of(char letter)
{
	static char keys[26][DIGEST_SIZE];

	cache_key(GUEST, span_of(&letter, 1), keys[letter - 'a']);
	return keys[letter - 'a'];
}

static const char *path_of(char letter, const char *rest)
{
	static char path[PATH_MAX];

	sprintf(path, STORE_CACHE "/%s%s", key_of(letter), rest);
	return path;
}

/* A bake for each letter, last used long ago, in that order. */
static void seal(const char *letters)
{
	for (const char *at = letters; *at; at++) {
		const struct timespec used[2] = { { at - letters, 0 }, { at - letters, 0 } };

		write_file("memory", (char[]){ *at, '\0' });
		assert_int_equal(cache_seal(&bakes, key_of(*at), "item", "1", files, &err), 0);
		assert_int_equal(
			utimensat(AT_FDCWD, path_of(*at, ".owner"), used, AT_SYMLINK_NOFOLLOW), 0);
	}
}

static void trim(struct trim order, const char *left)
{
	order.guest_id = order.guest_id ?: GUEST;
	order.count_max = order.count_max ?: CACHE_BAKES_MAX;
	assert_int_equal(cache_trim(&bakes, &order, &err), strlen(left));
	assert_int_equal(count_entries(STORE_BAKES), strlen(left));
	assert_int_equal(count_entries(STORE_CACHE), 2 * strlen(left));
	for (; *left; left++)
		assert_int_equal(text_of(path_of(*left, "/memory"))[0], *left);
}

static void cache_and_configuration_leave_each_others_bakes(void **state)
{
	(void)state;
	assert_false(cache_find(&bakes, key_of('a'), "item"));
	seal("a");
	write_file("memory", "configured");
	assert_int_equal(bakes_seal(&bakes, "key", files, &err), 0);
	assert_int_equal(bakes_sweep(&bakes, (char *[]){ "key" }, 1, &err), 0);
	assert_true(cache_find(&bakes, key_of('a'), "item"));
	assert_int_equal(cache_trim(&bakes, &(struct trim){ GUEST, .bytes = GIB }, &err), 0);
	assert_false(cache_find(&bakes, key_of('a'), "item"));
	assert_string_equal(text_of("keys/key/memory"), "configured");
}

static void least_recently_used_go_first_and_no_more_than_is_needed(void **state)
{
	(void)state;
	seal("dcbae");
	trim((struct trim){ .bytes = 0 }, "abcde");
	assert_true(cache_find(&bakes, key_of('d'), "item"));
	trim((struct trim){ .bytes = 1 }, "abde");
	trim((struct trim){ .count_max = 2 }, "de");
}

static void those_in_use_stay_however_tight_it_is(void **state)
{
	(void)state;
	seal("abc");

	int vmm = open(path_of('a', "/memory"), O_RDONLY | O_CLOEXEC);

	assert_int_equal(flock(vmm, LOCK_SH), 0);
	trim((struct trim){ .bytes = GIB, .kept = (char *[]){ key_of('b') }, .kept_count = 1 },
	     "ab");
	close(vmm);
	trim((struct trim){ .bytes = GIB }, "");
}

static void memory_that_a_save_links_to_frees_nothing_and_stays_whole(void **state)
{
	(void)state;
	seal("abc");
	assert_int_equal(link(path_of('a', "/memory"), "base"), 0);
	trim((struct trim){ .bytes = 1 }, "c");
	assert_string_equal(text_of("base"), "a");
}

static void those_of_a_removed_item_or_an_older_guest_go_with_room_to_spare(void **state)
{
	(void)state;
	seal("abc");
	assert_int_equal(mkdir("other", 0700), 0);
	assert_true(cache_find(&bakes, key_of('b'), "other"));
	assert_int_equal(rmdir("item"), 0);
	trim((struct trim){ .bytes = 0 }, "b");
	trim((struct trim){ .guest_id = "newer" }, "");
}

static void what_a_power_cut_left_goes_and_a_seal_in_progress_stays(void **state)
{
	(void)state;
	seal("abc");
	assert_int_equal(unlink(path_of('a', "")), 0);
	assert_int_equal(unlink(path_of('b', ".owner")), 0);
	assert_int_equal(symlink("../bakes/absent", STORE_CACHE "/new"), 0);
	write_file("bakes/new-7/state", "half");

	int sealing = open("bakes/new-7", DIRECTORY);

	assert_int_equal(flock(sealing, LOCK_EX), 0);
	assert_int_equal(cache_trim(&bakes, &(struct trim){ GUEST, .count_max = 9 }, &err), 1);
	assert_string_equal(text_of("bakes/new-7/state"), "half");
	close(sealing);
	trim((struct trim){ .bytes = 0 }, "c");
}

static void disk_is_tight_well_before_work_is_refused(void **state)
{
	struct state_status disk = { .bytes = 0 };

	(void)state;
	assert_int_equal(store_shortfall_bytes(&disk, 0), 0);
	disk = (struct state_status){ .bytes = 2 * GIB, .free_bytes = STATE_LOW_BYTES + 512 * MIB };
	assert_int_equal(store_shortfall_bytes(&disk, 0), 0);
	disk.free_bytes -= MIB;
	assert_int_equal(store_shortfall_bytes(&disk, 0), 129 * MIB);
	assert_int_equal(store_shortfall_bytes(&disk, GIB), GIB + 129 * MIB);
	disk = (struct state_status){ .bytes = 1000 * GIB, .free_bytes = 100 * GIB };
	assert_int_equal(store_shortfall_bytes(&disk, 0), STATE_LOW_BYTES + 25 * GIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cache_test(cache_and_configuration_leave_each_others_bakes),
		cache_test(least_recently_used_go_first_and_no_more_than_is_needed),
		cache_test(those_in_use_stay_however_tight_it_is),
		cache_test(memory_that_a_save_links_to_frees_nothing_and_stays_whole),
		cache_test(those_of_a_removed_item_or_an_older_guest_go_with_room_to_spare),
		cache_test(what_a_power_cut_left_goes_and_a_seal_in_progress_stays),
		cmocka_unit_test(disk_is_tight_well_before_work_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
