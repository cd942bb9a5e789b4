#include "tests/egress/rig.h"

#include <linux/sock_diag.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/linux/sealed.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/vmm_msg.h"
#include "tests/egress/stopped_clock.h"

struct rig rig;

int rig_keep(int fd)
{
	assert_in_range(fd, 0, RIG_FDS_MAX - 1);
	rig.is_ours[fd] = true;
	return fd;
}

void rig_close(int fd)
{
	rig.is_ours[fd] = false;
	close(fd);
}

void rig_reset(int fd)
{
	struct linger now = { .l_onoff = 1 };

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_LINGER, &now, sizeof(now)), 0);
	rig_close(fd);
}

size_t rig_socket_bytes(void)
{
	size_t bytes = 0;

	for (int fd = STDERR_FILENO + 1; fd < RIG_FDS_MAX; fd++) {
		uint32_t info[SK_MEMINFO_VARS];
		socklen_t len = sizeof(info);

		if (!rig.is_ours[fd] && getsockopt(fd, SOL_SOCKET, SO_MEMINFO, info, &len) == 0)
			bytes += info[SK_MEMINFO_RMEM_ALLOC] +
				 MAX(info[SK_MEMINFO_WMEM_ALLOC], info[SK_MEMINFO_WMEM_QUEUED]);
	}
	return bytes;
}

struct ip rig_ip(const char *text)
{
	struct ip ip;

	assert_int_equal(ip_parse(text, &ip), 0);
	return ip;
}

static bool is_own(const struct ip *address)
{
	return ip_equal(address, &rig.own);
}

static int make_channel(int *ours)
{
	int ends[2];

	assert_int_equal(channel_pair(ends), 0);
	*ours = rig_keep(ends[0]);
	return ends[1];
}

void rig_relink(void)
{
	static const struct core_msg m = { .type = CORE_LINK };
	cleanup_fds struct channel_fds fds = { { make_channel(&rig.link) }, 1 };

	assert_int_equal(channel_send(rig.core, core_msg_fields, &m, &fds), 0);
}

static void start(void)
{
	const struct egress_setup setup = { make_channel(&rig.core), make_channel(&rig.hatch),
					    &rig.ledger, rig.dns_port, is_own };
	struct error err;

	assert_int_equal(egress_init(&setup, &err), 0);
	rig_relink();
}

void rig_restart(void)
{
	egress_done();
	start();
}

int rig_setup(void **state)
{
	struct rlimit limit;
	struct error err;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = MIN(limit.rlim_max, RIG_FDS_MAX);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	memset(&rig, 0, sizeof(rig));
	rig.order.limits = (struct egress_limits){ EGRESS_CONNECTIONS_MAX, 100000, 0, 0 };
	rig_dns_start();
	assert_int_equal(loop_init(&err), 0);
	start();
	return 0;
}

int rig_teardown(void **state)
{
	(void)state;
	egress_done();
	loop_done();
	rig_run_clock();
	for (int fd = 0; fd < RIG_FDS_MAX; fd++)
		if (rig.is_ours[fd])
			rig_close(fd);
	return 0;
}

void rig_turn(void)
{
	loop_turn(loop_now_ms() + 1);
	rig_dns_serve();
}

void rig_settle(void)
{
	for (int i = 0; i < 20; i++)
		rig_turn();
}

void rig_skip(uint64_t ms)
{
	rig_settle();
	loop_skip(ms);
	rig_settle();
}

void rig_stop_clock(void)
{
	stopped_ms = monotonic_ms();
	rig_turn();
}

void rig_run_clock(void)
{
	stopped_ms = 0;
}

void rig_expect_wait(int fd, uint64_t ms)
{
	rig_skip(ms - 1);
	assert_false(rig_is_readable(fd));
	rig_skip(1);
}

static struct span rules_of(const char *text, struct buf *list)
{
	cleanup_free char *copy = strdup(text);
	struct error err;

	for (char *rest, *word = strtok_r(copy, " ", &rest); word;
	     word = strtok_r(NULL, " ", &rest))
		if (rules_add(list, word, &err) < 0)
			fail_msg("%s: %s", word, err.text);
	return buf_span(list);
}

void rig_order(const char *ceiling, const char *allow)
{
	static const struct link_msg m = { .type = LINK_ORDER };
	cleanup_buf struct buf first = BUF_INIT(RULES_BYTES_MAX),
			       second = BUF_INIT(RULES_BYTES_MAX);
	cleanup_buf struct buf bytes = BUF_INIT(ORDER_BYTES_MAX);

	rig.order.policy.ceiling = rules_of(ceiling, &first);
	rig.order.policy.allow = rules_of(allow, &second);
	assert_int_equal(wire_encode(egress_order_fields, &rig.order, &bytes), 0);

	cleanup_fds struct channel_fds fds = { { sealed_new(buf_span(&bytes)) }, 1 };

	assert_int_equal(channel_send(rig.link, link_msg_fields, &m, &fds), 0);
}

int rig_bind(const char *address, int type, uint16_t *port)
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_port = htons(*port) };
	int fd = rig_keep(socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	socklen_t len = sizeof(at);

	memcpy(&at.sin_addr, rig_ip(address).bytes, sizeof(at.sin_addr));
	if (bind(fd, (struct sockaddr *)&at, len) < 0) {
		rig_close(fd);
		return -1;
	}
	assert_int_equal(getsockname(fd, (struct sockaddr *)&at, &len), 0);
	*port = ntohs(at.sin_port);
	return fd;
}

int rig_listen(const char *address, uint16_t *port)
{
	int fd = rig_bind(address, SOCK_STREAM, port);

	assert_int_equal(listen(fd, RELAY_STREAMS_MAX), 0);
	return fd;
}

bool rig_is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

int rig_accept(int listener)
{
	rig_until(rig_is_readable(listener));
	return rig_keep(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int rig_stream(void)
{
	static const struct vmm_msg m = { .type = VMM_CONNECTION };
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends),
			 0);

	cleanup_fds struct channel_fds fds = { { ends[1] }, 1 };

	rig_until(channel_send(rig.hatch, vmm_msg_fields, &m, &fds) == 0);
	return rig_keep(ends[0]);
}

void rig_write(int fd, const void *data, size_t len)
{
	for (size_t at = 0; at < len;) {
		ssize_t n;

		rig_until((n = send(fd, (const char *)data + at, len - at, MSG_NOSIGNAL)) >= 0 ||
			  errno != EAGAIN);
		assert_true(n > 0);
		at += n;
	}
}

static int put(int guest, const struct relay_msg *m)
{
	cleanup_buf struct buf frame = BUF_INIT(RELAY_FRAME_MAX);

	assert_int_equal(relay_put(&frame, m), 0);
	rig_write(guest, frame.data, frame.len);
	return guest;
}

void rig_say(int guest, enum relay_msg_type type, struct span data)
{
	put(guest, &(struct relay_msg){ .type = type, .data = data });
}

int rig_open(const char *host, uint16_t port)
{
	struct relay_msg m = { .type = RELAY_OPEN, .open.port = port };

	memcpy(m.open.host, host, strlen(host) + 1);
	return put(rig_stream(), &m);
}

int rig_look_up(const char *name, uint16_t type)
{
	struct relay_msg m = { .type = RELAY_LOOK_UP, .look_up.record_type = type };

	memcpy(m.look_up.name, name, strlen(name) + 1);
	return put(rig_stream(), &m);
}

int rig_connect(const char *host, uint16_t port, int listener, int *server)
{
	int guest = rig_open(host, port);

	if (rig_hear(guest) != RELAY_CONNECTED)
		fail_msg("connect to %s: %s", host, rig.heard.why);
	*server = rig_accept(listener);
	return guest;
}

int rig_read(int fd, void *data, size_t len)
{
	size_t at = 0;

	for (ssize_t n = 1; at < len && n > 0; at += n) {
		rig_until((n = recv(fd, (char *)data + at, len - at, MSG_DONTWAIT)) >= 0 ||
			  errno != EAGAIN);
		if (n < 0)
			return -errno;
	}
	return (int)at;
}

int rig_hear(int guest)
{
	uint32_t len;

	if (rig_read(guest, rig.frame, sizeof(len)) <= 0)
		return -1;
	memcpy(&len, rig.frame, sizeof(len));
	assert_true(len <= sizeof(rig.frame) - sizeof(len));
	assert_int_equal(rig_read(guest, rig.frame + sizeof(len), len), len);
	assert_true(relay_take(span_of(rig.frame, sizeof(len) + len), &rig.heard) > 0);
	return (int)rig.heard.type;
}

void rig_expect_open(int guest, int server)
{
	char got[2];

	rig_say(guest, RELAY_DATA, span_text("\1\2"));
	assert_int_equal(rig_read(server, got, 2), 2);
	assert_memory_equal(got, "\1\2", 2);
	rig_write(server, "\3", 1);
	rig_expect(guest, RELAY_DATA);
	assert_true(span_equal(rig.heard.data, span_text("\3")));
}
