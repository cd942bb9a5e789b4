#include "guest/agent/journal.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/list.h"
#include "lib/msg/output_msg.h"
#include "lib/text/utf8.h"

#define TAILS 256
/* A batch for the follower waits this long, or until it is this large, and keeps to this rate. */
#define BATCH_MS 100
#define BATCH_BYTES (8 * KIB)
#define FOLLOW_BYTES_PER_MS KIB

/* The start of a character, with which a command's output has ended so far. */
struct tail {
	pid_t pid;
	enum log_kind kind;
	size_t len;
	uint8_t bytes[UTF8_CHAR_MAX];
};

struct waiter {
	struct list node;
	uint64_t after_seq;
	int event;
};

struct follower {
	int host, event;
	size_t unsent_bytes; /* of the last frames */
	struct buf batch;    /* what the connection has yet to take */
	bool is_pushed;	     /* the rest follows that at once */
	uint64_t due_ms, calm_ms;
};

/* The entries are kept as they are sent, since a frame is smaller than what an entry counts for. */
static struct {
	pthread_mutex_t lock;
	struct list waiters;
	bool open;
	struct buf frames;
	size_t counted_bytes;
	uint64_t last_seq;
	struct tail tails[TAILS];
	struct follower *follower;
} journal = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.waiters = { &journal.waiters, &journal.waiters },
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

static struct span last_frames(size_t bytes)
{
	return span_of(journal.frames.data + journal.frames.len - bytes, bytes);
}

static void fall_behind(struct follower *f, size_t bytes)
{
	f->unsent_bytes = MIN(f->unsent_bytes + bytes, journal.frames.len);
	while (f->unsent_bytes > LOG_KEPT_BYTES)
		f->unsent_bytes -= frames_first_len(last_frames(f->unsent_bytes));
}

/* Returns whether it has all left. The follower's thread sees to a connection that has failed. */
static bool send_batch(struct follower *f)
{
	ssize_t n = f->batch.len > 0 ? send(f->host, f->batch.data, f->batch.len,
					    MSG_DONTWAIT | MSG_NOSIGNAL) :
				       0;

	if (n > 0)
		buf_drop(&f->batch, n);
	return f->batch.len == 0;
}

static bool send_unsent(struct follower *f)
{
	if (!send_batch(f))
		return false;
	buf_put(&f->batch, last_frames(f->unsent_bytes).data, f->unsent_bytes);
	f->calm_ms = monotonic_ms() + f->unsent_bytes / FOLLOW_BYTES_PER_MS;
	f->unsent_bytes = 0;
	f->due_ms = NEVER;
	f->is_pushed = false;
	return send_batch(f);
}

static void tell_follower(struct follower *f, size_t bytes)
{
	uint64_t now_ms = monotonic_ms();

	fall_behind(f, bytes);
	if (f->unsent_bytes >= BATCH_BYTES && f->batch.len == 0 && now_ms >= f->calm_ms) {
		if (!send_unsent(f))
			eventfd_write(f->event, 1);
	} else if (f->due_ms == NEVER) {
		f->due_ms = MAX(now_ms + BATCH_MS, f->calm_ms);
		eventfd_write(f->event, 1);
	}
}

static void append(enum log_kind kind, pid_t pid, struct span text)
{
	struct report_msg m = {
		.type = REPORT_ENTRY,
		.entry = { journal.last_seq + 1, realtime_ms(), kind, pid, text },
	};
	size_t bytes = LOG_ENTRY_BYTES + text.len;
	struct log_entry oldest;

	if (text.len == 0)
		return;
	while (journal.counted_bytes + bytes > LOG_BYTES_MAX) {
		buf_drop(&journal.frames, first_entry(buf_span(&journal.frames), &oldest));
		journal.counted_bytes -= LOG_ENTRY_BYTES + oldest.text.len;
	}

	size_t before = journal.frames.len;

	if (journal.follower)
		fall_behind(journal.follower, 0);
	if (agent_put_family(&journal.frames, AGENT_REPORT, report_msg_fields, &m) < 0)
		return;
	if (journal.follower)
		tell_follower(journal.follower, journal.frames.len - before);
	journal.last_seq++;
	journal.counted_bytes += bytes;
	list_for_each(struct waiter, w, &journal.waiters) {
		if (w->after_seq < journal.last_seq) {
			eventfd_write(w->event, 1);
			list_remove(&w->node);
		}
	}
}

static struct tail *tail_of(enum log_kind kind, pid_t pid)
{
	return &journal.tails[(2 * (size_t)pid + (kind == LOG_STDERR)) % TAILS];
}

static void give_up_on(struct tail *t)
{
	append(t->kind, t->pid, span_of(t->bytes, t->len));
	t->len = 0;
}

void journal_add(enum log_kind kind, pid_t pid, struct span text)
{
	struct tail *t = tail_of(kind, pid);
	struct cursor rest = cursor_of(text);
	uint8_t bytes[LOG_TEXT_MAX];
	struct span piece;

	if (!journal.open)
		return;
	pthread_mutex_lock(&journal.lock);
	if (t->pid != pid)
		give_up_on(t);
	while (rest.left > 0) {
		cursor_take(&rest, MIN(rest.left, sizeof(bytes) - t->len), &piece);
		memcpy(mempcpy(bytes, t->bytes, t->len), piece.data, piece.len);

		size_t len = t->len + piece.len, whole = utf8_whole(span_of(bytes, len));

		append(kind, pid, span_of(bytes, whole));
		*t = (struct tail){ .pid = pid, .kind = kind, .len = len - whole };
		memcpy(t->bytes, bytes + whole, t->len);
	}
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
	pthread_mutex_lock(&journal.lock);
	for (enum log_kind output = LOG_STDOUT; output <= LOG_STDERR; output++)
		if (tail_of(output, pid)->pid == pid)
			give_up_on(tail_of(output, pid));
	append(kind, pid, span_of(text, utf8_whole(span_text(text))));
	pthread_mutex_unlock(&journal.lock);
}

int journal_wait(uint64_t after_seq, uint32_t wait_ms, int host)
{
	struct waiter w = { .after_seq = after_seq, .event = eventfd(0, EFD_CLOEXEC) };
	struct pollfd polls[] = { { w.event, POLLIN, 0 }, { host, POLLRDHUP, 0 } };

	if (w.event < 0)
		return -errno;
	pthread_mutex_lock(&journal.lock);
	if (journal.last_seq <= after_seq) {
		list_append(&journal.waiters, &w.node);
		pthread_mutex_unlock(&journal.lock);
		poll(polls, ARRAY_LEN(polls), (int)wait_ms);
		pthread_mutex_lock(&journal.lock);
		list_remove(&w.node);
	}
	pthread_mutex_unlock(&journal.lock);
	close(w.event);
	return polls[1].revents ? -EPIPE : 0;
}

int journal_read(uint64_t after_seq, struct buf *out)
{
	struct log_entry entry;
	struct span skipped;

	pthread_mutex_lock(&journal.lock);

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

void journal_push(void)
{
	pthread_mutex_lock(&journal.lock);
	if (journal.follower) {
		journal.follower->is_pushed = true;
		if (!send_unsent(journal.follower))
			eventfd_write(journal.follower->event, 1);
	}
	pthread_mutex_unlock(&journal.lock);
}

/* Sends what is due, and waits without the lock. Returns false once the host has closed. */
static bool serve_follower(struct follower *f)
{
	uint64_t now_ms = monotonic_ms(), count;
	bool is_stuck = !(f->is_pushed || now_ms >= f->due_ms ? send_unsent(f) : send_batch(f));
	int wait_ms = is_stuck || f->due_ms == NEVER ? -1 : (int)(f->due_ms - now_ms);
	struct pollfd polls[] = { { f->event, POLLIN, 0 },
				  { f->host, POLLRDHUP | (is_stuck ? POLLOUT : 0), 0 } };

	if (!is_stuck && f->batch.capacity > BATCH_BYTES)
		buf_done(&f->batch);
	pthread_mutex_unlock(&journal.lock);
	poll(polls, ARRAY_LEN(polls), wait_ms);
	if (polls[0].revents)
		eventfd_read(f->event, &count);
	pthread_mutex_lock(&journal.lock);
	return !(polls[1].revents & ~POLLOUT);
}

int journal_follow(int host)
{
	struct follower f = { .host = host,
			      .event = eventfd(0, EFD_CLOEXEC),
			      .batch = BUF_INIT(LOG_KEPT_BYTES) };

	if (f.event < 0)
		return -errno;
	pthread_mutex_lock(&journal.lock);
	if (journal.follower)
		eventfd_write(journal.follower->event, 1);
	journal.follower = &f;
	fall_behind(&f, journal.frames.len);
	while (journal.follower == &f)
		if (!serve_follower(&f) && journal.follower == &f)
			journal.follower = NULL;
	pthread_mutex_unlock(&journal.lock);
	close(f.event);
	buf_done(&f.batch);
	return 0;
}
