#include <signal.h>
#include <sys/resource.h>

#include "init/console/archive.h"
#include "lib/storage/log_files.h"
#include "tests/support/temp_dir.h"

#define LATEST "disk/" LOG_LATEST "/"
#define EARLIER "disk/" LOG_EARLIER "/"

static void boot(int number, const char *log)
{
	char text[32];

	remove_tree("memory");
	mkdir("disk", 0755);
	snprintf(text, sizeof(text), "kiln-log 1 %016x\n", number);
	write_file("memory/" LOG_BOOT_FILE, text);
	write_file("memory/0", log);
}

static int copy(void)
{
	cleanup_close int memory = open("memory", O_RDONLY | O_CLOEXEC);
	cleanup_close int disk = open("disk", O_PATH | O_CLOEXEC);

	return archive_copy(memory, disk);
}

static void copy_follows_the_log_as_it_grows_and_rotates(void **state)
{
	char name[32];

	(void)state;
	boot(1, "a\n");
	assert_int_equal(copy(), 0);
	write_file("memory/0", "a\nb\n");
	for (int i = 1; i < 20; i++) {
		snprintf(name, sizeof(name), "memory/%d", i);
		write_file(name, name);
		assert_int_equal(copy(), 0);
	}
	assert_string_equal(text_of(LATEST "0"), "a\nb\n");
	assert_string_equal(text_of(LATEST "19"), "memory/19");
	assert_int_equal(count_entries(LATEST), 1 + LOG_FIRST_PARTS + LOG_LAST_PARTS);
	assert_int_equal(count_entries("disk"), 1);
}

static void disk_keeps_this_boot_and_the_last(void **state)
{
	(void)state;
	boot(1, "first\n");
	write_file("memory/1", "more of the first\n");
	assert_int_equal(copy(), 0);
	boot(2, "second\n");
	assert_int_equal(copy(), 0);
	boot(3, "third\n");
	assert_int_equal(copy(), 0);
	assert_int_equal(copy(), 0);
	assert_string_equal(text_of(LATEST "0"), "third\n");
	assert_string_equal(text_of(EARLIER "0"), "second\n");
	assert_int_equal(count_entries(EARLIER), 2);
}

static void boot_that_was_cut_before_its_copy_began_displaces_nothing(void **state)
{
	(void)state;
	boot(3, "third\n");
	write_file(EARLIER "0", "first\n");
	write_file(LATEST LOG_BOOT_FILE, "");
	assert_int_equal(copy(), 0);
	assert_string_equal(text_of(EARLIER "0"), "first\n");
	assert_string_equal(text_of(LATEST "0"), "third\n");
}

static void copy_goes_on_where_a_full_disk_stopped_it(void **state)
{
	static const char log[] = "a line that is longer than the room that is left\n";
	struct rlimit before;

	(void)state;
	boot(1, log);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 40, before.rlim_max });

	int r = copy();

	setrlimit(RLIMIT_FSIZE, &before);
	assert_int_equal(r, -EFBIG);
	assert_int_equal(stat_of(LATEST "0").st_size, 40);
	assert_int_equal(copy(), 0);
	assert_string_equal(text_of(LATEST "0"), log);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(copy_follows_the_log_as_it_grows_and_rotates),
		temp_dir_test(disk_keeps_this_boot_and_the_last),
		temp_dir_test(boot_that_was_cut_before_its_copy_began_displaces_nothing),
		temp_dir_test(copy_goes_on_where_a_full_disk_stopped_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
