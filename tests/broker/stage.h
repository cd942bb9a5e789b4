/*
 * The broker between a scripted core and gateway, with clocks that the tests move. It is a header so
 * that only the programs that include it lose the real clocks.
 */
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <time.h>

#include "lib/linux/sealed.h"
#include "lib/msg/depot_msg.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/broker.h"
#include "supervisor/broker/storage/depot_link.h"
#include "tests/broker/logbook.h"

#define broker_test(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define TIMEOUT_MS 10000
#define EXPIRY_S 1000
#define SERIALS 16

enum {
	BASE,
	TINY
};

static struct broker broker;
static struct broker_msg answer;
static struct channel_fds granted;
static int gateway, depot_end, fds_before;
static uint64_t now_ms;
static uint64_t wall_ahead_ms; /* of the monotonic clock */
static struct peer caller;
static bool broker_may_break;

static struct {
	int fd;
	struct node_status node;
	struct channel_fds slots[SERIALS];   /* by serial: the far ends of what was offered */
	struct channel_fds records[SERIALS]; /* of those that are kept */
	struct channel_fds doors[SERIALS];   /* core's own copies */
	struct channel_fds wishes[SERIALS];
	struct channel_fds standings[SERIALS];
	/* What the broker has said. */
	struct core_msg queue;
	uint64_t taken, ended, token;
	int questions;
	struct revival revivals[SERIALS]; /* that wait, oldest first */
	size_t revival_count;
	struct core_msg admin;
	struct channel_fds stream;
	struct enlistment
		enlisted[SERIALS]; /* from TEMPLATES_MAX on; without tokens once dismissed */
	uint8_t setup[SETUP_MAX];  /* the last one's, which its span borrows */
	int enlistments, trims;
	struct drain_progress drain;
	struct channel_fds build; /* the last CORE_BUILD's */
} core;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	uint64_t ms = now_ms + (clock_id == CLOCK_REALTIME ? wall_ahead_ms : 0);

	*tp = (struct timespec){ (time_t)(ms / 1000), (long)(ms % 1000 * 1000000) };
	return 0;
}

static inline void forget_revival(uint64_t token)
{
	size_t kept = 0;

	for (size_t i = 0; i < core.revival_count; i++)
		if (core.revivals[i].token != token)
			core.revivals[kept++] = core.revivals[i];
	core.revival_count = kept;
}

static inline void note_enlistment(struct enlistment *order)
{
	if (order->spec.setup.len > 0)
		memcpy(core.setup, order->spec.setup.data, order->spec.setup.len);
	order->spec.setup.data = core.setup;
	core.enlisted[(order->index - TEMPLATES_MAX) % SERIALS] = *order;
	core.enlistments++;
}

/* Ends the broker's turn, and has core read. Returns how long the broker would sleep. */
static inline int tend(void)
{
	static struct core_msg m;
	int wait_ms = broker_tend(&broker);
	struct channel_fds fds;

	while (channel_receive(core.fd, core_msg_fields, &m, &fds) == 0) {
		if (m.type == CORE_KEEP) {
			struct channel_fds *record = &core.records[m.slot.serial];

			/* Only the first brings the lease. */
			assert_int_equal(fds.count, 2 - record->count);
			channel_fds_done(record);
			*record = (struct channel_fds){ { take_fd(&fds.fd[0]) }, 1 };
			channel_fds_done(&fds);
			continue;
		}
		if (m.type == CORE_WISH) {
			channel_fds_done(&core.wishes[m.slot.serial]);
			core.wishes[m.slot.serial] = fds;
			continue;
		}
		if (m.type == CORE_STANDING) {
			channel_fds_done(&core.standings[m.slot.serial]);
			core.standings[m.slot.serial] = fds;
			continue;
		}
		if (m.type == CORE_BUILD) {
			channel_fds_done(&core.build);
			core.build = fds;
			continue;
		}
		assert_int_equal(fds.count, m.type == CORE_ADMIN);
		if (m.type == CORE_ADMIN) {
			channel_fds_done(&core.stream);
			core.admin = m;
			core.stream = fds;
		} else if (m.type == CORE_QUEUE) {
			core.queue = m;
		} else if (m.type == CORE_REVIVE) {
			assert_true(core.revival_count < SERIALS);
			core.revivals[core.revival_count++] = m.revival;
		} else if (m.type == CORE_ENLIST) {
			note_enlistment(&m.enlistment);
		} else if (m.type == CORE_DISMISS) {
			core.enlisted[(m.slot.template - TEMPLATES_MAX) % SERIALS].token = 0;
		} else if (m.type == CORE_DRAINED) {
			core.drain = m.drain;
		} else if (m.type == CORE_TRIM) {
			core.trims++;
		} else if (m.type == CORE_GIVE_UP) {
			forget_revival(m.slot.token);
		} else if (m.type == CORE_TAKEN) {
			core.taken = m.slot.serial;
		} else if (m.type == CORE_END) {
			core.ended = m.slot.serial;
			channel_fds_done(&core.records[core.ended]);
			channel_fds_done(&core.standings[core.ended]);
		} else {
			assert_int_equal(m.type, CORE_ASK_STATUS);
			core.token = m.status.token;
			core.questions++;
		}
	}
	assert_true(!broker.broken || broker_may_break);
	return wait_ms;
}

static inline void core_says(const struct core_msg *m, const struct channel_fds *fds)
{
	assert_int_equal(channel_send(core.fd, core_msg_fields, m, fds), 0);
	broker_hear_core(&broker);
	tend();
}

static inline void send_status(uint64_t token)
{
	core_says(&(struct core_msg){ CORE_STATUS, .status = { token, core.node } }, NULL);
}

static inline void send_trust_bytes(struct span bytes)
{
	cleanup_fds struct channel_fds fds = { { sealed_new(bytes) }, 1 };

	core_says(&(struct core_msg){ .type = CORE_TRUST }, &fds);
}

static inline void send_trust(const char *revoked_serial)
{
	cleanup_buf struct buf bytes = BUF_INIT(TRUST_ENCODED_MAX);
	static struct trust trust;

	trust.revoked_count = revoked_serial != NULL;
	strcpy(trust.revoked[0].serial, revoked_serial ?: "");
	assert_int_equal(wire_encode(trust_fields, &trust, &bytes), 0);
	send_trust_bytes(buf_span(&bytes));
}

static inline void pass_time(uint64_t ms)
{
	int before = core.questions;

	now_ms += ms;
	tend();
	if (core.questions > before)
		send_status(core.token);
}

static inline void link_gateway(void)
{
	cleanup_fds struct channel_fds ends = { .count = 1 };

	assert_int_equal(channel_pair(ends.fd), 0);
	core_says(&(struct core_msg){ .type = CORE_LINK }, &ends);
	close_fd(&gateway);
	gateway = ends.fd[1];
}

/* It has yet to list anything. */
static inline void link_depot(void)
{
	cleanup_fds struct channel_fds ends = { .count = 1 };

	assert_int_equal(channel_pair(ends.fd), 0);
	core_says(&(struct core_msg){ .type = CORE_DEPOT }, &ends);
	close_fd(&depot_end);
	depot_end = ends.fd[1];
}

static inline void link_empty_depot(void)
{
	static const struct depot_msg listed = { .type = DEPOT_LISTED };

	link_depot();
	assert_int_equal(channel_send(depot_end, depot_msg_fields, &listed, NULL), 0);
	depot_link_hear(&broker);
	tend();
}

/* Returns the broker's ends of a new slot. */
static inline struct channel_fds make_slot(uint64_t serial)
{
	int stream[2], lease[2], door[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
	assert_int_equal(pipe(lease), 0);
	assert_int_equal(channel_pair(door), 0);
	core.slots[serial] = (struct channel_fds){ { stream[1], lease[0], door[1] }, OFFER_FDS };
	core.doors[serial] = (struct channel_fds){ { dup(door[0]) }, 1 };
	return (struct channel_fds){ { stream[0], lease[1], door[0] }, OFFER_FDS };
}

static inline void offer(uint64_t serial, uint32_t template, bool booted)
{
	struct core_msg m = {
		CORE_OFFER, .slot = { .serial = serial, .template = template, .booted = booted }
	};
	cleanup_fds struct channel_fds lent = make_slot(serial);

	if (template >= TEMPLATES_MAX)
		m.slot.token = core.enlisted[template - TEMPLATES_MAX].token;
	sprintf(m.slot.sandbox, "slot%d", (int)serial);
	core_says(&m, &lent);
}

/* The enlisted template at that index is ready, or has a problem. */
static inline void conclude(uint32_t template, const char *problem)
{
	struct core_msg m = { CORE_ENLISTED, .slot.template = template };

	m.slot.token = core.enlisted[template - TEMPLATES_MAX].token;
	strcpy(m.slot.why, problem);
	core_says(&m, NULL);
}

/* Unless NULL, it does for the next broker what main() does before core is heard. */
static void (*on_new_broker)(void);

/* The next has yet to be linked to a depot and a gateway. */
static inline void replace_broker(void)
{
	int core_fd = broker.core_fd, state_dir = broker.state_dir;

	broker_done(&broker);
	broker_init(&broker, core_fd, &logbook);
	broker.state_dir = state_dir;
	keys_load(&broker);
	if (on_new_broker)
		on_new_broker();
	send_status(0);
	send_trust(NULL);
	core.revival_count = 0;
	memset(core.enlisted, 0, sizeof(core.enlisted));
	for (uint64_t serial = 0; serial < SERIALS; serial++)
		if (core.standings[serial].count > 0)
			core_says(&(struct core_msg){ CORE_STANDING, .slot.serial = serial },
				  &(struct channel_fds){ { core.standings[serial].fd[0],
							   core.wishes[serial].fd[0] },
							 1 + core.wishes[serial].count });
	for (uint64_t serial = 0; serial < SERIALS; serial++)
		if (core.records[serial].count > 0)
			core_says(&(struct core_msg){ CORE_KEPT, .slot.serial = serial },
				  &(struct channel_fds){ { core.records[serial].fd[0],
							   core.doors[serial].fd[0],
							   core.wishes[serial].fd[0] },
							 2 + core.wishes[serial].count });
}

/* The slot of a run has ended. */
static inline void end_run(uint64_t serial)
{
	channel_fds_done(&core.standings[serial]);
	core_says(&(struct core_msg){ CORE_ENDED, .slot.serial = serial }, NULL);
}

static inline bool lease_is_closed(uint64_t serial)
{
	return poll(&(struct pollfd){ .fd = core.slots[serial].fd[GRANT_FD_LEASE] }, 1, 0) == 1;
}

static inline void gateway_says(const struct broker_msg *m)
{
	assert_int_equal(channel_send(gateway, broker_msg_fields, m, NULL), 0);
	broker_hear_gateway(&broker, broker.gateways.at);
	tend();
}

static inline void ask(enum broker_msg_type type, uint64_t id, const char *template)
{
	struct broker_msg m = { type, id, caller, .run.command = "true" };

	strcpy(m.run.template, template);
	if (type == BROKER_ASK_ADMIN)
		m.admin = (typeof(m.admin)){ ADMIN_REVOKE, "what" };
	gateway_says(&m);
}

static bool hears_only_answers, hears_endings;

static inline int hear(void)
{
	int r;

	do {
		channel_fds_done(&granted);
		r = channel_receive(gateway, broker_msg_fields, &answer, &granted);
	} while (r == 0 && ((hears_only_answers && answer.type == BROKER_REVIEW) ||
			    (!hears_endings && answer.type == BROKER_ENDED)));
	return r;
}

static inline void expect(enum broker_msg_type type, uint64_t id)
{
	assert_int_equal(hear(), 0);
	assert_int_equal(answer.type, type);
	assert_int_equal(answer.id, id);
	assert_int_equal(granted.count, type == BROKER_GRANT ? GRANT_FDS :
					type == BROKER_ADMIN ? ADMIN_FDS :
							       0);
}

static inline void expect_grant(uint64_t id, uint64_t serial, enum sandbox_start start)
{
	char byte;

	expect(BROKER_GRANT, id);
	assert_int_equal(answer.grant.start, start);
	assert_int_equal(core.taken, serial);
	assert_string_equal(logbook_last("sandbox"), answer.grant.sandbox);
	assert_int_equal(write(granted.fd[GRANT_FD_AGENT], "x", 1), 1);
	assert_int_equal(recv(core.slots[serial].fd[GRANT_FD_AGENT], &byte, 1, MSG_DONTWAIT), 1);
}

static inline void expect_refusal(uint64_t id, enum refusal_reason reason, bool retry,
				  const char *cause)
{
	expect(BROKER_REFUSAL, id);
	assert_int_equal(answer.refusal.reason, reason);
	assert_int_equal(answer.refusal.retry_after_s > 0, retry);
	assert_contains(answer.refusal.message, cause);
	if (reason != REFUSED_UNRECORDED)
		assert_string_equal(logbook_last("reason"), answer.refusal.message);
}

/* The pool has room for one slot. */
static inline int start(void **state)
{
	int ends[2];

	fds_before = count_open_fds();
	if (logbook_open(state) < 0 || channel_pair(ends) < 0)
		return -1;
	now_ms = 1;
	wall_ahead_ms = 0;
	gateway = depot_end = -1;
	caller = (struct peer){ "app", "acme", "client", "0a", EXPIRY_S, .issuer = "c1" };
	core = (typeof(core)){ .fd = ends[0] };
	core.node = (struct node_status){
		.pool_bytes = 100 * MIB,
		.queue_timeout_ms = TIMEOUT_MS,
		.default_template = "base",
		.template_count = 2,
		.templates = { { "base", TEMPLATE_READY, .memory_bytes = 64 * MIB },
			       { "tiny", TEMPLATE_READY, .memory_bytes = 64 * MIB } },
	};
	broker_init(&broker, ends[1], &logbook);
	send_status(0);
	send_trust(NULL);
	link_empty_depot();
	link_gateway();
	return 0;
}

static inline int stop(void **state)
{
	broker_done(&broker);
	close_fd(&broker.core_fd);
	close_fd(&core.fd);
	close_fd(&gateway);
	close_fd(&depot_end);
	channel_fds_done(&granted);
	channel_fds_done(&core.stream);
	channel_fds_done(&core.build);
	for (size_t i = 0; i < SERIALS; i++) {
		channel_fds_done(&core.slots[i]);
		channel_fds_done(&core.records[i]);
		channel_fds_done(&core.doors[i]);
		channel_fds_done(&core.wishes[i]);
		channel_fds_done(&core.standings[i]);
	}
	return logbook_close(state) ?: count_open_fds() - fds_before;
}
