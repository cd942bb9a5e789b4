#include "tests/support/test.h"

#include "supervisor/vmm/snapshot/pages.h"

#define PAGES (5 * GROUP_PAGES + 7)
#define RAM_BYTES (PAGES * PAGE_BYTES)

static void assert_holds(const struct pages *set, const bool expected[PAGES])
{
	bool found[PAGES] = { false };
	uint64_t bytes = 0, end = 0;
	struct extent run;

	for (uint64_t place = 0; pages_next(set, &place, &run); end = run.offset + run.bytes) {
		assert_true(run.offset > end || bytes == 0); /* each is as long as can be */
		memset(found + run.offset / PAGE_BYTES, true, run.bytes / PAGE_BYTES);
		bytes += run.bytes;
	}
	assert_memory_equal(found, expected, sizeof(found));
	assert_int_equal(pages_bytes(set), bytes);
}

static void fields(struct wire *w, void *set)
{
	pages_fields(w, set, RAM_BYTES);
}

static void a_set_holds_what_was_added_and_not_removed(void **state)
{
	(void)state;
	for (int round = 0; round < 500; round++) {
		cleanup_pages struct pages set = { 0 }, read = { 0 };
		cleanup_buf struct buf file = BUF_INIT(MIB);
		uint32_t most = round % 2 ? 5 : 3 * GROUP_PAGES;
		bool model[PAGES] = { false };

		for (uint32_t at = random_below(most), len; at < PAGES;
		     at += len + random_below(most)) {
			len = 1 + random_below(MIN(most, PAGES - at));
			memset(model + at, true, len);
			assert_int_equal(pages_add(&set, (struct extent){ at * PAGE_BYTES,
									  len * PAGE_BYTES }),
					 0);
		}
		assert_int_equal(wire_encode(fields, &set, &file), 0);
		assert_int_equal(wire_decode(fields, &read, buf_span(&file)), 0);
		assert_holds(&read, model);

		uint32_t at = random_below(PAGES), len = random_below(PAGES - at + 1);

		memset(model + at, false, len);
		pages_remove(&set, (struct extent){ at * PAGE_BYTES, len * PAGE_BYTES });
		assert_holds(&set, model);
	}
}

static void groups_must_rise_hold_a_page_and_lie_in_ram(void **state)
{
	const struct {
		struct page_group second;
		int code;
	} cases[] = {
		{ { 5, 1 << 6 }, 0 },
		{ { 5, 1 << 7 }, -EBADMSG },
		{ { 6, 1 }, -EBADMSG },
		{ { 1, 2 }, -EBADMSG },
		{ { 0, 1 }, -EBADMSG },
		{ { 2, 0 }, -EBADMSG },
		{ { UINT32_MAX, 1 }, -EBADMSG },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct __attribute__((packed)) {
			uint32_t count, first_index;
			uint64_t first_mask;
			uint32_t index;
			uint64_t mask;
		} file = { 2, 1, 1, cases[i].second.index, cases[i].second.mask };
		cleanup_pages struct pages set = { 0 };

		assert_int_equal(wire_decode(fields, &set, span_of(&file, sizeof(file))),
				 cases[i].code);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_set_holds_what_was_added_and_not_removed),
		cmocka_unit_test(groups_must_rise_hold_a_page_and_lie_in_ram),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
