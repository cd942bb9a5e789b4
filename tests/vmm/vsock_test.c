/* The device is served only when the vmm's loop would be woken, so a lost wake-up is a stall here. */
#include "tests/support/test.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/msg/agent_msg.h"
#include "tests/vmm/driver.h"

#define OP(name) VIRTIO_VSOCK_OP_##name
#define HEADER_BYTES sizeof(struct virtio_vsock_hdr)
#define DATA_MAX (64 * KIB)
#define RX_BYTES 3776 /* as Linux's */

static struct driver *d;
static struct vsock v;
static struct stream *const first = &v.streams.first;
static int holder, events;
static uint8_t pattern[4 * MIB];

/* The guest's end of the stream. Its counts start at base. */
static struct {
	uint32_t base, window, sent, received, consumed, host_window, host_consumed;
} guest;

static struct {
	struct virtio_vsock_hdr h;
	uint8_t data[2 * DATA_MAX];
} __attribute__((packed)) packet;

static int set_up(void **state)
{
	struct epoll_event event = { .events = HOLDER_EVENTS };
	int pair[2], small = 8192;

	(void)state;
	signal(SIGPIPE, SIG_IGN);
	for (uint32_t i = 0, filled = pattern[4]; !filled && i < sizeof(pattern); i += 4)
		memcpy(pattern + i, &(uint32_t){ i * 2654435761U }, 4);
	d = driver_new(16 * MIB, DRIVER_SPLIT_MAX, random_below(UINT32_MAX));
	vsock_init(&v, &d->mem);
	driver_start(d, &v.dev, DRIVER_FEATURES);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof(small)), 0);
	stream_join(first, pair[0]);
	holder = pair[1];
	events = epoll_create1(0);
	assert_int_equal(epoll_ctl(events, EPOLL_CTL_ADD, pair[0], &event), 0);
	memset(&guest, 0, sizeof(guest));
	guest.window = 256 * KIB;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	close_fd(&holder);
	close(events);
	vsock_done(&v);
	driver_free(d);
	return 0;
}

static void start_again(void)
{
	tear_down(NULL);
	set_up(NULL);
}

static void run(void)
{
	struct epoll_event event = { 0 };

	while (epoll_wait(events, &event, 1, 0) > 0 || d->kicked) {
		streams_note(&v.streams, STREAMS_FIRST_PORT, event.events);
		event.events = 0;
		d->kicked = false;
		assert_in_range(virtio_serve(&v.dev), 0, 1);
	}
	while (driver_reap(d, VSOCK_TX, NULL) == 0)
		continue;
}

static void post(struct virtio_vsock_hdr h, uint32_t len)
{
	h.buf_alloc = guest.window;
	h.fwd_cnt = guest.base + guest.consumed;
	packet.h = h;
	memcpy(packet.data, pattern + guest.sent, len);
	guest.sent += len;
	assert_true(driver_room(d, VSOCK_TX) > 0);
	driver_post(d, VSOCK_TX, span_of(&packet, HEADER_BYTES + len), 0);
}

/* The number is the length of data, or else the flags. */
static void say(uint16_t op, uint32_t number)
{
	struct virtio_vsock_hdr h = stream_header(op);

	h.len = op == OP(RW) ? number : 0;
	h.flags = op == OP(RW) ? 0 : number;
	post(h, h.len);
	run();
}

/* Takes the next packet and returns its op, or INVALID if there is none. */
static uint16_t take(void)
{
	int len = driver_reap(d, VSOCK_RX, &packet);

	if (len < 0)
		return OP(INVALID);
	assert_int_equal(len, HEADER_BYTES + packet.h.len);
	assert_true(packet.h.src_cid == VSOCK_HOST_CID && packet.h.dst_cid == VSOCK_GUEST_CID);
	assert_int_equal(packet.h.type, VIRTIO_VSOCK_TYPE_STREAM);
	if (packet.h.op == OP(RST))
		return OP(RST);
	assert_true(packet.h.src_port == STREAMS_FIRST_PORT && packet.h.dst_port == AGENT_PORT);
	assert_int_equal(packet.h.op == OP(RW), packet.h.len > 0);
	assert_int_equal(memcmp(packet.data, pattern + guest.received, packet.h.len), 0);
	guest.received += packet.h.len;
	guest.host_window = packet.h.buf_alloc;
	guest.host_consumed = packet.h.fwd_cnt - guest.base;
	assert_true(guest.received - guest.consumed <= guest.window);
	assert_true(guest.host_consumed <= guest.sent);
	return packet.h.op;
}

/* As take(), with a buffer on offer. */
static uint16_t hear(void)
{
	if (driver_room(d, VSOCK_RX) == VIRTQ_SIZE_MAX / d->split)
		driver_post(d, VSOCK_RX, span_of("", 0), RX_BYTES);
	run();
	return take();
}

static void knock(uint32_t port)
{
	struct virtio_vsock_hdr h = stream_header(OP(REQUEST));

	h.src_port = 7;
	h.dst_port = port;
	post(h, 0);
}

static void await_request(void)
{
	knock(AGENT_PORT);
	assert_int_equal(hear(), OP(RST));
	assert_true(packet.h.src_port == AGENT_PORT && packet.h.dst_port == 7);
	assert_int_equal(hear(), OP(REQUEST));
}

static void open_stream(void)
{
	await_request();
	say(OP(RESPONSE), 0);
	assert_int_equal(first->phase, STREAM_OPEN);
}

/* Reads at most len bytes, which must be those of the pattern at offset. */
static uint32_t holder_take(uint32_t offset, uint32_t len)
{
	static uint8_t bytes[DATA_MAX];
	ssize_t n = read(holder, bytes, MIN(len, sizeof(bytes)));

	n = MAX(n, 0);
	assert_int_equal(memcmp(bytes, pattern + offset, n), 0);
	run();
	return n;
}

static uint32_t holder_drain(uint32_t offset)
{
	for (uint32_t n; (n = holder_take(offset, DATA_MAX)) > 0;)
		offset += n;
	return offset;
}

static void only_the_first_knock_on_the_agents_port_opens_the_stream(void **state)
{
	(void)state;
	knock(AGENT_PORT + 1);
	assert_int_equal(hear(), OP(RST));
	assert_int_equal(hear(), OP(INVALID));
	open_stream();
	assert_int_equal(guest.host_window, STREAM_WINDOW_MAX);
	knock(AGENT_PORT);
	assert_int_equal(hear(), OP(RST));
	assert_int_equal(hear(), OP(INVALID));
	assert_int_equal(first->phase, STREAM_OPEN);
}

static void any_other_answer_to_the_request_ends_the_stream(void **state)
{
	(void)state;
	for (int reset = 0; reset < 2; reset++) {
		start_again();
		await_request();
		say(reset ? OP(RST) : OP(RW), !reset);
		assert_int_equal(hear(), reset ? OP(INVALID) : OP(RST));
		assert_true(first->holder.fd < 0);
		assert_int_equal(holder_drain(0), 0);
	}
}

static void strangers_are_reset_or_ignored_and_the_stream_goes_on(void **state)
{
	const struct {
		size_t changed_byte;
		uint16_t op, answer;
	} cases[] = {
		{ offsetof(struct virtio_vsock_hdr, src_port), OP(RW), OP(RST) },
		{ offsetof(struct virtio_vsock_hdr, dst_port), OP(SHUTDOWN), OP(RST) },
		{ offsetof(struct virtio_vsock_hdr, type), OP(RW), OP(RST) },
		{ offsetof(struct virtio_vsock_hdr, dst_port), OP(RST), OP(INVALID) },
		{ offsetof(struct virtio_vsock_hdr, src_cid) + 4, OP(RST), OP(INVALID) },
		{ offsetof(struct virtio_vsock_hdr, dst_cid), OP(REQUEST), OP(INVALID) },
	};

	(void)state;
	open_stream();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct virtio_vsock_hdr h = stream_header(cases[i].op);

		((uint8_t *)&h)[cases[i].changed_byte]++;
		post(h, 0);
		assert_int_equal(hear(), cases[i].answer);
		assert_int_equal(first->phase, STREAM_OPEN);
	}
}

static void breach_of_the_protocol_resets_the_stream(void **state)
{
	const uint32_t cases[][2] = { { OP(RW), 11 },	   { OP(RW), UINT32_MAX },
				      { OP(INVALID), 0 },  { OP(REQUEST), 0 },
				      { OP(RESPONSE), 0 }, { 8, 0 } };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct virtio_vsock_hdr h = stream_header(cases[i][0]);

		start_again();
		open_stream();
		h.len = cases[i][1];
		post(h, 10);
		assert_int_equal(hear(), OP(RST));
		assert_true(first->holder.fd < 0);
		assert_int_equal(holder_drain(0), 0);
	}
}

static void buffers_too_small_for_a_packet_end_the_sandbox(void **state)
{
	(void)state;
	for (uint32_t extra = 0; extra < 2; extra++) {
		start_again();
		driver_post(d, VSOCK_TX, span_of(pattern, HEADER_BYTES - 1 + extra), 0);
		assert_int_equal(virtio_serve(&v.dev), extra ? 1 : -EBADMSG);
		start_again();
		knock(1);
		driver_post(d, VSOCK_RX, span_of("", 0), HEADER_BYTES + extra);
		assert_int_equal(virtio_serve(&v.dev), extra ? 1 : -EBADMSG);
	}
}

static void what_the_vmm_says_goes_first_and_all_waits_for_credit(void **state)
{
	(void)state;
	guest.window = 6;
	open_stream();
	assert_int_equal(write(holder, pattern + 4, 6), 6);
	assert_int_equal(buf_put(&first->to_guest, pattern, 4), 0);
	while (hear() == OP(RW))
		continue;
	assert_int_equal(guest.received, 6);

	guest.consumed = 7; /* more than it was sent */
	say(OP(CREDIT_UPDATE), 0);
	assert_int_equal(hear(), OP(INVALID));
	guest.consumed = 3;
	say(OP(CREDIT_UPDATE), 0);
	assert_int_equal(hear(), OP(RW));
	assert_int_equal(guest.received, 9);
}

static void packet_is_no_longer_than_linux_allows(void **state)
{
	(void)state;
	open_stream();
	assert_int_equal(write(holder, pattern, DATA_MAX + 1), DATA_MAX + 1);
	driver_post(d, VSOCK_RX, span_of("", 0), sizeof(packet));
	assert_int_equal(hear(), OP(RW));
	assert_int_equal(guest.received, DATA_MAX);
}

static void credit_is_told_when_asked_for(void **state)
{
	(void)state;
	open_stream();
	say(OP(RW), 10);
	assert_int_equal(hear(), OP(INVALID));
	say(OP(CREDIT_REQUEST), 0);
	assert_int_equal(hear(), OP(CREDIT_UPDATE));
	assert_int_equal(guest.host_consumed, 10);
	assert_int_equal(hear(), OP(INVALID));
}

/* Linux has no more in flight than its own buffer holds, and never asks for credit. */
static void guest_with_a_small_buffer_is_given_credit(void **state)
{
	(void)state;
	guest.window = 4096;
	open_stream();
	say(OP(RW), guest.window);
	assert_int_equal(holder_drain(0), guest.window);
	assert_int_equal(hear(), OP(CREDIT_UPDATE));
}

static void slow_holder_stops_the_guest_at_the_window_and_loses_nothing(void **state)
{
	(void)state;
	open_stream();
	while (first->from_guest.len < STREAM_WINDOW_MAX)
		say(OP(RW), MIN(DATA_MAX, STREAM_WINDOW_MAX - first->from_guest.len));
	say(OP(CREDIT_REQUEST), 0);
	assert_int_equal(hear(), OP(CREDIT_UPDATE));
	assert_int_equal(guest.sent - guest.host_consumed, STREAM_WINDOW_MAX);

	say(OP(RW), 1);
	assert_int_equal(hear(), OP(RST));
	assert_false(first->holder.fd < 0);
	assert_int_equal(holder_drain(0), guest.sent - 1);
	assert_true(first->holder.fd < 0);
}

static void holders_end_follows_its_data_and_the_guest_may_still_send(void **state)
{
	(void)state;
	open_stream();
	assert_int_equal(write(holder, pattern, 5), 5);
	shutdown(holder, SHUT_WR);
	assert_int_equal(hear(), OP(RW));
	assert_int_equal(hear(), OP(SHUTDOWN));
	assert_int_equal(packet.h.flags, VIRTIO_VSOCK_SHUTDOWN_SEND);
	assert_int_equal(hear(), OP(INVALID));
	say(OP(RW), 5);
	assert_int_equal(holder_drain(0), 5);
}

static void guests_end_follows_its_data_and_the_holder_may_still_send(void **state)
{
	char byte;

	(void)state;
	open_stream();
	say(OP(RW), DATA_MAX - 1);
	say(OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND);
	assert_true(first->from_guest.len > 0);
	assert_int_equal(holder_drain(0), DATA_MAX - 1);
	assert_int_equal(read(holder, &byte, 1), 0);
	assert_int_equal(write(holder, pattern, 5), 5);
	assert_int_equal(hear(), OP(RW));
	say(OP(RW), 1);
	assert_int_equal(hear(), OP(RST));
}

static void guest_that_shuts_both_ways_in_turn_is_reset(void **state)
{
	(void)state;
	open_stream();
	say(OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_RCV);
	assert_true(write(holder, pattern, 5) < 0 && errno == EPIPE);
	say(OP(RW), 5);
	assert_int_equal(hear(), OP(INVALID));
	say(OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND);
	assert_int_equal(hear(), OP(RST));
	assert_int_equal(holder_drain(0), 5);
	assert_true(first->holder.fd < 0);
}

/* With output unread, the vmm's next read fails; either way its next write does. */
static void holder_that_hangs_up_is_no_fault_of_the_device(void **state)
{
	(void)state;
	for (uint32_t unread = 0; unread < 2; unread++) {
		start_again();
		open_stream();
		say(OP(RW), unread);
		close_fd(&holder);
		assert_int_not_equal(hear(), OP(RW));
		say(OP(RW), 5);
	}
}

static void unread_resets_hold_the_guest_back_and_none_is_lost(void **state)
{
	bool answered[VIRTQ_SIZE_MAX] = { false };

	(void)state;
	d->split = 1;
	for (uint32_t port = 0; port < VIRTQ_SIZE_MAX; port++)
		knock(port);
	run();
	assert_int_equal(driver_room(d, VSOCK_TX), STREAMS_RESETS_MAX);
	while (driver_room(d, VSOCK_RX) > 0)
		driver_post(d, VSOCK_RX, span_of("", 0), RX_BYTES);
	run();
	for (uint32_t i = 0; i < VIRTQ_SIZE_MAX; i++) {
		assert_int_equal(take(), OP(RST));
		assert_false(answered[packet.h.src_port]);
		answered[packet.h.src_port] = true;
	}
}

static void guest_is_heard_again_after_a_full_queue(void **state)
{
	(void)state;
	d->split = 1;
	open_stream();
	while (driver_room(d, VSOCK_TX) > 0)
		post(stream_header(OP(CREDIT_UPDATE)), 0);
	run();
	say(OP(RW), 5);
	assert_int_equal(holder_drain(0), 5);
}

/* One of the four parties does a little. */
static void act(uint32_t total, uint32_t *wrote, uint32_t *got)
{
	uint32_t len = 1 + random_below(random_below(2) ? 100 : DATA_MAX);
	uint32_t credit = guest.host_window - (guest.sent - guest.host_consumed);
	ssize_t n;

	switch (random_below(4)) {
	case 0:
		n = write(holder, pattern + *wrote, MIN(len, total - *wrote));
		*wrote += MAX(n, 0);
		break;
	case 1:
		*got += holder_take(*got, len);
		break;
	case 2:
		say(OP(RW), MIN(MIN(len, credit), total - guest.sent));
		break;
	default:
		while (take() != OP(INVALID))
			assert_int_not_equal(packet.h.op, OP(RST));
		for (uint32_t i = random_below(driver_room(d, VSOCK_RX) + 1); i > 0; i--)
			driver_post(d, VSOCK_RX, span_of("", 0), HEADER_BYTES + 1 + len % RX_BYTES);
		guest.consumed += MIN(len, guest.received - guest.consumed);
		say(OP(CREDIT_UPDATE), 0);
		break;
	}
}

/* Each stream starts as a restored one, with its counts about to wrap. */
static void bytes_cross_both_ways_whatever_the_order_and_the_split(void **state)
{
	const uint32_t total = MIB;

	(void)state;
	for (uint32_t round = 0; round < 8; round++) {
		uint32_t base = -random_below(total), wrote = 0, got = 0;

		start_again();
		d->split = 4 << round % 2;
		guest.base = base;
		guest.window = 4096 << round;
		guest.host_window = STREAM_WINDOW_MAX;
		first->credit = (struct stream_credit){ base, base, guest.window, base, base };
		first->phase = STREAM_OPEN;
		for (int steps = 0; got < total || guest.received < total; steps++) {
			assert_true(steps < 100000);
			act(total, &wrote, &got);
		}
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_the_first_knock_on_the_agents_port_opens_the_stream),
		TEST(any_other_answer_to_the_request_ends_the_stream),
		TEST(strangers_are_reset_or_ignored_and_the_stream_goes_on),
		TEST(breach_of_the_protocol_resets_the_stream),
		TEST(buffers_too_small_for_a_packet_end_the_sandbox),
		TEST(what_the_vmm_says_goes_first_and_all_waits_for_credit),
		TEST(packet_is_no_longer_than_linux_allows),
		TEST(credit_is_told_when_asked_for),
		TEST(guest_with_a_small_buffer_is_given_credit),
		TEST(slow_holder_stops_the_guest_at_the_window_and_loses_nothing),
		TEST(holders_end_follows_its_data_and_the_guest_may_still_send),
		TEST(guests_end_follows_its_data_and_the_holder_may_still_send),
		TEST(guest_that_shuts_both_ways_in_turn_is_reset),
		TEST(holder_that_hangs_up_is_no_fault_of_the_device),
		TEST(unread_resets_hold_the_guest_back_and_none_is_lost),
		TEST(guest_is_heard_again_after_a_full_queue),
		TEST(bytes_cross_both_ways_whatever_the_order_and_the_split),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
