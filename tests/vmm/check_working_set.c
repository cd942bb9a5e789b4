#include <assert.h>

#include "supervisor/vmm/snapshot/working_set.h"
#include "tests/vmm/checks.h"

static void check_within(const struct pages *set, uint64_t bytes)
{
	struct extent run;

	for (uint64_t place = 0; pages_next(set, &place, &run);)
		assert(run.offset < bytes && run.bytes <= bytes - run.offset);
}

int check_working_set(struct span edits)
{
	cleanup_working_set struct working_set sample = { .ram_bytes = 4 * MIB,
							  .root_bytes = 2 * MIB };
	cleanup_working_set struct working_set set = sample;
	cleanup_buf struct buf file = TEST_BUF;
	struct cursor c = cursor_of(edits);

	assert(pages_add(&sample.written, (struct extent){ MIB, PAGE_BYTES }) == 0);
	assert(pages_add(&sample.touched, (struct extent){ 3 * MIB, MIB }) == 0);
	assert(pages_add(&sample.root, (struct extent){ 2 * MIB - PAGE_BYTES, PAGE_BYTES }) == 0);
	assert(wire_encode(working_set_fields, &sample, &file) == 0);
	if (draw(&c, 1) >= 0xf0)
		file.len -= draw(&c, 1) % file.len;
	while (c.left > 0) {
		size_t at = draw(&c, 1) % file.len;

		file.data[at] = draw(&c, 1);
	}

	int r = wire_decode(working_set_fields, &set, buf_span(&file));

	if (r == 0) {
		check_within(&set.written, set.ram_bytes);
		check_within(&set.touched, set.ram_bytes);
		check_within(&set.root, set.root_bytes);
	}
	return r;
}
