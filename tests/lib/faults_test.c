/* lib/'s buffers, files and channels, while each of their calls fails in turn. */
#include "tests/support/faults.h"

#include "lib/linux/sealed.h"
#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "tests/support/temp_dir.h"

#define FAULTS (FAULT_ANY | FAULT_IN_LIB)

static void calls_of_a_test_never_fail(void **state)
{
	(void)state;
	cleanup_buf struct buf b = BUF_INIT(KIB);

	sweep_start(FAULT_ANY | FAULT_LASTING);
	assert_true(sweep_next());
	faults_begin();
	assert_int_equal(buf_put(&b, "a", 1), 0);
	assert_false(faults_end());
}

static void buffer_that_cannot_grow_keeps_its_contents(void **state)
{
	(void)state;
	static uint8_t bytes[64 * KIB];

	random_fill(bytes, sizeof(bytes));
	SWEEP(FAULTS) {
		cleanup_buf struct buf b = BUF_INIT(sizeof(bytes));
		size_t put = 0, dropped = 0;
		int r = 0;

		faults_begin();
		while (put < sizeof(bytes) && (r = buf_put(&b, bytes + put, KIB)) == 0) {
			put += KIB;
			buf_drop(&b, 100);
			dropped += 100;
		}
		assert_int_equal(r, faults_end() ? -ENOMEM : 0);
		assert_true(span_equal(buf_span(&b), span_of(bytes + dropped, put - dropped)));
	}
}

static int count_name(int dir, const char *name, void *count)
{
	(void)dir, (void)name;
	++*(int *)count;
	return 0;
}

static void no_failure_with_a_file_goes_unreported(void **state)
{
	(void)state;
	static char bytes[40 * KIB] = "text";
	cleanup_close int dir = open(".", O_RDONLY);

	SWEEP(FAULTS) {
		cleanup_buf struct buf back = BUF_INIT(sizeof(bytes));
		char line[8] = "";
		int names = 0;

		faults_begin();

		int r = file_write(dir, "a", span_of(bytes, sizeof(bytes)), 0600) ?:
				file_write(dir, "b", span_text(""), 0600)	  ?:
				file_set(dir, "b", "%d\n", 7)			  ?:
				file_read(dir, "a", &back)			  ?:
				file_read_line(dir, "b", line, sizeof(line))	  ?:
				each_name(dir, count_name, &names);

		assert_int_equal(r < 0, faults_end());
		if (r < 0)
			continue;
		assert_true(span_equal(buf_span(&back), span_of(bytes, sizeof(bytes))));
		assert_string_equal(line, "7");
		assert_int_equal(names, 2);
	}
}

static void sealed_file_is_whole_or_absent(void **state)
{
	(void)state;
	SWEEP(FAULTS) {
		cleanup_buf struct buf back = BUF_INIT(KIB);

		faults_begin();

		cleanup_close int fd = sealed_new(span_text("bytes"));
		int r = fd < 0 ? fd : sealed_read(fd, &back);

		assert_int_equal(r < 0, faults_end());
		assert_true(span_equal(buf_span(&back), span_text(r < 0 ? "" : "bytes")));
	}
}

static void message_and_its_descriptor_arrive_together_or_not_at_all(void **state)
{
	(void)state;
	SWEEP(FAULTS) {
		struct channel_fds sent = { .fd = { STDERR_FILENO }, .count = 1 };
		cleanup_fds struct channel_fds ends = { .fd = { -1, -1 }, .count = 2 };
		cleanup_fds struct channel_fds got = { .count = 0 };
		struct vmm_msg m = { .type = VMM_CONNECTION }, back = { 0 };

		faults_begin();

		int r = channel_pair(ends.fd)					    ?:
				channel_send(ends.fd[0], vmm_msg_fields, &m, &sent) ?:
				channel_receive(ends.fd[1], vmm_msg_fields, &back, &got);

		assert_int_equal(r < 0, faults_end());
		assert_int_equal(got.count, r == 0);
		assert_true(r < 0 || back.type == VMM_CONNECTION);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_of_a_test_never_fail),
		cmocka_unit_test(buffer_that_cannot_grow_keeps_its_contents),
		temp_dir_test(no_failure_with_a_file_goes_unreported),
		cmocka_unit_test(sealed_file_is_whole_or_absent),
		cmocka_unit_test(message_and_its_descriptor_arrive_together_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
