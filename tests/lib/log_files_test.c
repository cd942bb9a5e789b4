#include "lib/storage/log_files.h"
#include "tests/support/temp_dir.h"

#define TIME_LEN strlen("1970-01-01T00:00:00.000Z ")
#define log_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)

static struct log_writer writer;
static unsigned int written;

static int enter(void **state)
{
	written = 0;
	return temp_dir_enter(state) ?: log_writer_init(&writer, AT_FDCWD);
}

static int leave(void **state)
{
	log_writer_done(&writer);
	return temp_dir_leave(state);
}

/* Numbered lines of any length, until they make up so many bytes. */
static void write_lines(size_t bytes)
{
	char text[LOG_LINE_SIZE];

	for (size_t done = 0; done < bytes; done += TIME_LEN + strlen(text) + 1) {
		snprintf(text, sizeof(text), "%-*u", (int)random_below(LOG_LINE_SIZE), written++);
		assert_int_equal(log_writer_add(&writer, 0, text), 0);
	}
}

static char *page(uint64_t *cursor)
{
	static struct buf text = { .max = LOG_PAGE_MAX + 1 };

	buf_drop(&text, text.len);
	assert_int_equal(log_read_page(AT_FDCWD, cursor, &text), 0);
	assert_int_equal(buf_put(&text, "", 1), 0);
	return (char *)text.data;
}

struct reader {
	uint64_t cursor;
	unsigned int next, gaps;
};

/* Checks that lines come in order, once each, and go missing exactly where a note says so. */
static void read_to_end(struct reader *reader)
{
	for (char *text; *(text = page(&reader->cursor));) {
		bool gap = false;

		for (char *line; *(line = strsep(&text, "\n"));) {
			if (strcmp(line, LOG_GAP_NOTE) == 0) {
				gap = true;
				reader->gaps++;
				continue;
			}

			unsigned int number = strtoul(line + TIME_LEN, NULL, 10);

			assert_true(gap ? number > reader->next : number == reader->next);
			reader->next = number + 1;
			gap = false;
		}
	}
	assert_int_equal(reader->next, written);
}

static void line_has_its_time_in_utc(void **state)
{
	uint64_t cursor = 0;

	(void)state;
	assert_string_equal(page(&cursor), "");
	log_writer_add(&writer, 1709251199007, "kiln: leap");
	assert_string_equal(page(&cursor), "2024-02-29T23:59:59.007Z kiln: leap\n");

	uint64_t end = cursor;

	assert_string_equal(page(&cursor), "");
	assert_int_equal(cursor, end);
}

static void follower_misses_nothing_across_rotations_and_restarts(void **state)
{
	struct reader reader = { 0 };

	(void)state;
	for (int round = 0; round < 60; round++) {
		write_lines(random_below(LOG_PART_BYTES));
		read_to_end(&reader);
		if (random_below(4) == 0) {
			log_writer_done(&writer);
			assert_int_equal(log_writer_init(&writer, AT_FDCWD), 0);
		}
	}
	assert_true(writer.number > 2 * LOG_BYTES_MAX / LOG_PART_BYTES);
	assert_int_equal(reader.gaps, 0);
}

static void long_log_keeps_its_start_and_its_end(void **state)
{
	struct reader late = { 0 }, slow = { 0 };

	(void)state;
	write_lines(3 * LOG_PART_BYTES + 100 * KIB);
	read_to_end(&slow);
	write_lines(2 * LOG_BYTES_MAX);
	assert_int_equal(count_entries("."), 1 + LOG_FIRST_PARTS + LOG_LAST_PARTS);
	assert_in_range(stat_of("0").st_size, LOG_PART_BYTES - 5 * KIB, LOG_PART_BYTES);
	read_to_end(&late);
	read_to_end(&slow);
	assert_int_equal(late.gaps, 1);
	assert_int_equal(slow.gaps, 1);
}

static void cursor_of_another_boot_means_the_start(void **state)
{
	uint64_t cursor = 0;

	(void)state;
	log_boot_write(AT_FDCWD, 1);
	write_file("0", "first\n");
	page(&cursor);
	assert_string_equal(page(&cursor), "");
	log_boot_write(AT_FDCWD, 2);
	assert_string_equal(page(&cursor), "first\n");
}

static void half_a_line_is_held_back_and_then_ended_by_the_next_writer(void **state)
{
	uint64_t cursor = 0;

	(void)state;
	log_writer_done(&writer);
	write_file("0", "whole\nhal");
	assert_string_equal(page(&cursor), "whole\n");
	assert_string_equal(page(&cursor), "");
	assert_int_equal(log_writer_init(&writer, AT_FDCWD), 0);
	log_writer_add(&writer, 0, "next");
	assert_string_equal(page(&cursor), "hal\n1970-01-01T00:00:00.000Z next\n");
}

static void made_up_cursor_gives_whole_lines_or_none(void **state)
{
	uint64_t start = 0;

	(void)state;
	page(&start);
	write_lines(2 * LOG_PART_BYTES);
	for (int round = 0; round < 200; round++) {
		uint64_t cursor = start + (uint64_t)random_below(4 * LOG_PART_BYTES) * 65536;
		const char *text = page(&cursor);

		assert_true(!text[0] || strncmp(text, "1970-", 5) == 0);
	}
}

static void other_formats_are_refused_and_other_files_left_alone(void **state)
{
	struct log_parts parts;
	uint64_t boot;

	(void)state;
	write_file("007", "");
	write_file("1x", "");
	write_file("99999999999999999999", "");
	assert_int_equal(log_parts_list(AT_FDCWD, &parts), 0);
	assert_int_equal(parts.count, 1);
	assert_int_equal(log_parts_prune(AT_FDCWD, &parts), 0);
	assert_int_equal(count_entries("."), 5);
	write_file(LOG_BOOT_FILE, "kiln-log 1 00000000000000ff\n");
	assert_int_equal(log_boot_read(AT_FDCWD, &boot), 0);
	assert_int_equal(boot, 255);
	write_file(LOG_BOOT_FILE, "kiln-log 2 00000000000000ff\n");
	assert_int_equal(log_boot_read(AT_FDCWD, &boot), -EBADMSG);
	write_file(LOG_BOOT_FILE, "");
	assert_int_equal(log_boot_read(AT_FDCWD, &boot), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		log_test(line_has_its_time_in_utc),
		log_test(follower_misses_nothing_across_rotations_and_restarts),
		log_test(long_log_keeps_its_start_and_its_end),
		log_test(cursor_of_another_boot_means_the_start),
		log_test(half_a_line_is_held_back_and_then_ended_by_the_next_writer),
		log_test(made_up_cursor_gives_whole_lines_or_none),
		log_test(other_formats_are_refused_and_other_files_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
