/*
 * All of egress but its main(), on one thread with the test, which plays core, the broker, the vmm,
 * the guest, and servers and resolvers on loopback. Whatever waits here turns egress's loop.
 */
#pragma once

#include "lib/egress/relay_msg.h"
#include "supervisor/egress/dns.h"
#include "supervisor/egress/egress.h"
#include "tests/support/test.h"

#define RIG_FDS_MAX 4096
#define RIG_WAIT_MS 30000
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

#define rig_real_ms() (clock_ns(CLOCK_BOOTTIME) / NS_PER_MS)
#define rig_until(condition)                                                            \
	for (uint64_t until_ms = rig_real_ms() + RIG_WAIT_MS; !(condition); rig_turn()) \
		if (rig_real_ms() > until_ms)                                           \
	fail_msg("it never came about that %s", #condition)

struct rig_record {
	const char *name;
	uint16_t type;
	struct span data;
	struct ip address; /* in place of data */
};

struct rig {
	int core, link, hatch;
	struct ledger ledger;
	struct egress_order order; /* the next to be sent */
	struct ip own;
	bool is_ours[RIG_FDS_MAX];

	/* The resolver at 127.0.0.1. The one at 127.0.0.2 never answers. */
	int udp, tcp, tcp_peer, silent;
	uint16_t dns_port;
	struct rig_record records[256];
	size_t record_count;
	uint32_t ttl_s;
	uint16_t ignored_type;
	bool forges, fails; /* a reply with another id goes first; all are SERVFAIL */
	size_t queries, tcp_queries;

	struct relay_msg heard;
	uint8_t frame[RELAY_FRAME_MAX];
};

extern struct rig rig;

int rig_setup(void **state);
int rig_teardown(void **state);
void rig_turn(void);
/* Turns until nothing has happened for a few turns. */
void rig_settle(void);
/* Moves egress's clock on. */
void rig_skip(uint64_t ms);
/* From now until the test ends or lets it run, nothing else moves that clock. */
void rig_stop_clock(void);
void rig_run_clock(void);
/* With it stopped: skips ms, and fails if fd is readable a millisecond sooner. */
void rig_expect_wait(int fd, uint64_t ms);

/* Descriptors that the test holds; they are closed when it ends. */
int rig_keep(int fd);
void rig_close(int fd);
void rig_reset(int fd);
/* What the kernel holds for the sockets of egress itself. */
size_t rig_socket_bytes(void);

struct ip rig_ip(const char *text);
/* Sends rig.order with these rules, each list separated by spaces. */
void rig_order(const char *ceiling, const char *allow);
void rig_relink(void);
void rig_restart(void);

void rig_dns_start(void);
void rig_dns_serve(void);
void rig_address(const char *name, const char *address);

/* A socket bound on loopback. A *port of 0 is filled in. */
int rig_bind(const char *address, int type, uint16_t *port);
int rig_listen(const char *address, uint16_t *port);
int rig_accept(int listener);
bool rig_is_readable(int fd);

/* Each returns the guest's end of a new stream. */
int rig_stream(void);
int rig_open(const char *host, uint16_t port);
int rig_look_up(const char *name, uint16_t type);
/* Opens, and expects CONNECTED. */
int rig_connect(const char *host, uint16_t port, int listener, int *server);

void rig_write(int fd, const void *data, size_t len);
void rig_say(int guest, enum relay_msg_type type, struct span data);
/* Reads len bytes, fewer at an end. Returns the count, or a negative errno. */
int rig_read(int fd, void *data, size_t len);
/* Returns the next frame's type, with the frame in rig.heard; or -1 once the stream has closed. */
int rig_hear(int guest);

#define rig_expect(guest, wanted) assert_int_equal(rig_hear(guest), wanted)
#define rig_expect_why(guest, wanted, part)           \
	do {                                          \
		rig_expect(guest, wanted);            \
		assert_contains(rig.heard.why, part); \
	} while (0)
/* Some bytes go each way. */
void rig_expect_open(int guest, int server);
