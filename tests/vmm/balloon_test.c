#include "tests/support/test.h"

#include <sys/mman.h>

#include "supervisor/vmm/device/balloon.h"

#define QUEUE_SIZE 8

static struct memory mem;
static struct balloon balloon;

static uint8_t *byte_at(uint64_t gpa)
{
	return memory_at(&mem, gpa, 1);
}

static void report(uint64_t gpa, uint32_t len)
{
	struct virtq *q = &balloon.dev.queues[BALLOON_REPORTS];

	q->desc[0] = (struct vring_desc){ gpa, len, VRING_DESC_F_WRITE, 0 };
	q->avail->idx++;
	assert_int_equal(balloon.dev.kind->serve(&balloon.dev), 0);
	assert_int_equal(q->used->idx, q->avail->idx);
}

static void free_pages_are_dropped_only_after_the_hand_over(void **state)
{
	const uint64_t places[] = { MIB, HIGH_RAM_GPA + MIB };
	struct virtq *q = &balloon.dev.queues[BALLOON_REPORTS];
	struct error err;

	(void)state;
	assert_int_equal(memory_init(&mem, LOW_RAM_MAX + 4 * MIB, &err), 0);
	balloon_init(&balloon, &mem);
	q->state = (struct virtq_state){ QUEUE_SIZE, 0, PAGE_BYTES, 2 * PAGE_BYTES, false, 0, 0 };
	assert_int_equal(virtq_start(q, &mem, false), 0);
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		uint64_t gpa = places[i];

		memset(byte_at(gpa - 1), 1, MIB + 2);
		balloon.heeded = false;
		report(gpa, MIB);
		assert_int_equal(*byte_at(gpa), 1);
		balloon.heeded = true;
		report(gpa, MIB);
		assert_true(*byte_at(gpa) == 0 && *byte_at(gpa + MIB - 1) == 0);
		assert_true(*byte_at(gpa - 1) == 1 && *byte_at(gpa + MIB) == 1);
	}
	munmap(mem.host, mem.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(free_pages_are_dropped_only_after_the_hand_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
