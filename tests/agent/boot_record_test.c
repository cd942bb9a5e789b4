#include "tests/support/test.h"

#include "tests/agent/record_checks.h"

/* Stored disks have this layout, so it never changes. */
static const char body[] = "\3\0\0\0box"
			   "0123456789abcdef"
			   "\1"
			   "\1\0\0\0u"
			   "\2\0\0\0/h"
			   "\3\0\0\0/sh"
			   "\7\0\0\0"
			   "\10\0\0\0"
			   "\1\0\0\0\11\0\0\0"
			   "\2\0\0\0/c"
			   "\4\0\0\0A=b\0"
			   "\4\0\0\0T=t\0"
			   "\1\0\0\0"
			   "\1\0\0\0v"
			   "\2\0\0\0/m"
			   "\2\0\0\0";
static const struct boot_record sample = {
	.identity = { "box", "0123456789abcdef" },
	.kept = true,
	.account = { "u", "/h", "/sh", 7, 8, { 9 }, 1 },
	.cwd = "/c",
	.env = { (const uint8_t *)"A=b", 4 },
	.trust_variables = { (const uint8_t *)"T=t", 4 },
	.mounts = { 1, { { .name = "v", .path = "/m", .mode = VOLUME_WRITABLE } } },
};
static struct boot_record record;

static void version_1_is_as_it_was_first_written(void **state)
{
	cleanup_buf struct buf file = BUF_INIT(MIB);

	(void)state;
	assert_int_equal(boot_record_encode(&sample, &file), 0);
	assert_int_equal(file.len, RECORD_HEADER_BYTES + sizeof(body) - 1);
	assert_memory_equal(file.data + RECORD_HEADER_BYTES, body, sizeof(body) - 1);
	assert_int_equal(check_record_body(span_of(body, sizeof(body) - 1)), 0);
}

static void any_cut_or_change_is_refused_but_not_what_a_longer_one_left(void **state)
{
	cleanup_buf struct buf file = BUF_INIT(MIB);

	(void)state;
	assert_int_equal(boot_record_encode(&sample, &file), 0);
	for (size_t i = 0; i < file.len; i++) {
		assert_int_equal(boot_record_decode(span_of(file.data, i), &record), -EBADMSG);
		file.data[i] ^= 1;
		assert_true(boot_record_decode(buf_span(&file), &record) < 0);
		file.data[i] ^= 1;
	}
	buf_put(&file, "old", 3);
	assert_int_equal(boot_record_decode(buf_span(&file), &record), 0);
}

static void largest_environment_fits_in_the_room(void **state)
{
	static const uint8_t env[CONTEXT_ENV_MAX];
	cleanup_buf struct buf file = BUF_INIT(BOOT_RECORD_ROOM - sizeof(record));

	(void)state;
	record = sample;
	record.env = span_of(env, sizeof(env));
	assert_int_equal(boot_record_encode(&record, &file), 0);
}

static void random_edits_are_refused_or_read_faithfully(void **state)
{
	uint8_t edited[sizeof(body) - 1];
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		memcpy(edited, body, sizeof(edited));
		random_fill(edited + random_below(sizeof(edited)), 1);
		accepted += check_record_body(span_of(edited, sizeof(edited))) == 0;
	}
	assert_in_range(accepted, 1, 1999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_is_as_it_was_first_written),
		cmocka_unit_test(any_cut_or_change_is_refused_but_not_what_a_longer_one_left),
		cmocka_unit_test(largest_environment_fits_in_the_room),
		cmocka_unit_test(random_edits_are_refused_or_read_faithfully),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
