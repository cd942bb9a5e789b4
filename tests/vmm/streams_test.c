/* Many streams and calls, through a real door and hatch. As in vsock_test.c, a lost wake-up is a stall. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/msg/agent_msg.h"
#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/door.h"
#include "tests/vmm/driver.h"

#define OP(name) VIRTIO_VSOCK_OP_##name
#define HEADER_BYTES sizeof(struct virtio_vsock_hdr)
#define DATA_MAX (16 * KIB)
#define RX_BYTES 3776
#define GUEST_WINDOW (256 * KIB)
#define BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)

/* Both ends of a stream. Each carries the pattern from an offset of its own. */
static struct pair {
	int holder;
	uint32_t wrote, read;
	uint32_t port, sent, received, consumed, host_window, host_consumed, host_shutdown;
	uint32_t guest_port; /* of a call, or 0 */
	bool requested, answered, reset, credit_asked;
} pairs[3 * SANDBOX_STREAMS_MAX];

static struct driver *d;
static struct vsock v;
static int door[2], hatch[2], events;
static uint32_t pair_count;
static uint8_t pattern[2 * MIB];

static struct {
	struct virtio_vsock_hdr h;
	uint8_t data[DATA_MAX];
} __attribute__((packed)) packet;

static int set_up(void **state)
{
	struct rlimit files;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
	files.rlim_cur = files.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
	for (uint32_t i = 0, filled = pattern[4]; !filled && i < sizeof(pattern); i += 4)
		memcpy(pattern + i, &(uint32_t){ i * 2654435761U }, 4);
	d = driver_new(16 * MIB, 2, random_below(UINT32_MAX));
	vsock_init(&v, &d->mem);
	driver_start(d, &v.dev, DRIVER_FEATURES);
	assert_int_equal(channel_pair(door), 0);
	events = epoll_create1(0);
	assert_int_equal(channel_pair(hatch), 0);
	v.hatch = (struct hatch){ hatch[0], events };
	pair_count = 0;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	while (pair_count > 0)
		close_fd(&pairs[--pair_count].holder);
	close_fd(&door[0]);
	close_fd(&door[1]);
	close_fd(&hatch[0]);
	close_fd(&hatch[1]);
	close(events);
	vsock_done(&v);
	driver_free(d);
	return 0;
}

static const uint8_t *bytes_of(const struct pair *p, uint32_t offset)
{
	return pattern + (p - pairs) * 4 + offset;
}

static void run(void)
{
	struct epoll_event event;

	for (int n; (n = epoll_wait(events, &event, 1, 0)) > 0 || d->kicked;) {
		if (n > 0)
			streams_note(&v.streams, (uint32_t)event.data.u64, event.events);
		d->kicked = false;
		assert_in_range(virtio_serve(&v.dev), 0, 1);
	}
	while (driver_reap(d, VSOCK_TX, NULL) == 0)
		continue;
}

/* Returns whose packet it took, or NULL if there was none. */
static struct pair *take(void)
{
	struct pair *p = pairs;

	if (driver_reap(d, VSOCK_RX, &packet) < 0)
		return NULL;
	while (p->port != packet.h.src_port || (p->guest_port ?: AGENT_PORT) != packet.h.dst_port)
		assert_true(++p < pairs + pair_count);
	p->reset |= packet.h.op == OP(RST);
	p->requested |= packet.h.op == OP(REQUEST);
	p->answered |= packet.h.op == OP(RESPONSE);
	p->credit_asked |= packet.h.op == OP(CREDIT_REQUEST);
	if (packet.h.op == OP(RST))
		return p;
	assert_false(p->reset);
	assert_int_equal(memcmp(packet.data, bytes_of(p, p->received), packet.h.len), 0);
	p->received += packet.h.len;
	p->host_window = packet.h.buf_alloc;
	p->host_consumed = packet.h.fwd_cnt;
	p->host_shutdown |= packet.h.flags;
	assert_true(p->received - p->consumed <=
		    MAX(p->host_window, p->guest_port ? CALL_WINDOW_TO_GUEST_MIN : 0));
	return p;
}

static void offer(uint32_t buffers)
{
	while (buffers-- > 0 && driver_room(d, VSOCK_RX) > 0)
		driver_post(d, VSOCK_RX, span_of("", 0), RX_BYTES);
	run();
}

static void hear_all(void)
{
	for (offer(32); take(); offer(1))
		continue;
}

/* The number is the length of data, or else the flags. */
static void say(struct pair *p, uint16_t op, uint32_t number)
{
	packet.h = stream_header(op);
	packet.h.dst_port = p->port;
	packet.h.src_port = p->guest_port ?: AGENT_PORT;
	packet.h.len = op == OP(RW) ? number : 0;
	packet.h.flags = op == OP(RW) ? 0 : number;
	packet.h.buf_alloc = GUEST_WINDOW;
	packet.h.fwd_cnt = p->consumed;
	memcpy(packet.data, bytes_of(p, p->sent), packet.h.len);
	p->sent += packet.h.len;
	driver_post(d, VSOCK_TX, span_of(&packet, HEADER_BYTES + packet.h.len), 0);
	run();
}

static int answer_door(void)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;
	int r = door_take(door[1], &m, &fds);

	return r > 0 ? m.type == VMM_OPEN && door_open(&v.streams, &fds, events) : r;
}

static int knock(uint32_t type, struct channel_fds fds)
{
	assert_int_equal(
		channel_send(door[0], vmm_msg_fields, &(struct vmm_msg){ .type = type }, &fds), 0);
	channel_fds_done(&fds);
	return answer_door();
}

/* The vmm's end blocks, which must not matter. The port is 0 if it was refused. */
static struct pair *ask(void)
{
	struct pair *p = &pairs[pair_count++];
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	*p = (struct pair){ .holder = ends[0] };
	assert_int_equal(fcntl(p->holder, F_SETFL, O_NONBLOCK), 0);
	if (knock(VMM_OPEN, (struct channel_fds){ { ends[1] }, 1 }) == 1)
		for (uint32_t i = 1; i < STREAMS_PLACES; i++)
			if (v.streams.places[i] && v.streams.places[i]->serial == v.streams.opened)
				p->port = v.streams.places[i]->port;
	run();
	return p;
}

static struct pair *open_pair(void)
{
	struct pair *p = ask();

	hear_all();
	assert_true(p->requested);
	say(p, OP(RESPONSE), 0);
	return p;
}

static void put(struct pair *p, uint32_t len)
{
	ssize_t n = send(p->holder, bytes_of(p, p->wrote), len, MSG_NOSIGNAL);

	p->wrote += MAX(n, 0);
	run();
}

/* Returns what read() did. */
static ssize_t get(struct pair *p, uint32_t len)
{
	static uint8_t bytes[DATA_MAX];
	ssize_t n = read(p->holder, bytes, len);

	assert_int_equal(memcmp(bytes, bytes_of(p, p->read), MAX(n, 0)), 0);
	p->read += MAX(n, 0);
	run();
	return n;
}

static void hang_up(struct pair *p)
{
	close_fd(&p->holder);
	run();
}

static uint32_t credit(const struct pair *p)
{
	return p->host_window - (p->sent - p->host_consumed);
}

static void send_until_stalled(struct pair *p)
{
	for (hear_all(); credit(p) > 0; hear_all())
		say(p, OP(RW), MIN(credit(p), DATA_MAX));
}

static void download(struct pair *p, uint32_t total)
{
	while (p->read < total) {
		send_until_stalled(p);
		assert_true(get(p, DATA_MAX) > 0);
	}
}

static void consume(struct pair *p)
{
	p->consumed = p->received;
	say(p, OP(CREDIT_UPDATE), 0);
}

static bool exists(const struct pair *p)
{
	return streams_find(&v.streams, p->port);
}

static void bad_message_at_the_door_costs_only_itself(void **state)
{
	int tube[2], packets[2], good[2];

	(void)state;
	assert_int_equal(answer_door(), -EAGAIN);
	assert_int_equal(write(door[0], "\xff\xff", 2), 2);
	assert_int_equal(answer_door(), 0);
	assert_true(pipe(tube) == 0 && channel_pair(packets) == 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, good), 0);
	assert_int_equal(knock(VMM_OPEN, (struct channel_fds){ .count = 0 }), 0);
	assert_int_equal(knock(VMM_OPEN, (struct channel_fds){ { tube[0] }, 1 }), 0);
	assert_int_equal(knock(VMM_OPEN, (struct channel_fds){ { packets[0] }, 1 }), 0);
	assert_int_equal(knock(VMM_OPEN, (struct channel_fds){ { dup(good[0]), tube[1] }, 2 }), 0);
	assert_int_equal(knock(VMM_HURRY, (struct channel_fds){ { good[0] }, 1 }), 0);
	/* No copy of a descriptor was kept. */
	assert_int_equal(read(good[1], tube, 1), 0);
	assert_int_equal(recv(packets[1], tube, 1, MSG_DONTWAIT), 0);
	close(good[1]);
	close(packets[1]);

	struct pair *p = open_pair();

	close_fd(&door[0]);
	assert_int_equal(answer_door(), -EPIPE);
	download(p, 100);
}

static void stream_past_the_limit_is_told_so_until_one_ends(void **state)
{
	uint8_t frame[KIB];
	struct agent_msg m;

	(void)state;
	while (pair_count < SANDBOX_STREAMS_MAX)
		assert_int_not_equal(ask()->port, 0);

	ssize_t len = read(ask()->holder, frame, sizeof(frame));

	assert_int_equal(agent_take(span_of(frame, len), &m), len);
	assert_true(m.type == AGENT_FAILED && m.problem.cause == CAUSE_LIMIT);
	assert_non_null(strstr(m.problem.text, "256"));
	assert_int_equal(get(&pairs[SANDBOX_STREAMS_MAX], 1), 0);
	hang_up(&pairs[7]);
	assert_int_not_equal(ask()->port, 0);
}

/* It answers no request, and in the end offers no buffer either. */
static void places_come_back_from_a_guest_that_does_nothing(void **state)
{
	(void)state;
	while (pair_count < SANDBOX_STREAMS_MAX)
		put(ask(), 1);
	hear_all();
	for (uint32_t i = 0; i < SANDBOX_STREAMS_MAX; i++)
		hang_up(&pairs[i]);
	for (uint32_t i = 0; i < SANDBOX_STREAMS_MAX; i++) {
		assert_true(exists(&pairs[i]));
		assert_int_not_equal(ask()->port, 0);
		assert_false(exists(&pairs[i]));
	}
	hear_all();
	for (uint32_t i = 0; i < SANDBOX_STREAMS_MAX; i++)
		assert_true(pairs[i].reset && pairs[SANDBOX_STREAMS_MAX + i].requested);
}

static void late_packets_do_not_reach_the_next_stream_in_that_place(void **state)
{
	struct pair *old = open_pair();

	(void)state;
	hang_up(old);

	struct pair *next = open_pair();

	assert_int_equal(v.streams.places[1]->port, next->port);
	say(old, OP(RW), 5);
	say(old, OP(RST), 0);
	assert_int_equal(get(next, 5), -1);
	download(next, 5);
}

static void close_follows_the_holders_bytes_and_stops_the_guests_at_once(void **state)
{
	struct pair *p = open_pair();

	(void)state;
	put(p, 3 * STREAM_WINDOW_MIN);
	hang_up(p);
	hear_all();
	assert_true(p->host_shutdown == VIRTIO_VSOCK_SHUTDOWN_RCV && !p->reset);
	for (int i = 0; i < 2; i++) {
		consume(p);
		hear_all();
	}
	assert_true(p->reset && p->received == 3 * STREAM_WINDOW_MIN && !exists(p));
}

static void close_reaches_a_guest_that_reads_no_more_but_waits_for_a_slow_one(void **state)
{
	struct pair *stuck = open_pair(), *slow = open_pair(), *held = open_pair();

	(void)state;
	for (struct pair *p = stuck; p <= held; p++)
		put(p, 8 * STREAM_WINDOW_MIN);
	assert_int_equal(streams_sweep(&v.streams, 0), -1);
	hang_up(stuck);
	hang_up(slow);
	hear_all();
	assert_int_equal(streams_sweep(&v.streams, 0), STREAMS_SWEEP_MS);
	assert_int_equal(streams_sweep(&v.streams, STREAMS_SWEEP_MS - 1), 1);
	assert_true(exists(stuck));
	consume(slow);
	streams_sweep(&v.streams, STREAMS_SWEEP_MS);
	d->kicked = true;
	hear_all();
	assert_true(stuck->reset && !slow->reset && !held->reset);
}

static void each_end_can_close_its_half_first(void **state)
{
	struct pair *a = open_pair(), *b = open_pair();

	(void)state;
	shutdown(a->holder, SHUT_WR);
	say(b, OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND);
	download(a, 5);
	assert_int_equal(a->host_shutdown, VIRTIO_VSOCK_SHUTDOWN_SEND);
	assert_int_equal(get(b, 1), 0);
	put(b, 5);
	shutdown(b->holder, SHUT_WR);
	say(a, OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND);
	while (get(a, DATA_MAX) > 0)
		continue;
	hear_all();
	assert_true(a->read == a->sent && b->received == 5 && a->reset && b->reset);
	assert_false(exists(a) || exists(b));
}

/* The place is kept meanwhile, because the kernel charges those bytes to the vmm. */
static void guests_last_words_arrive_though_input_is_unread(void **state)
{
	(void)state;
	for (int reset = 0; reset < 2; reset++) {
		struct pair *p = open_pair();

		put(p, 128 * KIB);
		send_until_stalled(p);
		say(p, reset ? OP(RST) : OP(SHUTDOWN), BOTH);
		while (p->read < p->sent) {
			assert_true(exists(p));
			assert_true(get(p, KIB) > 0);
		}
		assert_int_equal(get(p, 1), 0);
		assert_false(exists(p));
	}
}

static void guest_that_ignores_its_credit_loses_only_that_stream(void **state)
{
	struct pair *rude = open_pair(), *polite = open_pair();

	(void)state;
	send_until_stalled(rude);
	say(rude, OP(RW), STREAM_WINDOW_MIN);
	download(polite, 100 * KIB);
	assert_true(rude->reset && !polite->reset);
}

static void stalled_streams_stay_narrow_and_one_that_moves_is_widened(void **state)
{
	(void)state;
	while (pair_count < SANDBOX_STREAMS_MAX - 1) {
		struct pair *p = open_pair();

		send_until_stalled(p);
		assert_int_equal(p->host_window, STREAM_WINDOW_MIN);
	}

	struct pair *bulk = open_pair();

	download(bulk, MIB);
	assert_int_equal(bulk->host_window, STREAM_WINDOW_MAX);
	hang_up(bulk);
	assert_int_equal(v.streams.spare_bytes, STREAMS_SPARE_BYTES);
}

static void sweep(void)
{
	streams_sweep(&v.streams, v.streams.sweep_ms);
	d->kicked = true;
	hear_all();
}

static void drain(struct pair *p)
{
	while (p->read < p->sent)
		assert_true(get(p, DATA_MAX) > 0);
	hear_all();
}

static struct pair *open_widened(void)
{
	struct pair *p = open_pair();

	download(p, 8 * STREAM_WINDOW_MIN);
	drain(p);
	return p;
}

static void streams_that_rest_give_their_windows_to_the_next(void **state)
{
	(void)state;
	while (open_widened()->host_window > STREAM_WINDOW_MIN)
		continue;
	sweep();
	assert_false(pairs[0].credit_asked);
	sweep();
	for (struct pair *p = pairs; p < pairs + pair_count - 1; p++) {
		assert_true(p->credit_asked && p->host_window == STREAM_WINDOW_MIN);
		consume(p);
	}
	assert_int_equal(v.streams.spare_bytes, STREAMS_SPARE_BYTES);
	assert_int_equal(streams_sweep(&v.streams, v.streams.sweep_ms), -1);
	assert_int_equal(open_widened()->host_window, STREAM_WINDOW_MAX);
	download(&pairs[0], MIB);
	assert_int_equal(pairs[0].host_window, STREAM_WINDOW_MAX);
}

static void window_stays_wide_for_bytes_on_their_way(void **state)
{
	struct pair *crossing = open_widened(), *unread = open_widened(), *stalled = open_widened();
	uint32_t spare = v.streams.spare_bytes;

	(void)state;
	put(unread, 1);
	send_until_stalled(stalled);
	for (int i = 0; i < 3; i++)
		sweep();
	assert_true(crossing->credit_asked && !unread->credit_asked && !stalled->credit_asked);
	/* The guest sent these before it heard. */
	for (int i = 0; i < 12; i++)
		say(crossing, OP(RW), DATA_MAX);
	consume(crossing);
	drain(crossing);
	assert_true(!crossing->reset && crossing->host_window == STREAM_WINDOW_MAX);
	assert_int_equal(v.streams.spare_bytes, spare);
}

static void streams_that_all_move_and_then_stall_fit_in_a_slots_allowance(void **state)
{
	uint64_t bytes = 0;

	(void)state;
	while (pair_count < SANDBOX_STREAMS_MAX) {
		struct pair *p = open_pair();
		const struct stream *s = streams_find(&v.streams, p->port);
		int in_kernel;

		download(p, 4 * STREAM_WINDOW_MIN);
		send_until_stalled(p);
		assert_int_equal(ioctl(s->holder.fd, SIOCOUTQ, &in_kernel), 0);
		bytes += sizeof(*s) + s->from_guest.capacity + in_kernel;
	}
	print_message("they hold %llu KiB\n", bytes / KIB);
	assert_in_range(bytes, STREAMS_SPARE_BYTES, 11 * MIB);
}

static void small_message_waits_for_one_turn_of_a_bulk_stream(void **state)
{
	struct pair *bulk = open_pair(), *small = open_pair();

	(void)state;
	while (bulk->host_window < STREAM_WINDOW_MAX) {
		put(bulk, STREAM_WINDOW_MIN);
		hear_all();
		consume(bulk);
		assert_true(bulk->wrote < MIB);
	}
	/* Use up the buffers on offer, so that both have to wait in line. */
	for (; driver_room(d, VSOCK_RX) < VIRTQ_SIZE_MAX / d->split; take())
		say(bulk, OP(CREDIT_REQUEST), 0);

	uint32_t before = bulk->received;

	put(bulk, 160 * KIB);
	put(small, 1);
	offer(VIRTQ_SIZE_MAX);
	while (small->received == 0)
		assert_non_null(take());
	assert_in_range(bulk->received - before, 1, 64 * KIB);
}

static void bytes_keep_to_their_streams_whatever_the_order(void **state)
{
	const uint32_t total = 400 * KIB, count = 12;
	uint32_t done = 0;

	(void)state;
	while (pair_count < count)
		open_pair();
	for (int steps = 0; done < count; steps++) {
		struct pair *p = &pairs[random_below(count)];
		uint32_t len = 1 + random_below(random_below(2) ? 100 : DATA_MAX);

		assert_true(steps < 500000);
		if (p->holder < 0)
			continue;
		switch (random_below(5)) {
		case 0:
			put(p, MIN(len, total - p->wrote));
			break;
		case 1:
			get(p, len);
			break;
		case 2:
			say(p, OP(RW), MIN(MIN(len, credit(p)), total - p->sent));
			break;
		case 3:
			consume(p);
			break;
		default:
			while (take())
				continue;
			offer(len % 20);
			break;
		}
		if (p->read == total && p->received == total) {
			hang_up(p);
			assert_false(exists(p));
			done++;
		}
	}
	assert_int_equal(v.streams.spare_bytes, STREAMS_SPARE_BYTES);
}

static void only_a_reset_of_a_device_in_use_abandons_it(void **state)
{
	(void)state;
	assert_false(v.dev.abandoned);
	reg_write(&v.dev, VIRTIO_MMIO_STATUS, 0);
	assert_true(v.dev.abandoned);
}

static struct pair *dial(void)
{
	struct pair *p = &pairs[pair_count++];

	*p = (struct pair){ .holder = -1, .port = EGRESS_PORT, .guest_port = 5000 + pair_count };
	say(p, OP(REQUEST), 0);
	hear_all();
	assert_true(p->answered != p->reset);
	return p;
}

/* As egress. Returns -1 if the hatch is empty. */
static int pick_up(void)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;

	if (channel_receive(hatch[1], vmm_msg_fields, &m, &fds) == -EAGAIN)
		return -1;
	assert_true(m.type == VMM_CONNECTION && fds.count == 1 && fd_is_unix_stream(fds.fd[0]));
	return take_fd(&fds.fd[0]);
}

static struct pair *open_call(void)
{
	struct pair *p = dial();

	p->holder = pick_up();
	assert_true(p->answered && p->holder >= 0);
	return p;
}

static void only_a_call_to_egress_after_the_hand_over_is_answered(void **state)
{
	struct pair *p = open_call();

	(void)state;
	v.hatch.fd = -1;
	assert_true(dial()->reset);
	v.hatch.fd = hatch[0];
	pairs[pair_count++] = (struct pair){ -1, .port = EGRESS_PORT + 1, .guest_port = 7 };
	say(&pairs[2], OP(REQUEST), 0);
	/* The name that a call has among the streams is no port of the host's. */
	pairs[pair_count++] = (struct pair){ -1, .port = STREAMS_FIRST_PORT + STREAMS_FIRST_CALL,
					     .guest_port = p->guest_port };
	say(&pairs[3], OP(RW), 5);
	hear_all();
	assert_true(pairs[2].reset && pairs[3].reset && pick_up() == -1 && get(p, 5) == -1);
	download(p, MIB);
	assert_true(p->host_window > 16 * CALL_WINDOW_MIN);
}

static void what_a_guest_sends_before_egress_runs_waits_for_it(void **state)
{
	struct pair *p = dial();

	(void)state;
	say(p, OP(RW), 300);
	p->holder = pick_up();
	assert_int_equal(get(p, DATA_MAX), 300);
	put(p, 200);
	hear_all();
	assert_int_equal(p->received, 200);
}

static void guests_reset_is_a_plain_close_though_input_is_unread(void **state)
{
	struct pair *p = open_call();

	(void)state;
	put(p, 2 * CALL_WINDOW_TO_GUEST_MIN);
	say(p, OP(RW), 10);
	say(p, OP(RST), 0);
	assert_int_equal(get(p, DATA_MAX), 10);
	assert_int_equal(get(p, DATA_MAX), 0);
	assert_null(v.streams.places[STREAMS_FIRST_CALL]);
}

static void port_that_is_used_again_at_once_is_a_new_call(void **state)
{
	struct pair *old = open_call(), *next = &pairs[pair_count++];

	(void)state;
	say(old, OP(RW), 10);
	say(old, OP(RST), 0);
	*next = (struct pair){ -1, .port = EGRESS_PORT, .guest_port = old->guest_port };
	old->port = 0;
	say(next, OP(REQUEST), 0);
	next->holder = pick_up();
	download(next, 20);
	assert_int_equal(get(old, DATA_MAX), 10);
	assert_int_equal(get(old, DATA_MAX), 0);
}

static void slow_reader_gets_all_that_egress_left(void **state)
{
	struct pair *p = open_call();

	(void)state;
	put(p, 5 * CALL_WINDOW_TO_GUEST_MIN / 2);
	hang_up(p);
	for (uint64_t now_ms = 0; !p->reset; hear_all()) {
		for (int i = 0; i < 3; i++)
			streams_sweep(&v.streams, now_ms += STREAMS_SWEEP_MS);
		consume(p);
	}
	assert_int_equal(p->received, 5 * CALL_WINDOW_TO_GUEST_MIN / 2);
}

static void calls_and_streams_each_have_their_own_places(void **state)
{
	(void)state;
	while (pair_count < SANDBOX_STREAMS_MAX - 1)
		open_pair();
	for (int i = 0; i < RELAY_STREAMS_MAX; i++)
		open_call();
	assert_true(dial()->reset && pick_up() == -1);
	assert_int_not_equal(ask()->port, 0);
	assert_int_equal(ask()->port, 0);
	hang_up(&pairs[0]);
	assert_true(dial()->reset);
	hang_up(&pairs[SANDBOX_STREAMS_MAX]);
	open_call();
}

static void guest_that_redials_for_ever_only_fills_its_hatch(void **state)
{
	struct pair *stream = open_pair(), *p;
	uint32_t passed = 0;

	(void)state;
	for (; (p = dial())->answered; pair_count--) {
		say(p, OP(RST), 0);
		assert_in_range(++passed, 1, 100000);
	}
	assert_null(v.streams.places[STREAMS_FIRST_CALL]);
	download(stream, 100);
	for (int fd; (fd = pick_up()) >= 0; close(fd), passed--)
		assert_int_equal(read(fd, &packet, 1), 0);
	assert_int_equal(passed, 0);
	open_call();
	close_fd(&hatch[1]);
	assert_true(dial()->reset);
}

static void calls_that_all_move_and_then_stall_fit_in_a_slots_allowance(void **state)
{
	uint64_t bytes = 0;

	(void)state;
	while (pair_count < RELAY_STREAMS_MAX) {
		struct pair *p = open_call();

		download(p, 4 * CALL_WINDOW_MIN);
		send_until_stalled(p);
	}
	for (uint32_t i = STREAMS_FIRST_CALL; i < STREAMS_PLACES; i++) {
		int held;

		assert_int_equal(ioctl(v.streams.places[i]->holder.fd, SIOCOUTQ, &held), 0);
		bytes += held + v.streams.places[i]->from_guest.capacity;
	}
	print_message("they hold %llu KiB\n", bytes / KIB);
	assert_true(bytes < 6 * MIB);
	assert_int_equal(v.streams.spare_bytes, STREAMS_SPARE_BYTES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(bad_message_at_the_door_costs_only_itself),
		TEST(stream_past_the_limit_is_told_so_until_one_ends),
		TEST(places_come_back_from_a_guest_that_does_nothing),
		TEST(late_packets_do_not_reach_the_next_stream_in_that_place),
		TEST(close_follows_the_holders_bytes_and_stops_the_guests_at_once),
		TEST(close_reaches_a_guest_that_reads_no_more_but_waits_for_a_slow_one),
		TEST(each_end_can_close_its_half_first),
		TEST(guests_last_words_arrive_though_input_is_unread),
		TEST(guest_that_ignores_its_credit_loses_only_that_stream),
		TEST(stalled_streams_stay_narrow_and_one_that_moves_is_widened),
		TEST(streams_that_rest_give_their_windows_to_the_next),
		TEST(window_stays_wide_for_bytes_on_their_way),
		TEST(streams_that_all_move_and_then_stall_fit_in_a_slots_allowance),
		TEST(small_message_waits_for_one_turn_of_a_bulk_stream),
		TEST(bytes_keep_to_their_streams_whatever_the_order),
		TEST(only_a_reset_of_a_device_in_use_abandons_it),
		TEST(only_a_call_to_egress_after_the_hand_over_is_answered),
		TEST(what_a_guest_sends_before_egress_runs_waits_for_it),
		TEST(guests_reset_is_a_plain_close_though_input_is_unread),
		TEST(port_that_is_used_again_at_once_is_a_new_call),
		TEST(slow_reader_gets_all_that_egress_left),
		TEST(calls_and_streams_each_have_their_own_places),
		TEST(guest_that_redials_for_ever_only_fills_its_hatch),
		TEST(calls_that_all_move_and_then_stall_fit_in_a_slots_allowance),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
