#include "tests/support/test.h"

#include <linux/virtio_blk.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "supervisor/vmm/device/block.h"
#include "tests/vmm/driver.h"

#define SECTOR 512UL
#define SECTORS 64
#define FEATURE(name) (1U << VIRTIO_BLK_F_##name)
#define RECOVER_SECTOR 2
#define RECOVER_BYTE 96

static struct driver *d;
static struct block *bay;
static struct error err;
static int image, notify;
static uint8_t data[SECTOR];
static sem_t may_sync;
static int syncs, sync_result;

/* The disk is as slow as a test wants. */
int fdatasync(int fildes)
{
	(void)fildes;
	sem_wait(&may_sync);
	syncs++;
	return sync_result;
}

/* A lasting bay's thread never ends, so each test has a bay of its own. */
static int set_up(void **state)
{
	static struct block bays[16];
	static size_t used;

	(void)state;
	assert_true(used < ARRAY_LEN(bays));
	bay = &bays[used++];
	d = driver_new(2 * MIB, DRIVER_SPLIT_MAX, random_below(UINT32_MAX));
	bay_init(bay, &d->mem);
	image = scratch_file(SECTORS * SECTOR);
	notify = eventfd(0, EFD_CLOEXEC);
	memset(data, 0xf0, sizeof(data));
	syncs = sync_result = 0;
	return sem_init(&may_sync, 0, 0);
}

static int tear_down(void **state)
{
	(void)state;
	close(image);
	close(notify);
	driver_free(d);
	return 0;
}

static uint32_t fill(bool writable)
{
	assert_int_equal(bay_fill(bay, image, writable, notify, &err), 0);
	driver_start(d, &bay->dev, DRIVER_FEATURES);
	reg_write(&bay->dev, VIRTIO_MMIO_DEVICE_FEATURES_SEL, 0);
	return reg_read(&bay->dev, VIRTIO_MMIO_DEVICE_FEATURES) &
	       (FEATURE(RO) | FEATURE(FLUSH) | FEATURE(DISCARD));
}

static void post(uint32_t type, uint64_t sector, struct span payload)
{
	struct virtio_blk_outhdr header = { .type = type, .sector = sector };
	uint8_t bytes[sizeof(header) + SECTOR];

	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), payload.data, payload.len);
	driver_post(d, 0, span_of(bytes, sizeof(header) + payload.len), 1);
}

/* Of the next request that is done, or -1. */
static int status(void)
{
	uint8_t byte;

	assert_true(virtio_serve(&bay->dev) >= 0);
	return driver_reap(d, 0, &byte) < 0 ? -1 : byte;
}

static int store(uint64_t sector)
{
	post(VIRTIO_BLK_T_OUT, sector, span_of(data, SECTOR));
	return status();
}

static int discard(uint64_t sector, uint32_t count)
{
	struct virtio_blk_discard_write_zeroes range = { sector, count, 0 };

	post(VIRTIO_BLK_T_DISCARD, 0, span_of(&range, sizeof(range)));
	return status();
}

static int flush(void)
{
	post(VIRTIO_BLK_T_FLUSH, 0, span_of(data, 0));
	return status();
}

static int finish_sync(void)
{
	eventfd_t count;

	sem_post(&may_sync);
	assert_int_equal(eventfd_read(notify, &count), 0);
	return status();
}

static uint8_t stored(uint64_t sector)
{
	uint8_t byte;

	assert_int_equal(pread(image, &byte, 1, (off_t)(sector * SECTOR)), 1);
	return byte;
}

static void bay_is_no_device_until_it_is_filled(void **state)
{
	(void)state;
	assert_int_equal(reg_read(&bay->dev, VIRTIO_MMIO_DEVICE_ID), 0);
	assert_int_equal(bay_shared_fd(bay), -1);
	driver_start(d, &bay->dev, DRIVER_FEATURES);
	assert_int_equal(store(0), VIRTIO_BLK_S_IOERR);
	assert_int_equal(fill(true), FEATURE(FLUSH) | FEATURE(DISCARD));
	assert_int_equal(reg_read(&bay->dev, VIRTIO_MMIO_DEVICE_ID), VIRTIO_ID_BLOCK);
	assert_int_equal(reg_read(&bay->dev, VIRTIO_MMIO_CONFIG), SECTORS);
	assert_int_equal(store(0), VIRTIO_BLK_S_OK);
	assert_int_equal(stored(0), 0xf0);
	assert_int_equal(bay_shared_fd(bay), -1);
}

static void read_only_bay_is_not_changed_though_its_descriptor_could(void **state)
{
	(void)state;
	assert_int_equal(pwrite(image, "x", 1, 0), 1);
	assert_int_equal(fill(false), FEATURE(RO));
	assert_int_equal(store(0), VIRTIO_BLK_S_IOERR);
	assert_int_equal(discard(0, SECTORS), VIRTIO_BLK_S_UNSUPP);
	assert_int_equal(stored(0), 'x');
	assert_int_equal(bay_shared_fd(bay), image);
}

static void replay_is_the_last_that_a_private_clone_takes(void **state)
{
	(void)state;
	assert_int_equal(pwrite(image, "\4", 1, RECOVER_SECTOR * SECTOR + RECOVER_BYTE), 1);
	assert_int_equal(fill(false), 0);
	assert_int_equal(store(9), VIRTIO_BLK_S_OK);
	assert_int_equal(store(RECOVER_SECTOR), VIRTIO_BLK_S_OK);
	data[RECOVER_BYTE] = 4;
	assert_int_equal(store(RECOVER_SECTOR), VIRTIO_BLK_S_IOERR);
	assert_int_equal(store(10), VIRTIO_BLK_S_IOERR);
	assert_true(stored(9) == 0xf0 && stored(10) == 0);
	assert_int_equal(bay_shared_fd(bay), image);
}

static void reader_that_never_ends_its_replay_cannot_fill_the_disk(void **state)
{
	(void)state;
	assert_int_equal(pwrite(image, "\4", 1, RECOVER_SECTOR * SECTOR + RECOVER_BYTE), 1);
	fill(false);
	bay->replayed_bytes = REPLAY_BYTES_MAX - PAGE_BYTES;
	assert_int_equal(store(9), VIRTIO_BLK_S_OK);
	assert_int_equal(store(10), VIRTIO_BLK_S_IOERR);
	assert_true(stored(9) == 0xf0 && stored(10) == 0);
}

static void flush_is_answered_only_after_a_sync_and_holds_up_no_thread(void **state)
{
	(void)state;
	fill(true);
	assert_int_equal(store(0), VIRTIO_BLK_S_OK);
	assert_int_equal(flush(), -1);
	assert_int_equal(store(1), -1);
	assert_int_equal(finish_sync(), VIRTIO_BLK_S_OK);
	assert_int_equal(status(), VIRTIO_BLK_S_OK);
	/* The write that waited needs a sync of its own. After that, none is due. */
	assert_int_equal(flush(), -1);
	assert_int_equal(finish_sync(), VIRTIO_BLK_S_OK);
	assert_int_equal(flush(), VIRTIO_BLK_S_OK);
	assert_int_equal(syncs, 2);
}

static void after_a_failed_sync_no_flush_succeeds(void **state)
{
	(void)state;
	fill(true);
	for (sync_result = -1; sync_result <= 0; sync_result++) {
		assert_int_equal(store(0), VIRTIO_BLK_S_OK);
		assert_int_equal(flush(), -1);
		assert_int_equal(finish_sync(), VIRTIO_BLK_S_IOERR);
	}
}

static void after_a_failed_write_no_flush_succeeds(void **state)
{
	(void)state;
	fill(true);
	assert_int_equal(flush(), -1);
	assert_int_equal(finish_sync(), VIRTIO_BLK_S_OK);
	assert_int_equal(store(SECTORS), VIRTIO_BLK_S_IOERR);
	assert_int_equal(flush(), -1);
	assert_int_equal(finish_sync(), VIRTIO_BLK_S_IOERR);
}

static void restored_bay_serves_what_its_guest_had_asked(void **state)
{
	struct virtio_state saved;

	(void)state;
	fill(false);
	post(VIRTIO_BLK_T_OUT, 3, span_of(data, SECTOR));
	virtio_save(&bay->dev, &saved);
	bay_init(bay, &d->mem);
	assert_int_equal(virtio_restore(&bay->dev, &saved), 0);
	assert_int_equal(bay_fill(bay, image, true, notify, &err), 0);
	assert_int_equal(status(), VIRTIO_BLK_S_OK);
	assert_int_equal(stored(3), 0xf0);
}

static void discard_frees_what_it_names_and_no_more(void **state)
{
	struct stat before, after;

	(void)state;
	fill(true);
	for (int sector = 0; sector < SECTORS; sector++)
		assert_int_equal(store(sector), VIRTIO_BLK_S_OK);
	assert_int_equal(fstat(image, &before), 0);
	assert_int_equal(discard(SECTORS - 1, 2), VIRTIO_BLK_S_IOERR);
	assert_int_equal(discard(1ULL << 55, 8), VIRTIO_BLK_S_IOERR);
	assert_int_equal(discard(8, 16), VIRTIO_BLK_S_OK);
	assert_int_equal(fstat(image, &after), 0);
	assert_int_equal(after.st_blocks, before.st_blocks - 16);
	for (int sector = 0; sector < SECTORS; sector++)
		assert_int_equal(stored(sector), sector >= 8 && sector < 24 ? 0 : 0xf0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void discard_has_a_limit(void **state)
{
	(void)state;
	assert_int_equal(ftruncate(image, 257 * MIB), 0);
	fill(true);
	assert_int_equal(store(0), VIRTIO_BLK_S_OK);
	assert_int_equal(discard(0, 256 * MIB / SECTOR + 1), VIRTIO_BLK_S_IOERR);
	assert_int_equal(stored(0), 0xf0);
	assert_int_equal(discard(0, 256 * MIB / SECTOR), VIRTIO_BLK_S_OK);
	assert_int_equal(stored(0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(bay_is_no_device_until_it_is_filled),
		TEST(read_only_bay_is_not_changed_though_its_descriptor_could),
		TEST(replay_is_the_last_that_a_private_clone_takes),
		TEST(reader_that_never_ends_its_replay_cannot_fill_the_disk),
		TEST(flush_is_answered_only_after_a_sync_and_holds_up_no_thread),
		TEST(after_a_failed_sync_no_flush_succeeds),
		TEST(after_a_failed_write_no_flush_succeeds),
		TEST(restored_bay_serves_what_its_guest_had_asked),
		TEST(discard_frees_what_it_names_and_no_more),
		TEST(discard_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
