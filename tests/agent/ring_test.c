#include <fcntl.h>

#include "guest/agent/ring.h"
#include "tests/support/test.h"

static void reader_gets_every_byte_across_growth_and_wrapping(void **state)
{
	static uint8_t stream[2 * MIB];
	uint64_t written = 0, offset = 0;
	struct ring ring;
	int ends[2];

	(void)state;
	random_fill(stream, sizeof(stream));
	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	assert_int_equal(ring_init(&ring, 50000), 0);
	assert_int_equal(ring_read(&ring, ends[0], 1), -EAGAIN);
	while (offset < sizeof(stream)) {
		size_t len = random_below(9000), room = ring_room(&ring, offset);
		ssize_t n = write(ends[1], stream + written, MIN(len, sizeof(stream) - written));

		written += MAX(n, 0);
		if (room > 0 && written > ring.end)
			assert_in_range(ring_read(&ring, ends[0], 1 + random_below(room)), 1, room);
		assert_true(ring_start(&ring) <= offset);

		struct span oldest = ring_piece(&ring, ring_start(&ring));
		struct span next = ring_piece(&ring, offset);

		assert_true(memcmp(oldest.data, stream + ring_start(&ring), oldest.len) == 0);
		assert_true(memcmp(next.data, stream + offset, next.len) == 0);
		offset += random_below(4) == 0 ? random_below(next.len + 1) : 0;
	}
	assert_int_equal(ring.size, 50000);
	assert_int_equal(ring_start(&ring), sizeof(stream) - 50000);
	close(ends[1]);
	assert_int_equal(ring_read(&ring, ends[0], 1), 0);
	close(ends[0]);
	ring_done(&ring);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reader_gets_every_byte_across_growth_and_wrapping),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
