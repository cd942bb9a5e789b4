#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "guest/agent/errand.h"
#include "guest/agent/journal.h"
#include "guest/agent/refusals.h"
#include "guest/agent/usage.h"
#include "tests/support/test.h"

#define QUIET_MS 100
#define EURO "\xe2\x82\xac"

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
	assert_int_equal(journal_read(0, &frames), 0);
	while (take(&m))
		assert_int_equal(m.entry.seq, ++seq);
	assert_int_equal(seq, added);
	assert_int_equal(journal_wait(added, 1, -1), 0);
	assert_int_equal(journal_read(added, &frames), 0);
	assert_int_equal(frames.len, 0);
}

static uint64_t last_seq(void)
{
	struct report_msg m;

	journal_open();
	journal_say(LOG_EVENT, 0, "seen");
	journal_read(0, &frames);
	while (take(&m))
		continue;
	return m.entry.seq;
}

static void *add_one(void *unused)
{
	usleep(QUIET_MS * 1000);
	journal_say(LOG_WARNING, 3, "number %d", 1);
	return unused;
}

static void a_reader_waits_for_the_next_entry(void **state)
{
	uint64_t seq = last_seq();
	struct report_msg m;
	pthread_t thread;

	(void)state;
	pthread_create(&thread, NULL, add_one, NULL);
	assert_int_equal(journal_wait(seq, INT32_MAX, -1), 0);
	assert_int_equal(journal_read(seq, &frames), 0);
	pthread_join(thread, NULL);
	assert_true(take(&m));
	assert_true(span_equal(m.entry.text, span_text("number 1")));
	assert_false(take(&m));
}

static void a_reader_ends_when_its_host_goes(void **state)
{
	struct report_msg m = { REPORT_ASK_LOG, .ask_log = { INT64_MAX, LOG_WAIT_MAX_MS } };
	struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	struct context context = CONTEXT_INIT;
	struct error err;
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	agent_put_family(&in, AGENT_REPORT, report_msg_fields, &m);
	assert_int_equal(errand_start(errand_for(AGENT_REPORT), &ends[1], &in, &context, &err), 0);

	struct pollfd closed = { ends[0], POLLRDHUP, 0 };

	journal_open();
	journal_say(LOG_EVENT, 0, "not the one that it waits for");
	assert_int_equal(poll(&closed, 1, QUIET_MS), 0);
	shutdown(ends[0], SHUT_WR);
	assert_int_equal(poll(&closed, 1, LOG_WAIT_MAX_MS / 2), 1);
	close(ends[0]);
}

static void expect_entry(enum log_kind kind, uint32_t pid, struct span text)
{
	struct report_msg m;

	assert_true(take(&m));
	assert_true(m.entry.kind == kind && m.entry.pid == pid);
	assert_true(span_equal(m.entry.text, text));
}

static void no_character_is_split_between_entries(void **state)
{
	static char euros[2 * LOG_TEXT_MAX];
	const size_t fit = LOG_TEXT_MAX / 3 * 3;
	uint64_t seq = last_seq();

	(void)state;
	for (size_t i = 0; i < 2 * fit; i++)
		euros[i] = EURO[i % 3];
	journal_add(LOG_STDOUT, 5, span_text(euros));
	journal_add(LOG_STDOUT, 5, span_text("a\xe2"));
	journal_add(LOG_STDERR, 5, span_text("b\xf0"));
	journal_add(LOG_STDOUT, 6, span_text("c"));
	journal_add(LOG_STDOUT, 5, span_text("\x82"));
	journal_add(LOG_STDOUT, 5, span_text("\xac"));
	journal_say(LOG_EVENT, 5, "x%s", euros);
	journal_say(LOG_EVENT, 5, "xx%s", euros);
	journal_read(seq, &frames);
	expect_entry(LOG_STDOUT, 5, span_of(euros, fit));
	expect_entry(LOG_STDOUT, 5, span_of(euros, fit));
	expect_entry(LOG_STDOUT, 5, span_text("a"));
	expect_entry(LOG_STDERR, 5, span_text("b"));
	expect_entry(LOG_STDOUT, 6, span_text("c"));
	expect_entry(LOG_STDOUT, 5, span_text(EURO));
	/* What never became a character is not lost. */
	expect_entry(LOG_STDERR, 5, span_text("\xf0"));
	for (size_t letters = 1; letters <= 2; letters++) {
		struct report_msg m;

		assert_true(take(&m));
		assert_int_equal(m.entry.text.len, letters + fit - 3);
	}
}

static void the_smallest_entries_fit_in_one_reply(void **state)
{
	struct report_msg m;
	size_t count = 0;

	(void)state;
	journal_open();
	for (int i = 0; i < 20000; i++)
		journal_add(LOG_STDOUT, 1, span_text("x"));
	assert_int_equal(journal_read(0, &frames), 0);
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

static void flood_of_refusals_takes_little_of_the_log(void **state)
{
	uint64_t seq = last_seq();
	struct denials news;

	(void)state;
	for (int i = 0; i < 100; i++)
		refusals_note(&(struct denial){ "same.test", "why", 0, 1, false });
	assert_int_equal(last_seq(), seq + 3 + 1);
	for (uint16_t port = 1; port < 1000; port++)
		refusals_note(&(struct denial){ "other.test", "why", port, 1, true });
	assert_int_equal(last_seq(), seq + 3 + DENIALS_MAX + 2);
	assert_true(refusals_take(&news));
	assert_true(news.len == 1 + FAILURES_MAX && news.omitted == 0);
	assert_true(news.entries[0]->count == 100 && !news.entries[0]->failed);
	assert_true(news.entries[FAILURES_MAX]->failed);
	denials_done(&news);
}

static void *follow(void *host)
{
	return journal_follow(*(int *)host) == 0 ? host : NULL;
}

/* Reads up to the entry with that text. Returns the bytes that came. */
static size_t await_entry(int fd, const char *text)
{
	size_t bytes = 0;
	struct report_msg m;

	for (int n;; bytes += n) {
		while (take(&m))
			if (span_equal(m.entry.text, span_text(text)))
				return bytes;
		assert_int_equal(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 20000), 1);
		assert_true((n = buf_read(&frames, fd, 64 * KIB)) > 0);
	}
}

static void a_follower_gets_the_newest_and_holds_up_no_command(void **state)
{
	static const uint8_t flood[16 * LOG_BYTES_MAX];
	pthread_t first, second;
	int old[2], ends[2];
	void *result;

	(void)state;
	last_seq();
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, old), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	journal_say(LOG_EVENT, 0, "before");
	pthread_create(&first, NULL, follow, &old[1]);
	await_entry(old[0], "before");
	pthread_create(&second, NULL, follow, &ends[1]);
	assert_true(pthread_join(first, &result) == 0 && result);
	assert_true(await_entry(ends[0], "before") <= LOG_KEPT_BYTES);

	journal_say(LOG_EVENT, 0, "pushed");
	journal_push();
	assert_int_equal(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 0), 1);
	await_entry(ends[0], "pushed");
	journal_add(LOG_STDOUT, 7, span_of(flood, sizeof(flood)));
	journal_say(LOG_EVENT, 0, "last");
	assert_true(await_entry(ends[0], "last") < 4 * LOG_KEPT_BYTES);
	close(ends[0]);
	assert_true(pthread_join(second, &result) == 0 && result);
	journal_push();
	close(ends[1]);
	close(old[0]);
	close(old[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_log_keeps_its_newest_entries_once_it_is_open),
		cmocka_unit_test(a_reader_waits_for_the_next_entry),
		cmocka_unit_test(a_reader_ends_when_its_host_goes),
		cmocka_unit_test(no_character_is_split_between_entries),
		cmocka_unit_test(the_smallest_entries_fit_in_one_reply),
		cmocka_unit_test(there_is_always_a_sample_of_this_moment),
		cmocka_unit_test(flood_of_refusals_takes_little_of_the_log),
		cmocka_unit_test(a_follower_gets_the_newest_and_holds_up_no_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
