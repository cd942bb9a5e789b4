/* Hears core, the broker and the hatch. It trusts the first two, and nothing that the vmm sends. */
#include "supervisor/egress/egress.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/vmm_msg.h"
#include "lib/secret.h"
#include "supervisor/egress/consent.h"
#include "supervisor/egress/inward.h"
#include "supervisor/egress/lookup.h"
#include "supervisor/egress/relay.h"
#include "supervisor/egress/roles.h"

#define STREAMS_PER_TURN 16

struct egress egress;

static void drop_order(void)
{
	buf_wipe(&egress.order_bytes);
	free(egress.order);
	egress.order = NULL;
}

static bool same_proxy(const struct egress_proxy *a, const struct egress_proxy *b)
{
	return strcmp(a->host, b->host) == 0 && a->port == b->port &&
	       strcmp(a->user, b->user) == 0 && strcmp(a->password, b->password) == 0 &&
	       a->tls == b->tls && strcmp(a->server_name, b->server_name) == 0 &&
	       span_equal(a->ca, b->ca);
}

static void note_changes(const struct egress_order *old, const struct egress_order *new)
{
	egress.proxy_serial += !same_proxy(&old->proxy, &new->proxy);
	if (memcmp(old->resolvers, new->resolvers, sizeof(new->resolvers)) != 0)
		lookups_forget();
	if (old->limits.opens_per_s != new->limits.opens_per_s)
		egress.opens = (struct pace){ 0 };
	if (old->limits.bytes_per_s != new->limits.bytes_per_s)
		egress.bytes_up = egress.bytes_down = (struct pace){ 0 };
}

static int take_order(int fd)
{
	cleanup_wipe struct buf bytes = BUF_INIT(ORDER_BYTES_MAX);
	struct egress_order *order = calloc(1, sizeof(*order));
	int r = order ? sealed_read(fd, &bytes) : -ENOMEM;

	if (r == 0)
		r = wire_decode(egress_order_fields, order, buf_span(&bytes));
	if (r == 0 && (!order->limits.connections || !order->limits.opens_per_s))
		r = -EBADMSG;
	if (r < 0) {
		free(order);
		return r;
	}
	if (egress.order)
		note_changes(egress.order, order);
	drop_order();
	egress.order = order;
	egress.order_bytes = bytes;
	bytes = BUF_INIT(0);
	egress.order_serial++;
	roles_review(order);
	relays_wake();
	return 0;
}

static int hear_link_once(void)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct link_msg m;
	int r = channel_receive(egress.link.fd, link_msg_fields, &m, &fds);

	if (r < 0)
		return r;
	switch (m.type) {
	case LINK_ORDER:
		return fds.count == 1 ? take_order(fds.fd[0]) : -EBADMSG;
	case LINK_KEYS:
		if (fds.count != 1)
			return -EBADMSG;
		roles_expect(m.placeholder, take_fd(&fds.fd[0]));
		return 0;
	case LINK_CALLED:
		inward_answered(&m, fds.count == 1 ? take_fd(&fds.fd[0]) : -1);
		return 0;
	case LINK_ANSWER:
		consents_hear(m.id, &m.answer);
		return 0;
	default:
		return -EBADMSG;
	}
}

static void hear_link(void)
{
	int r = egress.link.fd < 0 ? -EAGAIN : 0;

	while (r == 0)
		r = hear_link_once();
	if (r == -EPIPE) {
		watch_stop(&egress.link);
	} else if (r != -EAGAIN) {
		/* It may have taken something away, so the last order cannot stand. */
		log_line("take in the broker's message: %s", strerror(-r));
		egress.ended = true;
	}
}

static int hear_core_once(void)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	static struct core_msg m;
	int r = channel_receive(egress.core.fd, core_msg_fields, &m, &fds);

	if (r < 0 || m.type == CORE_PING)
		return r;
	if (m.type != CORE_LINK || fds.count != 1)
		return -EBADMSG;
	hear_link();
	watch_stop(&egress.link);
	r = watch_start(&egress.link, take_fd(&fds.fd[0]), &egress.listener);
	roles_relink();
	consents_relink();
	return r;
}

void egress_hear(void)
{
	struct pollfd polls[] = {
		{ .fd = egress.core.fd, .events = POLLIN },
		{ .fd = egress.link.fd, .events = POLLIN },
	};
	int r;

	if (poll(polls, ARRAY_LEN(polls), 0) == 0)
		return;
	while ((r = hear_core_once()) == 0)
		continue;
	egress.ended |= r != -EAGAIN;
	hear_link();
}

static void listen_up(struct task *task)
{
	(void)task;
	egress_hear();
	consents_resend();
}

static void take_stream(void)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;
	int r = channel_receive(egress.hatch.fd, vmm_msg_fields, &m, &fds);

	if (r == -EPIPE && egress.hatch.hung_up)
		egress.ended = true;
	else if (r == -EAGAIN)
		egress.hatch.readable = false;
	else if (r < 0 || m.type != VMM_CONNECTION || fds.count != 1 ||
		 !fd_is_unix_stream(fds.fd[0]) || relay_start(take_fd(&fds.fd[0])) < 0)
		egress_count_waste();
}

static void take_streams(struct task *task)
{
	for (int i = 0; i < STREAMS_PER_TURN && egress.hatch.readable; i++) {
		if (!task_reached(task, pace_when(&egress.wasted, 1, WASTED_PER_S, loop_now_ms())))
			return;
		take_stream();
	}
	if (egress.hatch.readable)
		task_wake(task);
}

int egress_tell(const struct link_msg *m)
{
	return egress.link.fd < 0 ? -EPIPE : channel_send(egress.link.fd, link_msg_fields, m, NULL);
}

static int ask_for_keys(const char *placeholder)
{
	struct link_msg m = { .type = LINK_ASSUME };

	snprintf(m.placeholder, sizeof(m.placeholder), "%s", placeholder);
	task_wake(&egress.key_tender);
	return egress_tell(&m);
}

static int watch_for_keys(int fd)
{
	return watch_also(&egress.keys, fd);
}

static void tend_keys(struct task *task)
{
	if (roles_tend())
		relays_wake();
	task_wake_at(task, roles_due_ms());
}

int egress_init(const struct egress_setup *setup, struct error *err)
{
	static const struct roles_owner owner = { ask_for_keys, watch_for_keys };

	egress = (struct egress){
		.setup = *setup,
		.link = WATCH_INIT,
		.keys = { .fd = -1, .task = &egress.key_tender },
	};
	roles_init(&owner);
	task_init(&egress.key_tender, tend_keys);
	task_init(&egress.listener, listen_up);
	task_init(&egress.porter, take_streams);

	int core = watch_start(&egress.core, setup->core_fd, &egress.listener);
	int hatch = watch_start(&egress.hatch, setup->hatch_fd, &egress.porter);
	int r = MIN(core, hatch);

	return r < 0 ? fail(err, r, "watch core and the hatch: %s", strerror(-r)) : 0;
}

void egress_done(void)
{
	relays_end();
	inwards_end();
	lookups_forget();
	drop_order();
	watch_stop(&egress.core);
	watch_stop(&egress.link);
	watch_stop(&egress.hatch);
	task_done(&egress.listener);
	task_done(&egress.porter);
	task_done(&egress.key_tender);
}

void egress_report(const char *host, uint16_t port, const char *why)
{
	struct link_msg m = { .type = LINK_REFUSED, .refused.port = port };
	uint64_t now_ms = loop_now_ms();

	if (pace_when(&egress.reports, 1, REPORTS_PER_S, now_ms) > now_ms)
		return;
	pace_take(&egress.reports, 1, REPORTS_PER_S, now_ms);
	snprintf(m.refused.host, sizeof(m.refused.host), "%s", host);
	snprintf(m.refused.why, sizeof(m.refused.why), "%s", why);
	egress_tell(&m);
}

void egress_count_waste(void)
{
	uint64_t now_ms = loop_now_ms();

	/* The debt is bounded, so that a flood's end is soon forgotten. */
	if (pace_when(&egress.wasted, 1, WASTED_PER_S, now_ms) < now_ms + 1000)
		pace_take(&egress.wasted, 1, WASTED_PER_S, now_ms);
}

uint64_t egress_bytes_left(void)
{
	uint64_t limit = egress.order->limits.bytes_out;

	return limit ? limit - MIN(limit, egress.setup.ledger->bytes_out) : UINT64_MAX;
}

int egress_spent(struct error *why)
{
	return fail(why, -EACCES, "the sandbox may send %" PRIu64 " bytes in its life, and has %s",
		    egress.order->limits.bytes_out, "used them up " LIMIT_SETTING("bytes_out"));
}
