/* The network's thread, with the test as the kernel, the guest's programs and egress. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "guest/agent/listeners.h"
#include "guest/agent/net/call.h"
#include "guest/agent/net/connections.h"
#include "guest/agent/net/dns_server.h"
#include "guest/agent/net/look_up.h"
#include "guest/agent/net/relay.h"
#include "guest/agent/refusals.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "tests/support/test.h"

#define WAIT_MS 20000
#define NO_VERDICT (-1)
#define QUERY_FOR(name, type) "\0\7\1\0\0\1\0\0\0\0\0\0" name "\0\0" type "\0\1"
#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

#define until(condition)                                                                \
	for (uint64_t end_ms = monotonic_ms() + WAIT_MS; calls_advance(), !(condition); \
	     loop_turn(10))                                                             \
	assert_true(monotonic_ms() < end_ms)

static int egress[CALLS_MAX + 1], dialled;
static int verdicts[CONNECTIONS_MAX + 1];
/* What had been noted by the time of the latest verdict or reply. */
static struct denials noted;

static int dial(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	egress[dialled++] = ends[1];
	return ends[0];
}

static size_t note_refusals(void)
{
	struct denials news;

	if (refusals_take(&news)) {
		denials_merge(&noted, &news);
		denials_done(&news);
	}
	return noted.len;
}

static void decide(uint32_t id, enum verdict verdict)
{
	assert_int_equal(verdicts[id], NO_VERDICT);
	verdicts[id] = verdict;
	note_refusals();
}

static void settle(void)
{
	do
		calls_advance();
	while (loop_turn(0));
}

static int set_up(void **state)
{
	(void)state;
	dialled = 0;
	memset(verdicts, NO_VERDICT, sizeof(verdicts));
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	for (int i = 0; i < dialled; i++)
		close_fd(&egress[i]);
	settle();
	note_refusals();
	denials_done(&noted);
	return 0;
}

static bool has(int fd, short events)
{
	return poll(&(struct pollfd){ fd, events, 0 }, 1, 0) == 1;
}

static void tell(int call, struct relay_msg m)
{
	cleanup_buf struct buf out = BUF_INIT(RELAY_FRAME_MAX);

	assert_int_equal(relay_put(&out, &m) ?: write_all(egress[call], out.data, out.len), 0);
}

static struct relay_msg question(int call)
{
	cleanup_buf struct buf in = BUF_INIT(KIB);
	struct relay_msg m;

	until(dialled > call && has(egress[call], POLLIN));
	buf_read(&in, egress[call], KIB);
	assert_int_equal(relay_take(buf_span(&in), &m), in.len);
	return m;
}

static struct syn syn_from(uint16_t port)
{
	struct syn syn = { .from.port = port, .to.port = 80 };

	ip_parse("192.0.2.1", &syn.to.ip);
	return syn;
}

static void hold(uint32_t id, uint16_t port)
{
	struct syn syn = syn_from(port);

	connections_hold(id, &syn);
}

/* Returns the program's end of a TCP connection over loopback, which has small buffers. */
static int tcp_pair(int *ours)
{
	union socket_address a = { .v4 = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	cleanup_close int listener = socket(AF_INET, SOCK_STREAM, 0);
	int client = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(a);

	setsockopt(client, SOL_SOCKET, SO_RCVBUF, &(int){ 4 * KIB }, sizeof(int));
	assert_int_equal(bind(listener, &a.any, len)		     ?:
				 listen(listener, 1)		     ?:
				 getsockname(listener, &a.any, &len) ?:
								       connect(client, &a.any, len),
			 0);
	*ours = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	setsockopt(*ours, SOL_SOCKET, SO_SNDBUF, &(int){ 128 * KIB }, sizeof(int));
	return client;
}

static int accept_from(uint16_t port)
{
	struct syn syn = syn_from(port);
	int ours, client = tcp_pair(&ours);

	connections_accept(ours, &syn);
	return client;
}

static int connected(void)
{
	hold(0, 1000);
	question(0);
	tell(0, (struct relay_msg){ .type = RELAY_CONNECTED });
	until(verdicts[0] == VERDICT_PASS);
	return accept_from(1000);
}

/* Reads to the end. Returns 0 or the error that ended it. */
static int drain(int client, size_t *count)
{
	uint8_t bytes[4 * KIB];
	ssize_t n;

	for (*count = 0;; *count += n) {
		until(has(client, POLLIN));
		if ((n = read(client, bytes, sizeof(bytes))) <= 0)
			return n < 0 ? errno : 0;
	}
}

static void repeated_syn_is_one_question_and_its_refusal_is_noted_first(void **state)
{
	(void)state;
	hold(0, 1000);
	hold(1, 1000);
	assert_string_equal(question(0).open.host, "192.0.2.1");
	assert_int_equal(verdicts[0], VERDICT_DROP);
	assert_int_equal(verdicts[1], NO_VERDICT);
	tell(0, (struct relay_msg){ RELAY_DENIED, .why = "no" });
	until(verdicts[1] == VERDICT_REFUSE);
	assert_int_equal(dialled, 1);
	assert_int_equal(noted.len, 1);
	assert_string_equal(denial_text(noted.entries[0]).text, "denied 192.0.2.1:80: no");
}

static void calls_past_the_limit_wait_their_turn(void **state)
{
	(void)state;
	for (int i = 0; i <= CALLS_MAX; i++)
		hold(i, 1000 + i);
	settle();
	assert_int_equal(dialled, CALLS_MAX);
	/* One that egress has cut off is no refusal. */
	close_fd(&egress[0]);
	question(CALLS_MAX);
	assert_int_equal(verdicts[0], VERDICT_REFUSE);
	assert_true(noted.len == 1 && noted.failures == 1);
}

static int dial_in_vain(void)
{
	return -ECONNRESET;
}

static void so_many_connections_are_open_or_wait(void **state)
{
	(void)state;
	for (int i = 0; i <= 2048; i++) {
		hold(i, 1000 + i);
		assert_int_equal(verdicts[i], i < 2048 ? NO_VERDICT : VERDICT_REFUSE);
	}
	assert_true(noted.len == 1 && noted.failures == 0);
	assert_contains(noted.entries[0]->reason, "2048 connections");
	call_dial = dial_in_vain;
	calls_advance();
	call_dial = dial;
}

static void socket_gets_only_a_connection_that_was_passed(void **state)
{
	size_t count;

	(void)state;
	hold(0, 1000);
	question(0);

	cleanup_close int early = accept_from(1000);

	assert_int_equal(drain(early, &count), ECONNRESET);
	tell(0, (struct relay_msg){ .type = RELAY_CONNECTED });
	tell(0, (struct relay_msg){ RELAY_DATA, .data = span_text("220") });
	tell(0, (struct relay_msg){ .type = RELAY_END });
	until(verdicts[0] == VERDICT_PASS);

	cleanup_close int remapped = accept_from(2000);

	assert_int_equal(drain(remapped, &count), 0);
	assert_int_equal(count, 3);
}

static void bytes_before_a_cut_reach_a_slow_client(void **state)
{
	static const uint8_t data[RELAY_DATA_MAX];
	cleanup_close int client = connected();
	size_t count;

	(void)state;
	tell(0, (struct relay_msg){ RELAY_DENIED, .why = "later" });
	tell(0, (struct relay_msg){ RELAY_DATA, .data = { data, sizeof(data) } });
	close_fd(&egress[0]);
	settle();
	assert_int_equal(note_refusals(), 1);
	assert_int_equal(drain(client, &count), ECONNRESET);
	assert_int_equal(count, sizeof(data));
}

static void cut_reaches_a_client_that_never_reads(void **state)
{
	static const uint8_t data[RELAY_DATA_MAX];
	cleanup_close int client = connected();

	(void)state;
	tell(0, (struct relay_msg){ RELAY_DATA, .data = { data, sizeof(data) } });
	close_fd(&egress[0]);
	until(has(client, 0));
}

static void clients_close_is_an_end_and_its_reset_is_none(void **state)
{
	for (int reset = 0; reset <= 1; reset++) {
		cleanup_buf struct buf in = BUF_INIT(KIB);
		int client = connected();
		struct relay_msg m;

		assert_int_equal(write(client, "bye", 3), 3);
		if (reset)
			relay_spoil(client);
		close(client);
		if (!reset)
			tell(0, (struct relay_msg){ .type = RELAY_END });
		until(has(egress[0], POLLRDHUP));
		assert_int_equal(read_all(egress[0], &in), 0);
		buf_drop(&in, relay_take(buf_span(&in), &m));
		assert_true(m.type == RELAY_DATA && span_equal(m.data, span_text("bye")));
		assert_int_equal(relay_take(buf_span(&in), &m) > 0 && m.type == RELAY_END, !reset);
		assert_int_equal(tear_down(state) ?: set_up(state), 0);
	}
}

struct answer {
	struct asker asker;
	int code, records;
};

static void on_reply(struct asker *a, struct span reply)
{
	struct answer *answer = container_of(a, struct answer, asker);

	answer->code = reply.data[3] & 0xf;
	answer->records = reply.data[7];
	note_refusals();
}

static void ask(struct answer *a, struct span query)
{
	*a = (struct answer){ { .reply_max = NS_PACKETSZ, .replied = on_reply }, .code = -1 };
	look_up(&a->asker, query);
}

static void a_and_aaaa_are_one_question_and_one_refusal(void **state)
{
	static const struct {
		uint32_t said;
		int code, records;
	} cases[] = {
		{ RELAY_FOUND, ns_r_noerror, 1 },
		{ RELAY_NO_NAME, ns_r_nxdomain, 0 },
		{ RELAY_FAILED, ns_r_servfail, 0 },
		{ RELAY_DENIED, ns_r_nxdomain, 0 },
	};
	struct answer a, aaaa;

	(void)state;
	for (int i = 0; i < (int)ARRAY_LEN(cases); i++) {
		ask(&a, BYTES(QUERY_FOR("\1x\4test", "\1")));
		ask(&aaaa, BYTES(QUERY_FOR("\1X\4test", "\34")));
		assert_string_equal(question(i).look_up.name, "x.test");
		tell(i, (struct relay_msg){ .type = cases[i].said });
		until(a.code == cases[i].code && aaaa.code == cases[i].code);
		assert_true(a.records == cases[i].records && aaaa.records == 0 && dialled == i + 1);
		assert_int_equal(noted.len - noted.failures, cases[i].said == RELAY_DENIED);
		assert_int_equal(noted.failures, i >= 2);
	}
	assert_int_equal(noted.entries[1]->count, 1);
}

static void some_names_never_leave_the_guest(void **state)
{
	struct answer a;

	(void)state;
	ask(&a, BYTES(QUERY_FOR("\11localhost", "\34")));
	assert_true(a.code == ns_r_noerror && a.records == 1);
	ask(&a, BYTES(QUERY_FOR("\0011\0012\0010\003192\7in-addr\4arpa", "\14")));
	assert_true(a.code == ns_r_nxdomain && noted.len == 0);
	ask(&a, BYTES(QUERY_FOR("\2x=\4test", "\1")));
	assert_true(a.code == ns_r_nxdomain && noted.len == 1);
	settle();
	assert_int_equal(dialled, 0);
}

static void one_stream_too_many_closes_the_oldest_even_while_it_asks(void **state)
{
	static const char query[] = "\0\30" QUERY_FOR("\1y\4test", "\1");
	int clients[DNS_STREAMS_MAX + 1], ours;

	(void)state;
	for (int i = 0; i <= DNS_STREAMS_MAX; i++) {
		clients[i] = tcp_pair(&ours);
		assert_false(has(clients[0], POLLIN));
		dns_serve_stream(ours);
		assert_int_equal(write_all(clients[i], query, sizeof(query) - 1), 0);
		settle();
	}
	until(has(clients[0], POLLRDHUP));
	question(0);
	tell(0, (struct relay_msg){ .type = RELAY_FOUND });
	until(has(clients[1], POLLIN));
	assert_false(has(clients[1], POLLRDHUP));
	for (int i = 0; i <= DNS_STREAMS_MAX; i++)
		close(clients[i]);
}

static void so_many_look_ups_wait(void **state)
{
	const struct span query = BYTES(QUERY_FOR("\1z\4test", "\1"));
	union socket_address a = { .v4 = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	cleanup_close int server = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	cleanup_close int client = socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t len = sizeof(a);
	uint8_t reply[NS_PACKETSZ];

	(void)state;
	assert_int_equal(bind(server, &a.any, len), 0);
	assert_int_equal(getsockname(server, &a.any, &len) ?: connect(client, &a.any, len), 0);
	for (int i = 0; i <= 1024; i++) {
		assert_int_equal(note_refusals(), 0);
		assert_int_equal(send(client, query.data, query.len, 0), query.len);
		until(has(server, POLLIN));
		dns_serve_datagrams(&(struct watch){ .fd = server });
	}
	assert_int_equal(note_refusals(), 1);
	assert_contains(noted.entries[0]->reason, "1024 look-ups");
	assert_true(recv(client, reply, sizeof(reply), 0) > NS_HFIXEDSZ);
	assert_int_equal(reply[3] & 0xf, ns_r_servfail);
	question(0);
	tell(0, (struct relay_msg){ .type = RELAY_FOUND });
	until(has(client, POLLIN));
}

#define net_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(repeated_syn_is_one_question_and_its_refusal_is_noted_first),
		net_test(calls_past_the_limit_wait_their_turn),
		net_test(so_many_connections_are_open_or_wait),
		net_test(socket_gets_only_a_connection_that_was_passed),
		net_test(bytes_before_a_cut_reach_a_slow_client),
		net_test(cut_reaches_a_client_that_never_reads),
		net_test(clients_close_is_an_end_and_its_reset_is_none),
		net_test(a_and_aaaa_are_one_question_and_one_refusal),
		net_test(some_names_never_leave_the_guest),
		net_test(one_stream_too_many_closes_the_oldest_even_while_it_asks),
		net_test(so_many_look_ups_wait),
	};
	struct error err;

	signal(SIGPIPE, SIG_IGN);
	call_dial = dial;
	connections_decide = decide;
	return loop_init(&err) < 0 ?: cmocka_run_group_tests(tests, NULL, NULL);
}
