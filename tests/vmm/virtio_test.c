/* The mmio transport, with pmem as its device. */
#include "tests/support/test.h"

#include <linux/virtio_pmem.h>

#include "supervisor/vmm/device/pmem.h"
#include "tests/vmm/checks.h"
#include "tests/vmm/driver.h"

#define RUNNING (VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK)

static struct driver *d;
static struct virtio dev;

static int set_up(void **state)
{
	(void)state;
	d = driver_new(MIB, 4, 1);
	pmem_init(&dev, &d->mem, 5 * GIB, 6 * MIB);
	driver_start(d, &dev, DRIVER_FEATURES);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	driver_free(d);
	return 0;
}

static void post_flush(uint32_t reply_bytes)
{
	driver_post(d, 0, span_of("\0\0\0", sizeof(struct virtio_pmem_req)), reply_bytes);
}

static void device_describes_itself(void **state)
{
	const uint32_t features[] = { 1U << VIRTIO_RING_F_EVENT_IDX, 1, 0 };

	(void)state;
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_MAGIC_VALUE), 0x74726976);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_VERSION), 2);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_DEVICE_ID), 27);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_SHM_LEN_HIGH), UINT32_MAX);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_SHM_BASE_LOW), UINT32_MAX);
	for (uint32_t i = 0; i < ARRAY_LEN(features); i++) {
		reg_write(&dev, VIRTIO_MMIO_DEVICE_FEATURES_SEL, i);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_DEVICE_FEATURES), features[i]);
		reg_write(&dev, VIRTIO_MMIO_QUEUE_SEL, i);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_QUEUE_NUM_MAX), i ? 0 : VIRTQ_SIZE_MAX);
	}
}

static void configuration_reads_at_any_width_and_cannot_be_written(void **state)
{
	const uint64_t expected[4] = { 5 * GIB, 6 * MIB };
	uint8_t bytes[8];

	(void)state;
	reg_write(&dev, VIRTIO_MMIO_CONFIG, UINT32_MAX);
	for (uint32_t offset = 0; offset < 24; offset++) {
		for (uint32_t len = 1; len <= 8; len++) {
			memset(bytes, 0xee, sizeof(bytes));
			virtio_read(&dev, VIRTIO_MMIO_CONFIG + offset, bytes, len);
			assert_memory_equal(bytes, (const uint8_t *)expected + offset, len);
		}
	}
}

static void registers_answer_only_to_four_bytes(void **state)
{
	(void)state;
	for (uint32_t len = 1; len <= 8; len++) {
		uint64_t value = 0;

		driver_start(d, &dev, DRIVER_FEATURES);
		virtio_write(&dev, VIRTIO_MMIO_STATUS, &value, len);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_STATUS) == 0, len == 4);
		virtio_read(&dev, VIRTIO_MMIO_VERSION, &value, len);
		assert_int_equal(value, len == 4 ? 2 : 0);
	}
}

static void only_offered_features_with_version_1_start_the_device(void **state)
{
	const uint64_t features[] = { DRIVER_FEATURES, 1ULL << VIRTIO_F_VERSION_1, 0,
				      DRIVER_FEATURES | 1ULL << VIRTIO_RING_F_INDIRECT_DESC,
				      DRIVER_FEATURES | 1ULL << VIRTIO_F_RING_PACKED };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(features); i++) {
		driver_start(d, &dev, features[i]);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_STATUS) & RUNNING, i < 2 ? RUNNING : 0);
		post_flush(4);
		assert_int_equal(virtio_serve(&dev), i < 2);
	}
}

static void what_was_checked_cannot_change_while_in_use(void **state)
{
	(void)state;
	reg_write(&dev, VIRTIO_MMIO_DRIVER_FEATURES, 0);
	assert_int_equal(dev.registers.driver_features, DRIVER_FEATURES);
	reg_write(&dev, VIRTIO_MMIO_QUEUE_USED_HIGH, 1);
	assert_int_equal(dev.queues[0].state.used_gpa, 2 * PAGE_BYTES);

	reg_write(&dev, VIRTIO_MMIO_QUEUE_READY, 0);
	reg_write(&dev, VIRTIO_MMIO_QUEUE_USED_HIGH, 1);
	assert_int_equal(dev.queues[0].state.used_gpa, 4 * GIB + 2 * PAGE_BYTES);
	reg_write(&dev, VIRTIO_MMIO_QUEUE_READY, 1);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_QUEUE_READY), 0);
	assert_true(reg_read(&dev, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET);
}

static void device_that_breaks_in_use_says_so_until_it_is_reset(void **state)
{
	const uint32_t ready = 1, sizes[] = { 4, 3 };

	(void)state;
	for (uint32_t bad = 0; bad < ARRAY_LEN(sizes); bad++) {
		reg_write(&dev, VIRTIO_MMIO_QUEUE_READY, 0);
		reg_write(&dev, VIRTIO_MMIO_QUEUE_NUM, sizes[bad]);
		assert_int_equal(virtio_write(&dev, VIRTIO_MMIO_QUEUE_READY, &ready, 4), bad);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_INTERRUPT_STATUS),
				 bad ? VIRTIO_MMIO_INT_CONFIG : 0);
	}
	reg_write(&dev, VIRTIO_MMIO_STATUS, RUNNING);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_STATUS), RUNNING | VIRTIO_CONFIG_S_NEEDS_RESET);
	reg_write(&dev, VIRTIO_MMIO_STATUS, 0);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_STATUS), 0);
}

static void interrupt_shows_until_acknowledged_or_reset(void **state)
{
	const uint32_t clearing[][2] = { { VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_VRING },
					 { VIRTIO_MMIO_STATUS, 0 } };
	uint32_t reply;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(clearing); i++) {
		assert_int_equal(virtio_serve(&dev), 0);
		post_flush(4);
		assert_int_equal(virtio_serve(&dev), 1);
		assert_int_equal(driver_reap(d, 0, &reply), 4);
		assert_int_equal(reply, 0);
		reg_write(&dev, VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_CONFIG);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_INTERRUPT_STATUS), 1);
		reg_write(&dev, clearing[i][0], clearing[i][1]);
		assert_int_equal(reg_read(&dev, VIRTIO_MMIO_INTERRUPT_STATUS), 0);
	}
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_QUEUE_READY), 0);
}

static void flush_without_room_for_its_reply_is_refused(void **state)
{
	(void)state;
	post_flush(3);
	assert_int_equal(virtio_serve(&dev), -EBADMSG);
}

static void restored_device_goes_on_where_it_stopped(void **state)
{
	struct virtio_state saved;
	uint32_t reply;

	(void)state;
	post_flush(4);
	assert_int_equal(virtio_serve(&dev), 1);
	assert_int_equal(driver_reap(d, 0, &reply), 4);
	post_flush(4);
	virtio_save(&dev, &saved);

	pmem_init(&dev, &d->mem, 5 * GIB, 6 * MIB);
	assert_int_equal(virtio_restore(&dev, &saved), 0);
	assert_int_equal(reg_read(&dev, VIRTIO_MMIO_INTERRUPT_STATUS), 1);
	assert_int_equal(virtio_serve(&dev), 1);
	assert_int_equal(driver_reap(d, 0, &reply), 4);
	assert_int_equal(driver_reap(d, 0, &reply), -1);

	saved.queues[0].desc_gpa = MIB;
	assert_int_equal(virtio_restore(&dev, &saved), -EBADMSG);
}

static void no_driver_takes_a_device_out_of_bounds(void **state)
{
	uint8_t moves[400];

	(void)state;
	for (int round = 0; round < 1000; round++) {
		random_fill(moves, sizeof(moves));
		check_devices(span_of(moves, sizeof(moves)));
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(device_describes_itself),
		TEST(configuration_reads_at_any_width_and_cannot_be_written),
		TEST(registers_answer_only_to_four_bytes),
		TEST(only_offered_features_with_version_1_start_the_device),
		TEST(what_was_checked_cannot_change_while_in_use),
		TEST(device_that_breaks_in_use_says_so_until_it_is_reset),
		TEST(interrupt_shows_until_acknowledged_or_reset),
		TEST(flush_without_room_for_its_reply_is_refused),
		TEST(restored_device_goes_on_where_it_stopped),
		TEST(no_driver_takes_a_device_out_of_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
