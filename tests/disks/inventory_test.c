/* The list of a machine's disks. Each is a descriptor of one file in memory, under /dev/fd. */
#include "init/disks/inventory.h"

#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/test.h"

/* For its waits alone: survey_run() would look at this machine. */
#include "init/disks/survey.c" // NOLINT(bugprone-suspicious-include)

#define FIRST_FD 100
#define BOOT_GUID "01000000-0000-0000-0000-000000000000"

static int attached;
static struct inventory late;
static uint64_t now_ms = 1, appears_ms;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000) };
	return 0;
}

int usleep(useconds_t useconds)
{
	now_ms += useconds / 1000;
	if (now_ms >= appears_ms && late.count == 0)
		late.disks[late.count++] = (struct disk){
			.path = "/dev/late",
			.boot = { "boot", .number = 1, .guid = { 1 } },
			.identity = { "identity", .number = 2 },
		};
	return 0;
}

/* The machine has a USB controller, with nothing on it. */
int glob(const char *pattern, int flags, int (*errfunc)(const char *, int), glob_t *pglob)
{
	(void)flags, (void)errfunc;
	*pglob = (glob_t){ .gl_pathc = strcmp(pattern, "/sys/bus/usb/devices/usb*") == 0 };
	return 0;
}

/* Stands in for the listing of /sys/block. */
int scandir(const char *dir, struct dirent ***namelist, int (*selector)(const struct dirent *),
	    int (*cmp)(const struct dirent **, const struct dirent **))
{
	(void)dir, (void)selector, (void)cmp;
	*namelist = calloc(attached, sizeof(struct dirent *));
	for (int i = 0; i < attached; i++) {
		struct dirent *entry = calloc(1, sizeof(*entry));

		snprintf(entry->d_name, sizeof(entry->d_name), "fd/%d", FIRST_FD + i);
		(*namelist)[i] = entry;
	}
	return attached;
}

static int find(struct inventory *inventory, int index)
{
	struct disk *disk;
	struct error err;
	char path[32];

	snprintf(path, sizeof(path), "/dev/fd/%d", FIRST_FD + index);
	return inventory_find_named(inventory, path, &disk, &err);
}

static void disks_past_the_limit_are_left_out(void **state)
{
	static struct inventory inventory;
	cleanup_close int disk = memfd_create("disk", MFD_CLOEXEC);

	(void)state;
	assert_int_equal(ftruncate(disk, 512), 0);
	for (attached = 0; attached < 257; attached++)
		assert_true(dup2(disk, FIRST_FD + attached) >= 0);
	inventory_scan(&inventory);
	assert_int_equal(inventory.count, 256);
	assert_int_equal(find(&inventory, 255), 0);
	assert_int_equal(find(&inventory, 256), -ENODEV);
}

static struct inventory *with_disk_after(uint64_t ms)
{
	attached = 0;
	late.count = late.began_ms = 0;
	appears_ms = now_ms + ms;
	inventory_scan(&late);
	return &late;
}

static void late_disk_is_awaited_only_so_long(void **state)
{
	struct disk *disk;
	struct error err;

	(void)state;
	for (int past = 0; past < 2; past++) {
		int r = past ? -ENODEV : 0;

		assert_int_equal(
			await_own(with_disk_after(60000 + past), BOOT_GUID, false, &disk, &err), r);
		assert_int_equal(await_own(with_disk_after(15000 + past), NULL, false, &disk, &err),
				 r);
		assert_int_equal(
			await_named(with_disk_after(15000 + past), "/dev/late", &disk, &err), r);
	}
	assert_contains(err.text, "no disk is called /dev/late");
}

static void usb_disks_are_all_there_after_three_quiet_seconds(void **state)
{
	(void)state;
	with_disk_after(0);
	now_ms += 3000 - 1;
	assert_false(inventory_settled(&late));
	now_ms++;
	assert_true(inventory_settled(&late));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(disks_past_the_limit_are_left_out),
		cmocka_unit_test(late_disk_is_awaited_only_so_long),
		cmocka_unit_test(usb_disks_are_all_there_after_three_quiet_seconds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
