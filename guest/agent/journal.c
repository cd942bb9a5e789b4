#include "guest/agent/journal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/clock.h"

/* The entries are kept as they are sent, since a frame is smaller than what an entry counts for. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t grown;
	bool open;
	struct buf frames;
	size_t counted_bytes;
	uint64_t last_seq;
} journal = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.grown = PTHREAD_COND_INITIALIZER,
	.frames.max = 2 * LOG_BYTES_MAX,
};

void journal_open(void)
{
	journal.open = true;
}

/* Returns the length of the first frame, which must be there. */
static int first_entry(struct span frames, struct log_entry *entry)
{
	struct report_msg report;
	struct agent_msg m;
	int len = agent_take(frames, &m);

	wire_decode(report_msg_fields, &report, m.data);
	*entry = report.entry;
	return len;
}

static void append(struct log_entry entry)
{
	struct report_msg m = { .type = REPORT_ENTRY, .entry = entry };
	size_t bytes = LOG_ENTRY_BYTES + entry.text.len;
	struct log_entry oldest;

	while (journal.counted_bytes + bytes > LOG_BYTES_MAX) {
		buf_drop(&journal.frames, first_entry(buf_span(&journal.frames), &oldest));
		journal.counted_bytes -= LOG_ENTRY_BYTES + oldest.text.len;
	}
	m.entry.seq = journal.last_seq + 1;
	if (agent_put_family(&journal.frames, AGENT_REPORT, report_msg_fields, &m) == 0) {
		journal.last_seq++;
		journal.counted_bytes += bytes;
	}
}

void journal_add(enum log_kind kind, pid_t pid, struct span text)
{
	struct log_entry entry = { .kind = kind, .pid = pid };
	struct cursor rest = cursor_of(text);

	if (!journal.open)
		return;
	entry.time_ms = realtime_ms();
	pthread_mutex_lock(&journal.lock);
	while (rest.left > 0) {
		cursor_take(&rest, MIN(rest.left, LOG_TEXT_MAX), &entry.text);
		append(entry);
	}
	pthread_cond_broadcast(&journal.grown);
	pthread_mutex_unlock(&journal.lock);
}

void journal_say(enum log_kind kind, pid_t pid, const char *format, ...)
{
	char text[LOG_TEXT_MAX];
	va_list args;

	if (!journal.open)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	journal_add(kind, pid, span_text(text));
}

int journal_read(uint64_t after_seq, uint32_t wait_ms, struct buf *out)
{
	uint64_t until_ms = realtime_ms() + wait_ms;
	struct timespec until = { (time_t)(until_ms / 1000), (long)(until_ms % 1000 * 1000000) };
	struct log_entry entry;
	struct span skipped;

	pthread_mutex_lock(&journal.lock);
	while (wait_ms > 0 && journal.last_seq <= after_seq &&
	       pthread_cond_timedwait(&journal.grown, &journal.lock, &until) == 0)
		continue;

	struct cursor rest = cursor_of(buf_span(&journal.frames));

	while (rest.left > 0) {
		int len = first_entry(span_of(rest.at, rest.left), &entry);

		if (entry.seq > after_seq)
			break;
		cursor_take(&rest, len, &skipped);
	}

	int r = buf_put(out, rest.at, rest.left);

	pthread_mutex_unlock(&journal.lock);
	return r;
}
