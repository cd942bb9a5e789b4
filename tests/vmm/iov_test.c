#include "tests/support/test.h"

#include "lib/util.h"
#include "supervisor/vmm/device/iov.h"

#define PIECES 6
#define PIECE_MAX 5

static void any_split_behaves_as_one_run_of_bytes(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		uint8_t store[PIECES][PIECE_MAX], expected[PIECES][PIECE_MAX];
		uint8_t *flat[sizeof(store)], bytes[sizeof(store) + 1];
		struct iovec pieces[PIECES];
		struct iov iov = { .at = pieces, .count = (int)random_below(PIECES + 1) };

		random_fill(store, sizeof(store));
		memcpy(expected, store, sizeof(store));
		for (int i = 0; i < iov.count; i++) {
			pieces[i] = (struct iovec){ store[i], random_below(PIECE_MAX) };
			for (size_t j = 0; j < pieces[i].iov_len; j++)
				flat[iov.bytes++] = &expected[i][j];
		}
		for (size_t start = 0, end = iov.bytes, step = 0; step < 6; step++) {
			size_t len = random_below(end - start + 2), sum = 0;
			uint32_t op = random_below(4);
			int code = len > end - start ? -EBADMSG : 0;

			random_fill(bytes, len);
			if (op == 0) {
				iov_limit(&iov, len);
				end = MIN(end, start + len);
			} else {
				assert_int_equal(op == 1 ? iov_take(&iov, bytes, len) :
						 op == 2 ? iov_give(&iov, bytes, len) :
							   iov_skip(&iov, len),
						 code);
			}
			for (size_t i = 0; op > 0 && code == 0 && i < len; i++, start++) {
				if (op == 1)
					assert_int_equal(bytes[i], *flat[start]);
				if (op == 2)
					*flat[start] = bytes[i];
			}
			for (int i = 0; i < iov.count; i++)
				sum += iov.at[i].iov_len;
			assert_int_equal(sum, end - start);
			assert_int_equal(iov.bytes, end - start);
			assert_memory_equal(store, expected, sizeof(store));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_split_behaves_as_one_run_of_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
