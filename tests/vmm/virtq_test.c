#include "tests/support/test.h"

#include "supervisor/vmm/device/virtq.h"

#define RAM (4 * GIB)
#define END (5 * GIB)
#define SIZE 4
#define NEXT VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE

static struct memory mem;
static struct virtq q;
static struct chain chain;

/* The rings lie above 4 GiB. */
static void start(uint16_t index, bool event_idx)
{
	struct error err;

	if (!mem.host)
		assert_int_equal(memory_init(&mem, RAM, &err), 0);
	memset(mem.host + LOW_RAM_MAX, 0, PAGE_BYTES);
	q.state = (struct virtq_state){
		SIZE, HIGH_RAM_GPA, HIGH_RAM_GPA + 256, HIGH_RAM_GPA + 512, false, index, index
	};
	assert_int_equal(virtq_start(&q, &mem, event_idx), 0);
	q.avail->idx = q.used->idx = index;
}

static void offer(uint16_t head)
{
	q.avail->ring[q.avail->idx++ % SIZE] = head;
}

static void complete_one(void)
{
	offer(0);
	assert_int_equal(virtq_peek(&q, &chain), 1);
	virtq_complete(&q, &chain, 0);
}

static void rings_must_be_sized_aligned_and_in_ram(void **state)
{
	const struct {
		uint64_t size, desc, avail, used;
		bool good;
	} cases[] = {
		{ 1, 0, 0, 0, true },
		{ VIRTQ_SIZE_MAX, 16, 2, 4, true },
		{ 0, 0, 0, 0, false },
		{ 3, 0, 0, 0, false },
		{ 2ULL * VIRTQ_SIZE_MAX, 0, 0, 0, false },
		{ 4, 8, 0, 0, false },
		{ 4, 0, 1, 0, false },
		{ 4, 0, 0, 2, false },
		{ 4, END - 64, END - 14, END - 40, true },
		{ 4, END - 48, 0, 0, false },
		{ 4, 0, END - 12, 0, false },
		{ 4, 0, 0, END - 36, false },
		{ 4, LOW_RAM_MAX - 48, 0, 0, false },
		{ 4, -16ULL, 0, 0, false },
	};

	(void)state;
	start(0, true);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		q.state = (struct virtq_state){ .size = cases[i].size,
						.desc_gpa = cases[i].desc,
						.avail_gpa = cases[i].avail,
						.used_gpa = cases[i].used,
						.ready = true };
		assert_int_equal(virtq_start(&q, &mem, true), cases[i].good ? 0 : -EBADMSG);
		assert_int_equal(q.state.ready, cases[i].good);
		assert_int_equal(virtq_peek(&q, &chain), 0);
	}
}

static void chain_is_split_into_what_is_read_and_what_is_written(void **state)
{
	const struct vring_desc table[SIZE] = { { END - 7, 7, WRITE, 9 },
						{ 30, 5, WRITE | NEXT, 0 },
						{ 10, 3, NEXT, 3 },
						{ 20, 0, NEXT, 1 } };

	(void)state;
	start(0, false);
	memcpy(q.desc, table, sizeof(table));
	offer(2);
	for (int look = 0; look < 2; look++) {
		assert_int_equal(virtq_peek(&q, &chain), 1);
		assert_true(chain.readable.count == 2 && chain.readable.bytes == 3);
		assert_true(chain.writable.count == 2 && chain.writable.bytes == 12);
		assert_ptr_equal(chain.readable.at[0].iov_base, mem.host + 10);
		assert_ptr_equal(chain.writable.at[1].iov_base, mem.host + RAM - 7);
	}
	virtq_complete(&q, &chain, 11);
	assert_true(q.used->idx == 1 && q.used->ring[0].id == 2 && q.used->ring[0].len == 11);
	assert_int_equal(virtq_peek(&q, &chain), 0);
}

static void bad_chains_are_refused(void **state)
{
	const struct {
		struct vring_desc table[SIZE];
		int result;
	} cases[] = {
		{ { { 0, 1, NEXT, SIZE - 1 } }, 1 },
		{ { { 0, 1, NEXT, SIZE } }, -EBADMSG },
		{ { { 0, 1, NEXT, 0 } }, -EBADMSG },
		{ { { 0, 0, NEXT, 1 }, { 0, 0, NEXT, 0 } }, -EBADMSG },
		{ { { 0, 16, VRING_DESC_F_INDIRECT, 0 } }, -EBADMSG },
		{ { { 0, 1, WRITE | NEXT, 1 }, { 0, 1, 0, 0 } }, -EBADMSG },
		{ { { END - 1, 2, 0, 0 } }, -EBADMSG },
		{ { { LOW_RAM_MAX - 1, 2, 0, 0 } }, -EBADMSG },
		{ { { UINT64_MAX, 2, 0, 0 } }, -EBADMSG },
		{ { { 0, 2 * GIB, NEXT, 1 }, { 0, 2 * GIB - 1, 0, 0 } }, 1 },
		{ { { 0, 2 * GIB, NEXT, 1 }, { 0, 2 * GIB, 0, 0 } }, -EBADMSG },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		start(0, false);
		memcpy(q.desc, cases[i].table, sizeof(cases[i].table));
		offer(0);
		assert_int_equal(virtq_peek(&q, &chain), cases[i].result);
	}
	start(0, false);
	offer(SIZE);
	assert_int_equal(virtq_peek(&q, &chain), -EBADMSG);
}

static void index_may_lead_by_the_size_and_no_more(void **state)
{
	(void)state;
	start(UINT16_MAX, false);
	q.avail->idx = SIZE - 1;
	assert_int_equal(virtq_peek(&q, &chain), 1);
	q.avail->idx = SIZE;
	assert_int_equal(virtq_peek(&q, &chain), -EBADMSG);
	q.avail->idx = UINT16_MAX - 1;
	assert_int_equal(virtq_peek(&q, &chain), -EBADMSG);
}

static void interrupts_follow_the_flag_without_event_indices(void **state)
{
	(void)state;
	start(7, false);
	assert_false(virtq_wants_interrupt(&q));
	complete_one();
	assert_true(virtq_wants_interrupt(&q));
	assert_false(virtq_wants_interrupt(&q));
	q.avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
	complete_one();
	assert_false(virtq_wants_interrupt(&q));
}

static void event_indices_work_across_the_wrap(void **state)
{
	(void)state;
	for (int wanted = 0; wanted < 6; wanted++) {
		start(UINT16_MAX - 2, true);

		struct vring ring = { SIZE, q.desc, q.avail, q.used };

		vring_used_event(&ring) = UINT16_MAX - 2 + wanted;
		for (int pair = 0; pair < 3; pair++) {
			complete_one();
			complete_one();
			assert_int_equal(virtq_wants_interrupt(&q), pair == wanted / 2);
			assert_int_equal(virtq_peek(&q, &chain), 0);
			assert_int_equal(vring_avail_event(&ring), q.avail->idx);
		}
		assert_int_equal(q.used->idx, 3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_must_be_sized_aligned_and_in_ram),
		cmocka_unit_test(chain_is_split_into_what_is_read_and_what_is_written),
		cmocka_unit_test(bad_chains_are_refused),
		cmocka_unit_test(index_may_lead_by_the_size_and_no_more),
		cmocka_unit_test(interrupts_follow_the_flag_without_event_indices),
		cmocka_unit_test(event_indices_work_across_the_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
