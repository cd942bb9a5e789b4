#include <pthread.h>

#include "guest/agent/journal.h"
#include "guest/agent/usage.h"
#include "tests/support/test.h"

static struct buf frames = { .max = AGENT_FRAME_MAX };

static bool take(struct report_msg *report)
{
	struct agent_msg m;
	int len = agent_take(buf_span(&frames), &m);

	if (len == 0)
		return false;
	assert_int_equal(wire_decode(report_msg_fields, report, m.data), 0);
	buf_drop(&frames, len);
	return true;
}

static void the_log_keeps_its_newest_entries_once_it_is_open(void **state)
{
	static const uint8_t text[2 * LOG_BYTES_MAX];
	const uint64_t added = sizeof(text) / LOG_TEXT_MAX;
	const uint64_t kept = LOG_BYTES_MAX / (LOG_TEXT_MAX + LOG_ENTRY_BYTES);
	uint64_t seq = added - kept;
	struct report_msg m;

	(void)state;
	journal_say(LOG_EVENT, 0, "too early");
	journal_open();
	journal_add(LOG_STDOUT, 7, span_of(text, sizeof(text)));
	assert_int_equal(journal_read(0, 0, &frames), 0);
	while (take(&m))
		assert_int_equal(m.entry.seq, ++seq);
	assert_int_equal(seq, added);
	assert_int_equal(journal_read(added, 1, &frames), 0);
	assert_int_equal(frames.len, 0);
}

static void *add_one(void *unused)
{
	journal_say(LOG_WARNING, 3, "number %d", 1);
	return unused;
}

static void a_reader_waits_for_the_next_entry(void **state)
{
	struct report_msg m;
	pthread_t thread;

	(void)state;
	journal_open();
	journal_say(LOG_EVENT, 0, "seen");
	journal_read(0, 0, &frames);
	while (take(&m))
		continue;
	pthread_create(&thread, NULL, add_one, NULL);
	assert_int_equal(journal_read(m.entry.seq, LOG_WAIT_MAX_MS, &frames), 0);
	pthread_join(thread, NULL);
	assert_true(take(&m));
	assert_true(span_equal(m.entry.text, span_text("number 1")));
	assert_false(take(&m));
}

static void the_smallest_entries_fit_in_one_reply(void **state)
{
	struct report_msg m;
	size_t count = 0;

	(void)state;
	journal_open();
	for (int i = 0; i < 20000; i++)
		journal_add(LOG_STDOUT, 1, span_text("x"));
	assert_int_equal(journal_read(0, 0, &frames), 0);
	while (take(&m))
		count++;
	assert_int_equal(count, LOG_BYTES_MAX / (LOG_ENTRY_BYTES + 1));
}

static void there_is_always_a_sample_of_this_moment(void **state)
{
	struct report_msg m;

	(void)state;
	assert_int_equal(usage_read(&frames), 0);
	assert_true(take(&m));
	assert_in_range(m.sample.memory_used_bytes, 1, m.sample.memory_bytes);
	assert_in_range(m.sample.disk_used_bytes, 1, m.sample.disk_bytes);
	assert_false(take(&m));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_log_keeps_its_newest_entries_once_it_is_open),
		cmocka_unit_test(a_reader_waits_for_the_next_entry),
		cmocka_unit_test(the_smallest_entries_fit_in_one_reply),
		cmocka_unit_test(there_is_always_a_sample_of_this_moment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
