/*
 * The rules in this machine's own kernel, between network namespaces: a guest's, whose bridge has two
 * containers. Few kernels have the queue, so that rule is left out, and SYNs pass unasked.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "guest/agent/listeners.h"
#include "guest/agent/net/interface.h"
#include "guest/agent/net/nftables.h"
#include "lib/file.h"
#include "lib/linux/netlink.h"
#include "lib/util.h"
#include "tests/support/test.h"

#define WAIT_MS 20000
#define PORT 80
#define SO_ORIGINAL_DST 80

static const struct family {
	const char *far, *loopback, *eth0, *bridge, *neighbour, *unrouted;
} families[] = {
	{ "198.18.0.1", "127.0.0.1", INTERFACE_ADDRESS4, "172.17.0.1", "172.17.0.3", "10.9.0.3" },
	{ "2001:db8::1", "::1", INTERFACE_ADDRESS6, "fd17::1", "fd17::3", "fd09::3" },
};

static int guest, container, neighbour;
static struct error lack;

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	cleanup_buf struct buf kept = BUF_INIT(n);
	struct cursor c = cursor_of(span_of(buf, n));
	struct nlmsghdr header;
	struct span body;

	for (const uint8_t *at = c.at; netlink_next(&c, &header, &body) == 0; at = c.at)
		if (!memmem(body.data, body.len, "queue", sizeof("queue")))
			assert_int_equal(buf_put(&kept, at, c.at - at), 0);
	return syscall(SYS_sendto, fd, kept.data, kept.len, flags, NULL, 0);
}

static union socket_address address_of(const char *text, uint16_t port)
{
	union socket_address a = { .v6 = { AF_INET6, .sin6_port = htons(port) } };

	if (inet_pton(AF_INET, text, &a.v4.sin_addr) == 1)
		a.v4.sin_family = AF_INET;
	else
		assert_int_equal(inet_pton(AF_INET6, text, &a.v6.sin6_addr), 1);
	return a;
}

static int socket_in(int place, const union socket_address *a, int type)
{
	if (lack.text[0]) {
		print_message("this machine's kernel cannot %s\n", lack.text);
		skip();
	}
	assert_int_equal(setns(place, CLONE_NEWNET), 0);
	return socket(a->any.sa_family, type | SOCK_NONBLOCK, 0);
}

static void enable(int fd, int option)
{
	assert_int_equal(setsockopt(fd, SOL_SOCKET, option, &(int){ 1 }, sizeof(int)), 0);
}

static int server(int place, const char *host, uint16_t port, int type)
{
	union socket_address a = address_of(host, port);
	int fd = socket_in(place, &a, type);

	enable(fd, SO_REUSEADDR);
	assert_int_equal(bind(fd, &a.any, sizeof(a)), 0);
	assert_true(type == SOCK_DGRAM || listen(fd, 1) == 0);
	return fd;
}

static int client(int place, const char *host, uint16_t port, int type)
{
	union socket_address a = address_of(host, port);
	int fd = socket_in(place, &a, type);

	enable(fd, SO_BROADCAST);
	assert_true(connect(fd, &a.any, sizeof(a)) == 0 || errno == EINPROGRESS);
	assert_true(type == SOCK_STREAM || write(fd, "?", 1) == 1);
	return fd;
}

static int readable(int fd)
{
	assert_int_equal(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, WAIT_MS), 1);
	return fd;
}

/* Returns the error that the client reads, or 0 for a byte. */
static int outcome(int fd)
{
	return read(readable(fd), &(char){ 0 }, 1) == 1 ? 0 : errno;
}

static void tcp_and_dns_for_the_outside_reach_the_agent(void **state)
{
	(void)state;
	for (const struct family *f = families; f < families + ARRAY_LEN(families); f++) {
		for (int own = 0; own < 2; own++) {
			const char *ours = own ? f->loopback : f->eth0;
			int from = own ? guest : container;
			cleanup_close int tcp = server(guest, ours, REDIRECT_PORT, SOCK_STREAM);
			cleanup_close int udp = server(guest, ours, REDIRECT_PORT, SOCK_DGRAM);
			cleanup_close int caller = client(from, f->far, PORT, SOCK_STREAM);
			cleanup_close int asker = client(from, f->far, DNS_PORT, SOCK_DGRAM);
			cleanup_close int taken = accept(readable(tcp), NULL, NULL);
			union socket_address wanted = address_of(f->far, PORT), got;
			socklen_t len = sizeof(got);

			assert_int_equal(getsockopt(taken, f == families ? SOL_IP : SOL_IPV6,
						    SO_ORIGINAL_DST, &got, &len),
					 0);
			assert_memory_equal(&got, &wanted, f == families ? sizeof(got.v4) : len);
			assert_int_equal(write(taken, "!", 1), 1);
			assert_int_equal(outcome(caller), 0);

			assert_int_equal(
				recvfrom(readable(udp), &(char){ 0 }, 1, 0, &got.any, &len), 1);
			assert_int_equal(sendto(udp, "!", 1, 0, &got.any, len), 1);
			assert_int_equal(outcome(asker), 0);
		}
	}
}

static void other_udp_for_the_outside_is_refused(void **state)
{
	(void)state;
	for (const struct family *f = families; f < families + ARRAY_LEN(families); f++) {
		cleanup_close int fd = client(container, f->far, PORT, SOCK_DGRAM);

		assert_int_equal(outcome(fd), f == families ? EHOSTUNREACH : EACCES);
	}
}

static void assert_arrives(int from, int to, const char *host, const char *bound)
{
	cleanup_close int listener = server(to, bound, PORT, SOCK_DGRAM);
	cleanup_close int sender = client(from, host, PORT, SOCK_DGRAM);

	assert_int_equal(outcome(listener), 0);
}

static void traffic_within_the_guest_is_left_alone(void **state)
{
	(void)state;
	for (const struct family *f = families; f < families + ARRAY_LEN(families); f++) {
		assert_arrives(container, neighbour, f->neighbour, f->neighbour);
		assert_arrives(container, neighbour, f->unrouted, f->unrouted);
		assert_arrives(guest, neighbour, f->neighbour, f->neighbour);
		assert_arrives(container, guest, f->bridge, f->bridge);
		assert_arrives(container, guest, f->eth0, f->eth0);
	}
	assert_arrives(container, neighbour, "255.255.255.255", "0.0.0.0");
	assert_arrives(container, neighbour, "224.0.0.1", "0.0.0.0");
}

/* Makes a network namespace, stays in it, and gives the script there the guest's as $guest. */
static int make_place(const char *script, int number)
{
	char text[2 * KIB];

	assert_int_equal(unshare(CLONE_NEWNET), 0);
	snprintf(text, sizeof(text),
		 "set -e; PATH=$PATH:/usr/sbin:/sbin guest=/proc/self/fd/%d n=%d\n"
		 "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; ip link set lo up\n%s",
		 guest, number, script);
	if (system(text) != 0) /* NOLINT(cert-env33-c) */
		fail(&lack, 0, "make bridges and veths");
	return open("/proc/self/ns/net", O_RDONLY);
}

static int set_up(void **state)
{
	static const char of_guest[] =
		"ip link add eth0 up arp off type veth peer name void; ip link set void up\n"
		"ip address add " INTERFACE_ADDRESS4 "/30 dev eth0\n"
		"ip address add " INTERFACE_ADDRESS6 "/126 dev eth0\n"
		"ip route add default dev eth0; ip -6 route add default dev eth0\n"
		"ip link add name hub up type bridge mcast_snooping 0\n"
		"ip address add 172.17.0.1/16 dev hub; ip address add fd17::1/64 dev hub\n";
	static const char of_container[] =
		"ip link add eth0 up type veth peer name port$n netns $guest\n"
		"nsenter --net=$guest ip link set port$n up master hub\n"
		"for a in 172.17.0.$n/16 fd17::$n/64 10.9.0.$n/24 fd09::$n/64; do\n"
		"  ip address add $a dev eth0; done\n"
		"ip route add default via 172.17.0.1; ip route add default via fd17::1 src fd17::$n\n";
	uid_t uid = getuid();
	struct error err;

	(void)state;
	if (unshare(CLONE_NEWUSER) < 0)
		fail_msg("make a user namespace: %s", strerror(errno));
	assert_int_equal(file_set(AT_FDCWD, "/proc/self/uid_map", "0 %u 1", uid), 0);
	guest = make_place(of_guest, 1);

	int r = lack.text[0] ? 0 : nftables_install((int)if_nametoindex("eth0"), &err);

	if (r == -ENOENT || r == -EOPNOTSUPP || r == -EPROTONOSUPPORT)
		lack = err;
	else if (r < 0)
		fail_msg("%s", err.text);
	container = make_place(of_container, 2);
	neighbour = make_place(of_container, 3);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tcp_and_dns_for_the_outside_reach_the_agent),
		cmocka_unit_test(other_udp_for_the_outside_is_refused),
		cmocka_unit_test(traffic_within_the_guest_is_left_alone),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
