#include "tests/support/test.h"

#include "lib/sha256.h"
#include "tests/vmm/checks.h"

static struct error err;

static int parse(struct span file)
{
	cleanup_save_state struct save_state *s = save_state_new();

	return save_state_parse(s, file, &err);
}

/* Stored sandboxes have this layout. If the test fails, mend the code: a new layout is a new version. */
static void version_1_is_as_it_was_first_written(void **state)
{
	cleanup_buf struct buf file = TEST_BUF;
	char text[DIGEST_SIZE];
	struct sha256 sha;

	(void)state;
	sample_save(&file);
	assert_memory_equal(file.data, "kilnsave\1\0\0\0\5\0\0\0\1\0\0\0", 20);
	sha256_init(&sha);
	sha256_add(&sha, file.data, file.len);
	sha256_finish(&sha, text);
	assert_string_equal(text,
			    "77991a25a1500d98c7cce5c314e3fd94cb1f7712b4d8e27283132805ce3b1ba7");
	assert_int_equal(parse(buf_span(&file)), 0);
}

static void state_of_a_later_release_is_told_from_a_damaged_one(void **state)
{
	const struct {
		size_t offset;
		uint8_t value;
		const char *message;
	} cases[] = {
		{ 0, 'K', "damaged" }, { 8, 2, "a later release" },
		{ 8, 0, "damaged" },   { 12, 4, "damaged" },
		{ 12, 6, NULL },       { 16, SANDBOX_CPUS_MAX + 1, "damaged" },
		{ 25, 1, "damaged" },  { 52, DEVICES + 1, "a later release" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf file = TEST_BUF;

		sample_save(&file);
		file.data[cases[i].offset] = cases[i].value;
		assert_int_equal(parse(buf_span(&file)) < 0, cases[i].message != NULL);
		if (cases[i].message)
			assert_contains(err.text, cases[i].message);
	}
}

static void every_truncation_and_a_trailing_byte_are_refused(void **state)
{
	static struct save_state s;
	cleanup_buf struct buf file = TEST_BUF;

	(void)state;
	sample_save(&file);
	buf_put(&file, "", 1);
	for (size_t len = 0; len <= file.len; len++) {
		assert_int_equal(save_state_parse(&s, span_of(file.data, len), &err),
				 len == file.len - 1 ? 0 : -EBADMSG);
		pages_done(&s.changed);
	}
}

static void largest_state_is_within_its_bound(void **state)
{
	cleanup_save_state struct save_state *s = save_state_new();
	cleanup_buf struct buf file = BUF_INIT(save_state_max(SANDBOX_MEMORY_MAX));
	struct snapshot *m = &s->machine;

	(void)state;
	s->version = SAVE_VERSION;
	s->agent_version = AGENT_VERSION;
	s->device_count = DEVICES;
	s->streams.reset_count = ARRAY_LEN(s->streams.resets);
	m->memory_bytes = SANDBOX_MEMORY_MAX;
	m->irqchips[1].chip_id = 1;
	m->irqchips[2].chip_id = 2;
	for (; m->extents.count < EXTENTS_MAX; m->extents.count++)
		m->extents.at[m->extents.count] = (struct extent){ m->extents.count * MIB, MIB };
	for (; m->cpu_count < SANDBOX_CPUS_MAX; m->cpu_count++) {
		m->cpus[m->cpu_count].cpuid.count = CPUID_ENTRIES_MAX;
		m->cpus[m->cpu_count].msrs.count = MSRS_MAX - 1;
	}
	assert_int_equal(wire_encode(save_state_fields, s, &file), 0);
	assert_true(file.len <= save_state_max(0));
	buf_done(&file);
	assert_int_equal(pages_add(&s->changed, (struct extent){ 0, m->memory_bytes }), 0);
	assert_int_equal(wire_encode(save_state_fields, s, &file), 0);
}

static void damaged_state_is_refused_or_safe_to_resume(void **state)
{
	uint8_t edits[64];
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 500; round++) {
		random_fill(edits, sizeof(edits));
		accepted += check_save(span_of(edits, sizeof(edits))) == 0;
	}
	assert_in_range(accepted, 1, 499);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_is_as_it_was_first_written),
		cmocka_unit_test(state_of_a_later_release_is_told_from_a_damaged_one),
		cmocka_unit_test(every_truncation_and_a_trailing_byte_are_refused),
		cmocka_unit_test(largest_state_is_within_its_bound),
		cmocka_unit_test(damaged_state_is_refused_or_safe_to_resume),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
