#include <zlib.h>

#include "lib/clock.h"
#include "supervisor/depot/manifest.h"
#include "tests/depot/rig.h"

static void flip_byte(const char *path, off_t at)
{
	assert_int_equal(chmod(path, 0600), 0);

	cleanup_close int fd = open(path, O_RDWR);
	uint8_t byte;

	assert_int_equal(pread_all(fd, &byte, 1, at), 0);
	byte ^= 1;
	assert_int_equal(pwrite_all(fd, &byte, 1, at), 0);
}

static void truncated_altered_or_missing_file_is_refused_by_name(void **state)
{
	static const char *const harms[] = { "has 100 bytes instead of", "was changed",
					     "is missing" };
	char words[128];

	(void)state;
	for (int file = 0; file <= SAVE_ROOT; file++) {
		for (size_t harm = 0; harm < ARRAY_LEN(harms); harm++) {
			struct depot_msg disks = request(DEPOT_CHECK, "a");
			const char *name = save_file_names[file];

			make_random_file(BASE_PATH, 8 * KIB, 0644);
			make_random_file(ROOT_PATH, 8 * KIB, 0644);
			save(save_request("a", ITEM_PAUSED));
			done(request(DEPOT_CHECK, "a"));
			if (harm == 1)
				flip_byte(path_in("a", name), 100);
			else if (harm ? unlink(path_in("a", name)) :
					truncate(path_in("a", name), 100))
				fail_msg("cannot harm %s", name);
			snprintf(words, sizeof(words),
				 "paused sandbox a is damaged: its file \"%s\" %s", name,
				 harms[harm]);
			refused(request(DEPOT_CHECK, "a"), DEPOT_DAMAGED, words);
			disks.item.has_memory = false;
			if (file < SAVE_DISK)
				done(disks);
			else
				refused(disks, DEPOT_DAMAGED, words);
			done(request(DEPOT_REMOVE, "a"));
		}
	}
}

static void change_that_keeps_the_time_is_found_by_the_checksum(void **state)
{
	(void)state;
	for (int file = SAVE_STATE; file <= SAVE_MEMORY; file++) {
		save(save_request("a", ITEM_CHECKPOINT));

		const char *path = path_in("a", save_file_names[file]);
		struct stat st = stat_of(path);

		/* An inode's times move in ticks. */
		while (clock_ns(CLOCK_REALTIME_COARSE) <=
		       st.st_ctim.tv_sec * NS_PER_S + st.st_ctim.tv_nsec)
			usleep(1000);
		for (int flips = 1; flips <= 2; flips++) {
			flip_byte(path, st.st_size - 1);
			utimensat(AT_FDCWD, path, (struct timespec[]){ st.st_atim, st.st_mtim }, 0);
			if (flips == 1)
				refused(request(DEPOT_CHECK, "a"), DEPOT_DAMAGED,
					"not match its checksum");
		}
		done(request(DEPOT_CHECK, "a"));
		done(request(DEPOT_REMOVE, "a"));
	}
}

static void make_later(const char *path)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB);

	assert_int_equal(file_read(AT_FDCWD, path, &bytes), 0);
	bytes.data[8] = MANIFEST_VERSION + 1;
	assert_int_equal(buf_put(&bytes, &(uint32_t){ crc32(0, bytes.data, bytes.len) }, 4), 0);
	assert_int_equal(file_write(AT_FDCWD, path, buf_span(&bytes), 0600), 0);
}

static void damaged_and_later_items_are_listed_with_their_problems_and_can_be_removed(void **state)
{
	(void)state;
	save(save_request("later", ITEM_PAUSED));
	save(save_request("short", ITEM_PAUSED));
	save(save_request("sound", ITEM_PAUSED));
	make_volume("flipped");
	make_later(path_in("later", "manifest"));
	write_file(path_in("later", "folder/new"), "of that release");
	flip_byte(path_in("flipped", "manifest"), 20);
	assert_int_equal(truncate(path_in("short", "disk"), 0), 0);
	write_file(path_in("bare", "disk"), "");
	write_file(DEPOT_ITEMS "/plain", "");
	write_file(DEPOT_ITEMS "/notes.txt", "an operator's");
	rig_restart(0);

	assert_int_equal(listed_count, 6);
	assert_string_equal(listed_item("sound")->problem, "");
	assert_contains(listed_item("later")->problem, "version 3, from a later release");
	assert_string_equal(listed_item("later")->tenant, "acme");
	assert_int_equal(listed_item("later")->kind, ITEM_PAUSED);
	assert_contains(listed_item("short")->problem, "\"disk\" has 0 bytes");
	assert_int_equal(listed_item("short")->record.len, strlen("first record"));
	assert_contains(listed_item("flipped")->problem, "volume flipped is damaged");
	assert_string_equal(listed_item("flipped")->tenant, "");
	assert_contains(listed_item("bare")->problem, "\"manifest\" is missing");
	refused(request(DEPOT_AMEND, "later"), DEPOT_DAMAGED, "later release");
	for (int i = 0; i < listed_count; i++)
		done(request(DEPOT_REMOVE, listed[i].m.item.id));
	assert_int_equal(count_entries(DEPOT_ITEMS), 1);
	assert_tidy();
}

static void copy_replaces_an_item_and_outlives_its_source(void **state)
{
	struct depot_msg copy = request(DEPOT_COPY, "box");

	(void)state;
	save(save_request("box", ITEM_PAUSED));
	make_random_file("memory", 100 * KIB, 0600);
	save(save_request("mark", ITEM_CHECKPOINT));
	strcpy(copy.source, "none");
	refused(copy, DEPOT_MISSING, "none");
	strcpy(copy.source, "mark");
	copy.bytes_max = KIB;
	refused(copy, DEPOT_OVER_QUOTA, "quota");
	assert_int_equal(stat_of(path_in("box", "memory")).st_size, 300 * KIB);

	copy.bytes_max = MIB;
	copy.item.record = span_text("copied");
	assert_string_equal(done(copy).record, "copied");
	done(request(DEPOT_REMOVE, "mark"));
	assert_tidy();
	rig_restart(0);
	assert_true(listed_count == 1 && listed_item("box")->kind == ITEM_PAUSED);
	done(request(DEPOT_CHECK, "box"));
	assert_same_file(path_in("box", "memory"), "memory");

	strcpy(copy.source, "box");
	copy.item.has_memory = false;
	assert_false(done(copy).m.item.has_memory);
	assert_same_file(path_in("box", "disk"), "disk");
}

static void amend_changes_only_the_record_even_on_a_low_disk(void **state)
{
	static uint8_t largest[ITEM_RECORD_MAX] = "second";
	struct depot_msg m = request(DEPOT_AMEND, "a");

	(void)state;
	save(save_request("a", ITEM_PAUSED));
	m.item.record = span_of(largest, sizeof(largest));
	shared->sync_error = EIO;
	refused(m, DEPOT_BROKEN, "write the manifest of a");
	shared->sync_error = 0;
	assert_string_equal(done(request(DEPOT_CHECK, "a")).record, "first record");
	shared->depot.low_bytes = 1ULL << 60;
	assert_string_equal(done(m).record, "second");
	assert_tidy();
	rig_restart(0);
	assert_string_equal(listed[0].record, "second");
	assert_int_equal(listed[0].m.item.record.len, ITEM_RECORD_MAX);
	done(request(DEPOT_CHECK, "a"));
}

static void item_is_removed_when_the_disk_is_too_full_for_a_rename(void **state)
{
	(void)state;
	save(save_request("a", ITEM_PAUSED));
	shared->rename_error = ENOSPC;
	assert_string_equal(done(request(DEPOT_REMOVE, "a")).record, "first record");
	assert_int_equal(count_entries(DEPOT_ITEMS), 0);
	assert_int_equal(stat_of(BASE_PATH).st_nlink, 1);
}

static void malformed_requests_are_refused(void **state)
{
	static const char *const ids[] = { "", "..", "../work", "a/b" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(ids); i++)
		refused(request(DEPOT_REMOVE, ids[i]), DEPOT_BROKEN, "malformed");
	refused(request(DEPOT_COPY, "a"), DEPOT_BROKEN, "malformed");
	refused(request(DEPOT_SAVE, "a"), DEPOT_BROKEN, "malformed");
	refused(request(DEPOT_DONE, "a"), DEPOT_BROKEN, "malformed");
	refused(request(DEPOT_REMOVE, "a"), DEPOT_MISSING, "nothing is stored");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(truncated_altered_or_missing_file_is_refused_by_name),
		depot_test(change_that_keeps_the_time_is_found_by_the_checksum),
		depot_test(
			damaged_and_later_items_are_listed_with_their_problems_and_can_be_removed),
		depot_test(copy_replaces_an_item_and_outlives_its_source),
		depot_test(amend_changes_only_the_record_even_on_a_low_disk),
		depot_test(item_is_removed_when_the_disk_is_too_full_for_a_rename),
		depot_test(malformed_requests_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
