#include "lib/msg/admin.h"
#include "lib/msg/report.h"
#include "lib/storage/log_files.h"
#include "supervisor/report/bundle.h"
#include "supervisor/report/logs.h"
#include "tests/support/temp_dir.h"

#define FIRST_FD 100
#define CPUS 400
#define LATEST REPORT_KEPT_LOGS "/" LOG_LATEST
#define EARLIER REPORT_KEPT_LOGS "/" LOG_EARLIER

static const char *const proc_files[] = { REPORT_PROC_FILES };

static void write_part(const char *dir, int number, const char *text)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/%d", dir, number);
	write_file(path, text);
}

static void write_log(const char *dir, uint64_t boot, const char *text)
{
	write_part(dir, 0, text);

	cleanup_close int fd = open(dir, O_RDONLY | O_CLOEXEC);

	assert_int_equal(log_boot_write(fd, boot), 0);
}

/* The page's lines as JSON, or else the message. */
static const char *page_of(bool previous, int code)
{
	static struct error err;
	cleanup_json json_t *page = NULL;

	assert_int_equal(logs_page(&(struct logs_query){ previous, 0 }, &page, &err), code);
	if (code == 0) {
		cleanup_free char *lines = json_dumps(json_object_get(page, "lines"), JSON_COMPACT);

		assert_true(json_integer_value(json_object_get(page, "next")) > 0);
		fail(&err, 0, "%s", lines);
	}
	return err.text;
}

/* /proc is the directory "proc". */
static json_t *make_bundle(void)
{
	char path[32];

	for (size_t i = 0; i < ARRAY_LEN(proc_files); i++) {
		snprintf(path, sizeof(path), "proc/%s", proc_files[i]);

		cleanup_close int fd = open(access(path, F_OK) == 0 ? path : "/dev/null", O_RDONLY);

		assert_true(dup2(fd, FIRST_FD + i) >= 0);
	}
	return bundle_make(FIRST_FD);
}

static const char *file_of(const json_t *bundle, const char *name)
{
	return json_string_value(json_object_get(json_object_get(bundle, "files"), name)) ?:
											    "absent";
}

static void previous_log_is_found_before_and_after_it_is_moved_aside(void **state)
{
	(void)state;
	write_log(REPORT_LOG, 3, "third\n");
	assert_contains(page_of(true, -ENOENT), "no log of an earlier boot");
	write_log(EARLIER, 1, "first\n");
	write_log(LATEST, 2, "second\n");
	assert_string_equal(page_of(true, 0), "[\"second\"]");
	write_log(EARLIER, 2, "second, moved\n");
	write_log(LATEST, 3, "third\n");
	assert_string_equal(page_of(true, 0), "[\"second, moved\"]");
	assert_string_equal(page_of(false, 0), "[\"third\"]");
}

static void stored_log_is_not_trusted(void **state)
{
	(void)state;
	write_log(REPORT_LOG, 2, "");
	write_log(LATEST, 1, "\033[2J\xff\n\ntorn");
	assert_string_equal(page_of(true, 0), "[\"\\\\x1b[2J\\\\xff\",\"\"]");
	write_file(LATEST "/" LOG_BOOT_FILE, "kiln-log 9\n");
	assert_contains(page_of(true, -EBADMSG), "another version");
}

static void bundle_names_devices_and_drivers_but_no_serial_number(void **state)
{
	(void)state;
	write_file("class/dmi/id/product_name", "Oven 9\033\n");
	write_file("class/dmi/id/product_serial", "SECRET\n");
	write_file("class/dmi/id/product_uuid", "SECRET\n");
	write_file("block/nvme0n1/device/model", "Fast\n");
	write_file("block/nvme0n1/device/serial", "SECRET\n");
	write_file("cgroup/pool/memory.events", "oom 1\noom_kill 1\n");
	write_file("cgroup/pool/slot-0/memory.current", "SECRET\n");
	write_file("devices/one/vendor", "0x8086\n");
	write_file("bus/pci/devices/stray", "");
	assert_int_equal(symlink("../../bus/pci/drivers/e1000e", "devices/one/driver"), 0);
	assert_int_equal(symlink("../../../devices/one", "bus/pci/devices/0000:01:00.0"), 0);

	cleanup_json json_t *bundle = make_bundle();
	cleanup_free char *all = json_dumps(bundle, 0);

	assert_string_equal(file_of(bundle, "machine.txt"),
			    "[class/dmi/id]\nproduct_name: Oven 9\\x1b\n");
	assert_string_equal(file_of(bundle, "pci.txt"),
			    "[bus/pci/devices/0000:01:00.0]\nvendor: 0x8086\ndriver: e1000e\n");
	assert_contains(file_of(bundle, "block.txt"), "device/model: Fast\n");
	assert_contains(file_of(bundle, "cgroups.txt"), "memory.events:\noom 1\noom_kill 1\n");
	assert_contains(file_of(bundle, "previous-log.txt"), "no log of an earlier boot");
	assert_null(strstr(all, "SECRET"));
}

static void large_machine_is_told_in_full(void **state)
{
	(void)state;
	mkdir("proc", 0755);

	FILE *cpuinfo = fopen("proc/cpuinfo", "w"), *interrupts = fopen("proc/interrupts", "w");
	unsigned int total = 0;

	for (int cpu = 0; cpu < CPUS; cpu++) {
		fprintf(cpuinfo, "processor\t: %d\nmicrocode\t: %d\nflags\t: %2000s\n\n", cpu,
			cpu == 398, "vmx");
		fprintf(interrupts, "       CPU%d", cpu);
	}
	for (int irq = 0; irq < 200; irq++) {
		fprintf(interrupts, "\n%4d:", irq);
		total = 0;
		for (unsigned int cpu = 0, count; cpu < CPUS; cpu++, total += count)
			fprintf(interrupts, " %10u", count = random_below(1000000));
		fprintf(interrupts, "  7 eth0-%d", irq);
	}
	fputs("\n ERR:   5\n", interrupts);
	fclose(cpuinfo);
	fclose(interrupts);

	cleanup_json json_t *bundle = make_bundle();
	char end[128];

	snprintf(end, sizeof(end), "  199: %12u  7 eth0-199\n  ERR:            5\n", total);
	assert_contains(file_of(bundle, "interrupts.txt"), end);
	assert_contains(file_of(bundle, "cpuinfo.txt"), "vmx\n\nprocessor : 1\n\n");
	assert_contains(file_of(bundle, "cpuinfo.txt"),
			": 398\nmicrocode : 1\n\nprocessor : 399\n");
}

static void largest_bundle_fits_a_reply_and_says_what_is_cut(void **state)
{
	cleanup_free char *quotes = calloc(1, BUNDLE_FILE_MAX + 2);
	cleanup_buf struct buf reply = BUF_INIT(ADMIN_REPLY_MAX);
	char path[32];

	(void)state;
	for (size_t i = 0; i <= BUNDLE_FILE_MAX; i++)
		quotes[i] = i % 1024 == 1023 ? '\n' : '"';
	for (size_t i = 0; i < ARRAY_LEN(proc_files); i++) {
		snprintf(path, sizeof(path), "proc/%s", proc_files[i]);
		write_file(path, quotes);
	}
	write_log(REPORT_LOG, 2, "");
	write_log(LATEST, 1, "");
	for (int i = 0; i < 12; i++) {
		write_part(REPORT_LOG, i, quotes);
		write_part(LATEST, i, quotes);
	}

	cleanup_json json_t *bundle = make_bundle();

	assert_contains(file_of(bundle, "cmdline.txt"), "the rest is cut");
	assert_contains(file_of(bundle, "mounts.txt"), "the rest is cut");
	assert_int_equal(strlen(file_of(bundle, "log.txt")), LOG_BYTES_MAX + sizeof(LOG_GAP_NOTE));
	assert_int_equal(json_put(&reply, bundle), 0);
}

static bool is_cut(const json_t *bundle, const char *name)
{
	return strstr(file_of(bundle, name), "the rest is cut");
}

static void files_may_fill_their_limits_each_and_together(void **state)
{
	static const char *const full[] = { "proc/cmdline", "proc/version", "proc/uptime",
					    "proc/loadavg", "proc/meminfo", "proc/vmstat" };
	cleanup_free char *text = calloc(1, 512 * KIB + 2);

	(void)state;
	for (size_t i = 0; i < 512 * KIB; i++)
		text[i] = i % 1024 == 1023 ? '\n' : 'x';
	for (size_t i = 0; i < ARRAY_LEN(full); i++)
		write_file(full[i], text);
	write_file("proc/mounts", "\n");

	cleanup_json json_t *whole = make_bundle();

	assert_string_equal(file_of(whole, "cmdline.txt"), text);
	assert_string_equal(file_of(whole, "vmstat.txt"), text);
	assert_true(is_cut(whole, "mounts.txt"));
	assert_int_equal(remove_tree("proc"), 0);
	write_file("proc/mounts", "\n");
	text[512 * KIB] = '\n';
	write_file("proc/cmdline", text);

	cleanup_json json_t *over = make_bundle();

	assert_true(is_cut(over, "cmdline.txt") && !is_cut(over, "mounts.txt"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(previous_log_is_found_before_and_after_it_is_moved_aside),
		temp_dir_test(stored_log_is_not_trusted),
		temp_dir_test(bundle_names_devices_and_drivers_but_no_serial_number),
		temp_dir_test(large_machine_is_told_in_full),
		temp_dir_test(largest_bundle_fits_a_reply_and_says_what_is_cut),
		temp_dir_test(files_may_fill_their_limits_each_and_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
