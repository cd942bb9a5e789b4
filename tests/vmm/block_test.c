#include "tests/support/test.h"

#include <fcntl.h>
#include <linux/virtio_blk.h>

#include "supervisor/vmm/device/block.h"
#include "tests/support/faults.h"
#include "tests/vmm/driver.h"

#define SECTOR 512UL
#define SECTORS 16

static struct driver *d;
static struct block block;
static uint8_t data[SECTORS * SECTOR + 1];

/* The file is a sector longer than the disk, so that only the device guards the disk's end. */
static int set_up(void **state)
{
	(void)state;
	d = driver_new(2 * MIB, DRIVER_SPLIT_MAX, random_below(UINT32_MAX));
	block_init(&block, &d->mem, scratch_file((SECTORS + 1) * SECTOR), SECTORS * SECTOR);
	driver_start(d, &block.dev, DRIVER_FEATURES | 1 << VIRTIO_BLK_F_SEG_MAX);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	close(block.fd);
	driver_free(d);
	return 0;
}

/* Moves len bytes between data and the disk, and returns the status. */
static uint8_t request(uint32_t type, uint64_t sector, uint32_t len)
{
	struct virtio_blk_outhdr header = { .type = type, .sector = sector };
	uint32_t out = type == VIRTIO_BLK_T_OUT ? len : 0, in = len - out;
	uint8_t bytes[sizeof(header) + sizeof(data)];

	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), data, out);
	driver_post(d, 0, span_of(bytes, sizeof(header) + out), in + 1);
	assert_int_equal(virtio_serve(&block.dev), 1);
	assert_int_equal(driver_reap(d, 0, bytes), in + 1);
	memcpy(data, bytes, in);
	return bytes[in];
}

static void configuration_gives_the_size_and_a_request_that_fits_the_queue(void **state)
{
	uint64_t seg_max = VIRTIO_MMIO_CONFIG + offsetof(struct virtio_blk_config, seg_max);

	(void)state;
	assert_int_equal(reg_read(&block.dev, VIRTIO_MMIO_CONFIG), SECTORS);
	assert_in_range(reg_read(&block.dev, seg_max), 1, VIRTQ_SIZE_MAX - 2);
}

static void disk_holds_what_was_written_however_requests_are_split(void **state)
{
	uint8_t expected[(SECTORS + 1) * SECTOR] = { 0 }, file[sizeof(expected)];

	(void)state;
	for (int round = 0; round < 500; round++) {
		uint32_t sector = random_below(SECTORS), type = random_below(2);
		uint32_t len = random_below(SECTORS - sector + 1) * SECTOR;

		random_fill(data, len);
		assert_int_equal(request(type, sector, len), VIRTIO_BLK_S_OK);
		if (type == VIRTIO_BLK_T_OUT)
			memcpy(expected + sector * SECTOR, data, len);
		else
			assert_memory_equal(data, expected + sector * SECTOR, len);
	}
	assert_int_equal(pread(block.fd, file, sizeof(file), 0), sizeof(file));
	assert_memory_equal(file, expected, sizeof(file));
}

static void transfer_past_the_end_or_of_part_of_a_sector_fails(void **state)
{
	const uint64_t cases[][2] = {
		{ SECTORS, SECTOR },	{ SECTORS - 1, 2 * SECTOR }, { SECTORS + 1, 0 },
		{ 1ULL << 55, SECTOR }, { UINT64_MAX, 2 * SECTOR },  { 0, SECTOR - 1 },
	};
	uint8_t zeros[(SECTORS + 1) * SECTOR] = { 0 }, file[sizeof(zeros) + 1];

	(void)state;
	memset(data, 1, sizeof(data));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		for (uint32_t type = VIRTIO_BLK_T_IN; type <= VIRTIO_BLK_T_OUT; type++)
			assert_int_equal(request(type, cases[i][0], cases[i][1]),
					 VIRTIO_BLK_S_IOERR);
	assert_int_equal(pread(block.fd, file, sizeof(file), 0), sizeof(zeros));
	assert_memory_equal(file, zeros, sizeof(zeros));
	assert_int_equal(request(VIRTIO_BLK_T_OUT, SECTORS - 1, SECTOR), VIRTIO_BLK_S_OK);
}

static void room_that_a_failed_request_leaves_is_zeroed(void **state)
{
	const uint8_t zeros[SECTOR] = { 0 };

	(void)state;
	assert_int_equal(request(VIRTIO_BLK_T_IN, SECTORS, SECTOR), VIRTIO_BLK_S_IOERR);
	assert_memory_equal(data, zeros, SECTOR);
}

static void other_requests_are_unsupported(void **state)
{
	(void)state;
	assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0), VIRTIO_BLK_S_UNSUPP);
	assert_int_equal(request(VIRTIO_BLK_T_GET_ID, 0, 20), VIRTIO_BLK_S_UNSUPP);
}

static void failing_file_fails_only_the_request(void **state)
{
	(void)state;
	assert_int_equal(ftruncate(block.fd, SECTOR + 1), 0);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 0, 2 * SECTOR), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 0, SECTOR), VIRTIO_BLK_S_OK);
	close(block.fd);
	block.fd = open("/dev/full", O_RDWR | O_CLOEXEC);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, SECTOR), VIRTIO_BLK_S_IOERR);
}

static void request_needs_a_whole_header_and_a_status_byte(void **state)
{
	const int cases[][3] = { { 16, 1, 1 }, { 15, 1, -EBADMSG }, { 16, 0, -EBADMSG } };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		driver_start(d, &block.dev, DRIVER_FEATURES);
		driver_post(d, 0, span_of(data, cases[i][0]), cases[i][1]);
		assert_int_equal(virtio_serve(&block.dev), cases[i][2]);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void failed_call_is_never_reported_as_success(void **state)
{
	uint8_t written[4 * SECTOR];

	(void)state;
	SWEEP(FAULT_ANY) {
		random_fill(written, sizeof(written));
		memcpy(data, written, sizeof(written));
		faults_begin();

		int status = request(VIRTIO_BLK_T_OUT, 1, sizeof(written)) ?:
				     request(VIRTIO_BLK_T_IN, 1, sizeof(written));

		assert_int_equal(status, faults_end() ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
		if (status == VIRTIO_BLK_S_OK)
			assert_memory_equal(data, written, sizeof(written));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(configuration_gives_the_size_and_a_request_that_fits_the_queue),
		TEST(disk_holds_what_was_written_however_requests_are_split),
		TEST(transfer_past_the_end_or_of_part_of_a_sector_fails),
		TEST(room_that_a_failed_request_leaves_is_zeroed),
		TEST(other_requests_are_unsupported),
		TEST(failing_file_fails_only_the_request),
		TEST(request_needs_a_whole_header_and_a_status_byte),
		TEST(failed_call_is_never_reported_as_success),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
