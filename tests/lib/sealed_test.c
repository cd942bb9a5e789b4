#include "lib/linux/sealed.h"

#include "lib/util.h"
#include "tests/support/test.h"

static void bytes_come_back_to_every_reader_and_cannot_change(void **state)
{
	static uint8_t bytes[100000];

	(void)state;
	random_fill(bytes, sizeof(bytes));

	cleanup_close int fd = sealed_new(span_of(bytes, sizeof(bytes)));

	assert_int_equal(pwrite(fd, "x", 1, 0), -1);
	assert_int_equal(ftruncate(fd, 0), -1);
	for (int reader = 0; reader < 2; reader++) {
		cleanup_buf struct buf got = BUF_INIT(sizeof(bytes));

		assert_int_equal(sealed_read(fd, &got), 0);
		assert_int_equal(got.len, sizeof(bytes));
		assert_memory_equal(got.data, bytes, sizeof(bytes));
	}

	cleanup_buf struct buf small = BUF_INIT(sizeof(bytes) - 1);

	assert_int_equal(sealed_read(fd, &small), -EMSGSIZE);
}

static void writable_one_keeps_its_size(void **state)
{
	cleanup_close int fd = sealed_new_writable("test", 2);

	(void)state;
	assert_int_equal(pwrite(fd, "x", 1, 1), 1);
	assert_int_equal(pwrite(fd, "x", 1, 2), -1);
	assert_int_equal(ftruncate(fd, 1), -1);
	assert_int_equal(lseek(fd, 0, SEEK_END), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bytes_come_back_to_every_reader_and_cannot_change),
		cmocka_unit_test(writable_one_keeps_its_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
