#include "tests/support/test.h"

#include <sys/vfs.h>

#include "lib/storage/item.h"
#include "supervisor/vmm/device/reserve.h"

#define WRITE_BYTES (256 * KIB)

/* Like btrfs, it counts a write only after a sync. */
static struct {
	uint64_t free_bytes, pending_bytes;
	int looks, syncs;
} disk;

int fstatfs(int fildes, struct statfs *buf)
{
	(void)fildes;
	disk.looks++;
	*buf = (struct statfs){ .f_bsize = KIB, .f_blocks = 1, .f_bavail = disk.free_bytes / KIB };
	return 0;
}

int syncfs(int fd)
{
	(void)fd;
	disk.syncs++;
	disk.free_bytes -= disk.pending_bytes;
	disk.pending_bytes = 0;
	return 0;
}

static bool store(struct reserve *r)
{
	bool allowed = reserve_allows(r, -1, WRITE_BYTES);

	disk.pending_bytes += allowed ? WRITE_BYTES : 0;
	return allowed;
}

static void guests_fill_the_disk_up_to_the_reserve_and_go_on_when_there_is_room(void **state)
{
	(void)state;
	for (uint32_t count = 1; count <= 6; count++) {
		struct reserve guests[6] = { 0 };

		disk = (typeof(disk)){ .free_bytes = (200 + random_below(8000)) * MIB };
		for (uint32_t refused = 0; refused < 100;)
			refused = store(&guests[random_below(count)]) ? 0 : refused + 1;
		assert_in_range(disk.free_bytes - disk.pending_bytes,
				STATE_RESERVE_BYTES - count * 2 * RESERVE_LOOK_BYTES,
				STATE_RESERVE_BYTES + WRITE_BYTES);
		disk.free_bytes += GIB;
		assert_true(store(&guests[0]));
	}
}

static void with_much_room_it_looks_seldom_and_never_syncs(void **state)
{
	struct reserve guest = { 0 };

	(void)state;
	disk = (typeof(disk)){ .free_bytes = 100 * GIB };
	while (disk.pending_bytes < GIB)
		assert_true(store(&guest));
	assert_int_equal(disk.looks, GIB / RESERVE_LOOK_BYTES);
	assert_int_equal(disk.syncs, 0);
}

static void refused_guest_causes_no_syncs(void **state)
{
	struct reserve guest = { 0 };

	(void)state;
	disk = (typeof(disk)){ .free_bytes = STATE_RESERVE_BYTES - KIB };
	for (int i = 0; i < 100; i++)
		assert_false(store(&guest));
	assert_int_equal(disk.syncs, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			guests_fill_the_disk_up_to_the_reserve_and_go_on_when_there_is_room),
		cmocka_unit_test(with_much_room_it_looks_seldom_and_never_syncs),
		cmocka_unit_test(refused_guest_causes_no_syncs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
