/* The test plays the host and the servers, in a network namespace where there are no others. */
#include "guest/agent/port.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "guest/agent/listeners.h"
#include "lib/file.h"
#include "lib/linux/link.h"
#include "lib/msg/agent_port_msg.h"
#include "tests/support/test.h"

#define PORT 8000
#define WAIT_MS 20000
#define FULL_MS 300
#define PIECE_BYTES 4096
#define FLOOD_MAX (64 * MIB)

struct host {
	int fd;
	struct buf in;
};

#define cleanup_host __attribute__((cleanup(host_close)))

static atomic_bool hurried;

/* While hurried, a minute passes in a moment. */
int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	return (int)syscall(SYS_poll, fds, nfds, hurried && timeout == 60000 ? FULL_MS : timeout);
}

static bool comes(int fd, short events, int ms)
{
	return poll(&(struct pollfd){ fd, events, 0 }, 1, ms) == 1;
}

static int listen_on(const char *text)
{
	union socket_address a = { .v6 = { AF_INET6, .sin6_port = htons(PORT) } };
	int on = 1;

	if (inet_pton(AF_INET6, text, &a.v6.sin6_addr) != 1) {
		a.any.sa_family = AF_INET;
		assert_int_equal(inet_pton(AF_INET, text, &a.v4.sin_addr), 1);
	}

	int fd = socket(a.any.sa_family, SOCK_STREAM, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	assert_int_equal(bind(fd, &a.any, sizeof(a)), 0);
	assert_int_equal(listen(fd, 2 * PORT_CONNECTIONS_MAX), 0);
	return fd;
}

static struct host host_open(uint16_t port, bool reset_if_cut)
{
	struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	struct context context = CONTEXT_INIT;
	struct error err;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	agent_put_family(&in, AGENT_PORT_MSG, port_msg_fields,
			 &(struct port_msg){ PORT_OPEN, port, reset_if_cut });
	assert_int_equal(errand_start(errand_for(AGENT_PORT_MSG), &ends[1], &in, &context, &err),
			 0);
	return (struct host){ ends[0], BUF_INIT(GIB) };
}

/* Waits until the errand is over. */
static void host_close(struct host *h)
{
	shutdown(h->fd, SHUT_WR);
	do
		assert_true(comes(h->fd, POLLIN, WAIT_MS));
	while (buf_read(&h->in, h->fd, MIB) > 0);
	close_fd(&h->fd);
	buf_done(&h->in);
}

static void host_say(struct host *h, enum agent_msg_type type, struct span bytes)
{
	cleanup_buf struct buf frame = BUF_INIT(MIB);

	agent_put(&frame, &(struct agent_msg){ type, .data = bytes });
	assert_int_equal(buf_flush(&frame, h->fd), 0);
}

static const struct agent_msg *host_expect(struct host *h, enum agent_msg_type type)
{
	static struct agent_msg m;
	int len;

	while ((len = agent_take(buf_span(&h->in), &m)) == 0)
		assert_true(comes(h->fd, POLLIN, WAIT_MS) && buf_read(&h->in, h->fd, MIB) > 0);
	buf_drop(&h->in, len);
	assert_int_equal(m.type, type);
	return &m;
}

static void host_expect_news(struct host *h, enum port_msg_type type)
{
	struct port_msg m;

	assert_int_equal(wire_decode(port_msg_fields, &m, host_expect(h, AGENT_PORT_MSG)->data), 0);
	assert_int_equal(m.type, type);
}

static void host_expect_text(struct host *h, const char *text)
{
	assert_true(span_equal(host_expect(h, AGENT_DATA)->data, span_text(text)));
}

static size_t host_flood(struct host *h)
{
	static const uint8_t piece[PIECE_BYTES];
	size_t total = 0;

	for (; comes(h->fd, POLLOUT, FULL_MS); total += sizeof(piece)) {
		assert_true(total < FLOOD_MAX);
		host_say(h, AGENT_DATA, span_of(piece, sizeof(piece)));
	}
	return total;
}

/* Returns the server's end. */
static int join(struct host *h, const char *address, bool reset_if_cut)
{
	cleanup_close int listener = listen_on(address);

	*h = host_open(PORT, reset_if_cut);
	host_expect_news(h, PORT_CONNECTED);
	return accept(listener, NULL, NULL);
}

static ssize_t server_read(int fd)
{
	static uint8_t bytes[MIB];

	assert_true(comes(fd, POLLIN, WAIT_MS));

	ssize_t n = read(fd, bytes, sizeof(bytes));

	return n < 0 ? -errno : n;
}

static void a_server_is_found_on_any_loopback_address(void **state)
{
	static const char *const addresses[] = {
		"127.0.0.1", "0.0.0.0", "::1", "::", "127.0.0.2", "127.9.8.7", "::ffff:127.0.0.3",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(addresses); i++) {
		cleanup_host struct host h = { 0 };
		cleanup_close int server = join(&h, addresses[i], false);

		write_all(server, "hi", 2);
		host_expect_text(&h, "hi");
	}
}

static void expect_not_open(uint16_t port)
{
	cleanup_host struct host h = host_open(port, false);
	const struct agent_msg *m = host_expect(&h, AGENT_FAILED);

	assert_int_equal(m->problem.cause, CAUSE_PORT_CLOSED);
	assert_contains(m->problem.text, "port is not open");
}

static void a_port_with_no_server_is_not_open_even_to_itself(void **state)
{
	const char *range = "/proc/sys/net/ipv4/ip_local_port_range";
	cleanup_close int listener = listen_on("127.0.0.2");

	(void)state;
	expect_not_open(PORT + 1);
	assert_int_equal(file_set(AT_FDCWD, range, "9000 9000"), 0);
	expect_not_open(9000);
	assert_int_equal(file_set(AT_FDCWD, range, "30000 60000"), 0);
}

static void either_side_can_end_its_half_first(void **state)
{
	(void)state;
	for (int host_first = 0; host_first < 2; host_first++) {
		cleanup_host struct host h = { 0 };
		cleanup_close int server = join(&h, "::1", true);

		for (int host = host_first, turn = 0; turn < 2; turn++, host = !host) {
			if (host) {
				host_say(&h, AGENT_DATA, span_text("up"));
				host_say(&h, AGENT_END, span_text(""));
				assert_int_equal(server_read(server), 2);
				assert_int_equal(server_read(server), 0);
			} else {
				write_all(server, "down", 4);
				shutdown(server, SHUT_WR);
				host_expect_text(&h, "down");
				host_expect(&h, AGENT_END);
			}
		}
		host_expect(&h, AGENT_DONE);
	}
}

static void each_direction_is_held_back_alone_and_loses_nothing(void **state)
{
	static const uint8_t piece[PIECE_BYTES];
	cleanup_host struct host h = { 0 };
	cleanup_close int server = join(&h, "127.0.0.1", false);
	size_t up = host_flood(&h), down = 0;

	(void)state;
	for (; comes(server, POLLOUT, FULL_MS); down += sizeof(piece)) {
		assert_true(down < FLOOD_MAX);
		write_all(server, piece, sizeof(piece));
	}
	for (ssize_t n; up > 0; up -= n)
		assert_in_range(n = server_read(server), 1, up);
	host_flood(&h);
	while (down > 0)
		down -= host_expect(&h, AGENT_DATA)->data.len;
}

static void a_server_that_answers_and_leaves_its_input_is_still_heard(void **state)
{
	(void)state;
	for (int way = 0; way < 4; way++) {
		cleanup_host struct host h = { 0 };
		int server = join(&h, "127.0.0.1", false);
		bool ends_properly = way % 2, more_waits = way / 2;

		host_say(&h, AGENT_DATA, span_text("unread"));
		assert_true(comes(server, POLLIN, WAIT_MS));
		if (more_waits)
			host_flood(&h);
		write_all(server, "no", 2);
		if (ends_properly)
			shutdown(server, SHUT_WR);
		close(server);
		host_expect_text(&h, "no");
		if (ends_properly)
			host_expect(&h, AGENT_END);
		host_expect_news(&h, PORT_RESET);
	}
}

static void a_host_that_goes_ends_the_connection_after_its_last_words(void **state)
{
	(void)state;
	for (int reset = 0; reset < 2; reset++) {
		struct host h;
		cleanup_close int server = join(&h, "127.0.0.1", reset);

		host_say(&h, AGENT_DATA, span_text("bye"));
		host_close(&h);
		assert_int_equal(server_read(server), 3);
		assert_int_equal(server_read(server), reset ? -ECONNRESET : 0);
	}
}

static void a_host_that_goes_is_noticed_behind_a_stalled_server(void **state)
{
	struct host h;
	cleanup_close int server = join(&h, "127.0.0.1", true);

	(void)state;
	host_flood(&h);
	assert_false(comes(server, POLLRDHUP, 0));
	host_close(&h);
	assert_true(comes(server, POLLRDHUP, WAIT_MS));
}

static void connections_are_limited(void **state)
{
	static struct host hosts[PORT_CONNECTIONS_MAX];
	cleanup_close int listener = listen_on("127.0.0.1");

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
		hosts[i] = host_open(PORT, false);
		host_expect_news(&hosts[i], PORT_CONNECTED);
	}

	cleanup_host struct host extra = host_open(PORT, false);

	assert_int_equal(host_expect(&extra, AGENT_FAILED)->problem.cause, CAUSE_LIMIT);
	host_close(&hosts[0]);
	hosts[0] = host_open(PORT, false);
	host_expect_news(&hosts[0], PORT_CONNECTED);
	for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
		host_close(&hosts[i]);
}

static void a_server_has_a_minute_to_take_the_connection(void **state)
{
	cleanup_close int listener = listen_on("127.0.0.1");

	(void)state;
	/* Its queue then holds one. */
	assert_int_equal(listen(listener, 0), 0);

	cleanup_host struct host queued = host_open(PORT, false);

	host_expect_news(&queued, PORT_CONNECTED);
	assert_true(comes(listener, POLLIN, WAIT_MS));
	hurried = true;

	cleanup_host struct host late = host_open(PORT, false);
	const struct agent_msg *m = host_expect(&late, AGENT_FAILED);

	hurried = false;
	assert_int_equal(m->problem.cause, CAUSE_BROKEN);
	assert_contains(m->problem.text, "no connection for 60000 ms");
}

static int isolate(void **state)
{
	uid_t uid = getuid();
	struct error err;

	(void)state;
	signal(SIGPIPE, SIG_IGN);
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
		fail_msg("make a user and a network namespace: %s", strerror(errno));
	return file_set(AT_FDCWD, "/proc/self/uid_map", "0 %u 1", uid) ?: link_up("lo", &err);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_server_is_found_on_any_loopback_address),
		cmocka_unit_test(a_port_with_no_server_is_not_open_even_to_itself),
		cmocka_unit_test(either_side_can_end_its_half_first),
		cmocka_unit_test(each_direction_is_held_back_alone_and_loses_nothing),
		cmocka_unit_test(a_server_that_answers_and_leaves_its_input_is_still_heard),
		cmocka_unit_test(a_host_that_goes_ends_the_connection_after_its_last_words),
		cmocka_unit_test(a_host_that_goes_is_noticed_behind_a_stalled_server),
		cmocka_unit_test(connections_are_limited),
		cmocka_unit_test(a_server_has_a_minute_to_take_the_connection),
	};

	return cmocka_run_group_tests(tests, isolate, NULL);
}
