/* The list of a machine's disks. Each is a descriptor of one file in memory, under /dev/fd. */
#include "init/disks/inventory.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/test.h"

#define FIRST_FD 100

static int attached;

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(disks_past_the_limit_are_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
