#include "guest/agent/process/process_io.h"

#include <sys/ioctl.h>

#include "guest/agent/journal.h"
#include "lib/clock.h"

/* How long a reader that takes nothing may keep another waiting. */
#define STALL_MS 3000
/* More than a terminal holds. It cannot tell us, as some is still on its way to the queue. */
#define TERMINAL_HELD_BYTES (128 * KIB)

void process_drop_input(struct process *p)
{
	close_fd(&p->input_fd);
	buf_done(&p->input);
}

static void feed(struct process *p)
{
	if (p->input_fd < 0 || buf_flush(&p->input, p->input_fd) < 0 ||
	    (p->input_ended && p->input.len == 0))
		process_drop_input(p);
}

int process_write(struct process *p, struct span bytes)
{
	int r = buf_put(&p->input, bytes.data, bytes.len);

	feed(p);
	return r;
}

void process_end_input(struct process *p)
{
	p->input_ended = !p->terminal;
	feed(p);
}

/* Input that waits is left for feed() to drop, whose turn is followed by one for other writers. */
void process_hang_up(struct process *p)
{
	if (!p->terminal) {
		process_end_input(p);
	} else if (p->state == PROCESS_RUNNING) {
		close_fd(&p->input_fd);
		close_fd(&p->outputs[0].fd);
	}
}

bool process_outputs_closed(const struct process *p)
{
	return p->outputs[0].fd < 0 && p->outputs[1].fd < 0;
}

static size_t room_in(const struct process *p, int output)
{
	const struct ring *ring = &p->outputs[output].ring;
	uint64_t kept = ring->end;

	list_for_each(struct hold, h, &p->holds)
		if (h->reads)
			kept = MIN(kept, h->offsets[output]);
	return ring_room(ring, kept);
}

static enum log_kind kind_of(int output)
{
	return output == 0 ? LOG_STDOUT : LOG_STDERR;
}

/* Returns the count, or 0 if there is nothing for now or for good. */
static size_t keep_output(struct process *p, int output, size_t len)
{
	struct output *o = &p->outputs[output];
	uint64_t offset = o->ring.end;
	ssize_t n = ring_read(&o->ring, o->fd, MIN(len, AGENT_DATA_MAX));

	if (n <= 0 && n != -EAGAIN)
		close_fd(&o->fd);
	while (offset < o->ring.end) {
		struct span piece = ring_piece(&o->ring, offset);

		journal_add(kind_of(output), p->pid, piece);
		offset += piece.len;
	}
	return MAX(n, 0);
}

/* Unread, the pipe would block its writers; closed, it would kill them. */
static void log_output(struct process *p, int output)
{
	static uint8_t bytes[AGENT_DATA_MAX];
	ssize_t n = read(p->outputs[output].fd, bytes, sizeof(bytes));

	if (n > 0)
		journal_add(kind_of(output), p->pid, span_of(bytes, n));
	else if (n == 0 || errno != EAGAIN)
		close_fd(&p->outputs[output].fd);
}

void process_cut_outputs(struct process *p)
{
	for (struct output *o = p->outputs; o < p->outputs + OUTPUTS; o++) {
		int waiting = 0;

		if (o->fd >= 0 && ioctl(o->fd, FIONREAD, &waiting) == 0)
			o->left = p->terminal ? TERMINAL_HELD_BYTES : (size_t)waiting;
	}
}

bool process_drain(struct process *p)
{
	for (int i = 0; i < OUTPUTS; i++) {
		struct output *o = &p->outputs[i];
		size_t room = room_in(p, i);

		if (o->left > 0 && room > 0) {
			size_t n = keep_output(p, i, MIN(o->left, room));

			o->left = n > 0 ? o->left - n : 0;
		}
	}
	return p->outputs[0].left == 0 && p->outputs[1].left == 0;
}

static bool has_idle_reader(const struct process *p)
{
	list_for_each(struct hold, h, &p->holds)
		if (h->reads && h->offsets[0] == p->outputs[0].ring.end &&
		    h->offsets[1] == p->outputs[1].ring.end)
			return true;
	return false;
}

static void drop_stalled_readers(struct process *p)
{
	list_for_each(struct hold, h, &p->holds) {
		for (int i = 0; h->reads && i < OUTPUTS; i++) {
			h->outrun = ring_room(&p->outputs[i].ring, h->offsets[i]) == 0;
			h->reads = !h->outrun;
		}
	}
}

uint64_t process_watch(struct process *p)
{
	bool ready = p->input.len > 0 && p->input_fd < 0, stalled = false;

	p->polls[0] = (struct pollfd){ p->input.len > 0 ? p->input_fd : -1, POLLOUT, 0 };
	for (int i = 0; i < OUTPUTS; i++) {
		const struct output *o = &p->outputs[i];
		bool full = p->state != PROCESS_OVER && room_in(p, i) == 0;
		bool draining = p->state == PROCESS_DRAINING;

		p->polls[1 + i] = (struct pollfd){ full || draining ? -1 : o->fd, POLLIN, 0 };
		ready |= o->left > 0 && !full;
		stalled |= full && o->fd >= 0;
	}
	p->held_back |= stalled;
	if (!stalled || !has_idle_reader(p))
		p->stall_ms = NEVER;
	else if (p->stall_ms == NEVER)
		p->stall_ms = monotonic_ms() + STALL_MS;
	return ready ? 0 : p->stall_ms;
}

void process_take_events(struct process *p)
{
	/* A terminal that nobody has open takes no more once it is full, and would wake us for ever. */
	if (p->polls[0].revents & POLLHUP)
		buf_done(&p->input);
	if (p->polls[0].revents || p->input_fd < 0)
		feed(p);
	for (int i = 0; i < OUTPUTS; i++) {
		if (p->polls[1 + i].revents && p->state == PROCESS_OVER && !p->service)
			log_output(p, i);
		else if (p->polls[1 + i].revents)
			keep_output(p, i, room_in(p, i));
	}
	if (p->stall_ms != NEVER && monotonic_ms() >= p->stall_ms)
		drop_stalled_readers(p);
}
