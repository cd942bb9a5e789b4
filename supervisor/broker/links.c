#include "supervisor/broker/links.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/egress/link_msg.h"
#include "lib/log.h"
#include "lib/plain_text.h"
#include "supervisor/broker/guests.h"
#include "supervisor/broker/order.h"
#include "supervisor/broker/roles.h"

#define TURN_LINKS 16
/* Room for some twenty messages: an order that is never read holds on to its file. */
#define SEND_BUFFER_BYTES 8192

void links_init(struct broker *b)
{
	list_init(&b->links.list);
	b->links.due_ms = NEVER;
	b->links.epoll = epoll_create1(EPOLL_CLOEXEC);
	b->broken |= b->links.epoll < 0;
}

static void record_refusal(struct broker *b, struct link *link, const char *host, uint16_t port,
			   const char *why)
{
	struct peer owner = { .not_after_s = 0 };
	struct refusal reason = { .reason = REFUSED_FORBIDDEN }, same;
	char plain_host[HOST_NAME_SIZE];
	const struct operation op = { .kind = OPERATION_EGRESS,
				      .peer = &owner,
				      .sandbox = link->sandbox,
				      .host = host[0] ? plain_host : NULL,
				      .port = port,
				      .obstacle = &reason,
				      .ration = &link->refusals };

	memcpy(owner.tenant, link->tenant, sizeof(link->tenant));
	plain_text(plain_host, sizeof(plain_host), span_text(host));
	plain_text(reason.message, ERROR_SIZE, span_text(why));
	authorise(b->audit, b->trust, &op, &same);
}

static struct sandbox *find_in(struct list *sandboxes, uint64_t serial)
{
	list_for_each(struct sandbox, s, sandboxes)
		if (s->serial == serial)
			return s;
	return NULL;
}

static uint64_t sent_by(const struct link *link)
{
	struct ledger ledger;

	return pread(link->ledger, &ledger, sizeof(ledger), 0) == sizeof(ledger) ?
		       MIN(ledger.bytes_out, SENT_BYTES_MAX) :
		       0;
}

void links_count_sent(const struct broker *b, struct sandbox *s)
{
	list_for_each(struct link, link, &b->links.list)
		if (link->serial == s->serial)
			s->sent_bytes = MAX(s->sent_bytes, sent_by(link));
}

/* Whether the ledger has all that the sandbox sent from its earlier slots. */
static bool carry_over(const struct link *link, const struct sandbox *s)
{
	const struct ledger ledger = { s->sent_bytes };

	return sent_by(link) >= s->sent_bytes ||
	       pwrite(link->ledger, &ledger, sizeof(ledger), 0) == sizeof(ledger);
}

/* Others may hold the channel for a moment yet, so closing it would not end the watch. */
static void drop(struct broker *b, struct link *link)
{
	struct sandbox *s = link->ledger >= 0 ? find_in(&b->sandboxes, link->serial) : NULL;

	if (s)
		links_count_sent(b, s);
	if (link->refusals.omitted > 0) {
		link->refusals.until_ms = 0;
		record_refusal(b, link, "", 0, "the last refusals were only counted");
	}
	epoll_ctl(b->links.epoll, EPOLL_CTL_DEL, link->fd, NULL);
	list_remove(&link->node);
	close_fd(&link->fd);
	close_fd(&link->ledger);
	wish_drop(&link->wish);
	free(link);
}

void links_done(struct broker *b)
{
	list_for_each(struct link, link, &b->links.list)
		drop(b, link);
	close_fd(&b->links.epoll);
}

static void watch(struct broker *b, struct link *link, int change)
{
	struct epoll_event event = { EPOLLIN | (link->full ? EPOLLOUT : 0), { .ptr = link } };

	/* The next broker gets every link afresh. */
	if (epoll_ctl(b->links.epoll, change, link->fd, &event) < 0) {
		log_line("watch an egress: %m");
		b->broken = true;
	}
}

/* Returns whether the egress has its newest order, or has gone and needs none. */
static bool send_order(struct broker *b, struct link *link)
{
	static const struct link_msg m = { .type = LINK_ORDER };
	uint64_t lasts_ms;
	cleanup_close int sealed = order_seal(b, link->wish, standing_of_slot(b, link->serial), &lasts_ms);
	int r = sealed < 0 ? sealed :
			     channel_send(link->fd, link_msg_fields, &m,
					  &(struct channel_fds){ { sealed }, 1 });

	if (link->full != (r == -EAGAIN)) {
		link->full = r == -EAGAIN;
		watch(b, link, EPOLL_CTL_MOD);
	}
	if (r == -EAGAIN || r == -EPIPE) {
		lasts_ms = NEVER;
	} else if (r < 0) {
		log_line("give %s's egress its order: %s", link->sandbox, strerror(-r));
		lasts_ms = ORDER_RETRY_MS;
	}
	link->due_ms = lasts_ms == NEVER ? NEVER : monotonic_ms() + lasts_ms;
	b->links.due_ms = MIN(b->links.due_ms, link->due_ms);
	return r == 0 || r == -EPIPE;
}

void links_add(struct broker *b, const struct core_msg *m, struct channel_fds *fds)
{
	/* Its wish may have changed while the message was on its way. */
	const struct sandbox *s = find_in(&b->sandboxes, m->slot.serial) ?:
					  find_in(&b->starting, m->slot.serial);
	bool sealed = !s && fds->count > 2;
	cleanup_wish struct wish *wish = sealed ? wish_unseal(fds->fd[2]) :
						  wish_hold(s ? s->wish : NULL);
	struct link *link = sealed && !wish ? NULL : malloc(sizeof(*link));

	if (!link) {
		log_line("the egress of %s gets no order: its wish cannot be read or kept",
			 m->slot.sandbox);
		return;
	}
	*link = (struct link){ .fd = take_fd(&fds->fd[0]),
			       .ledger = s ? take_fd(&fds->fd[1]) : -1,
			       .serial = m->slot.serial,
			       .wish = wish_hold(wish) };
	memcpy(link->sandbox, m->slot.sandbox, sizeof(link->sandbox));
	if (s || wish)
		memcpy(link->tenant, s ? s->record.tenant : wish->tenant, sizeof(link->tenant));
	setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
	list_append(&b->links.list, &link->node);
	watch(b, link, EPOLL_CTL_ADD);
	if (s && !carry_over(link, s)) {
		log_line("the egress of %s gets no order: write its ledger: %m", link->sandbox);
		drop(b, link);
		return;
	}
	send_order(b, link);
}

static bool uses_secrets_of(const struct link *link, const char *tenant)
{
	return link->wish && link->wish->has_credentials && strcmp(link->tenant, tenant) == 0;
}

void links_refresh(struct broker *b, const char *tenant)
{
	list_for_each(struct link, link, &b->links.list)
		if (!tenant || uses_secrets_of(link, tenant))
			send_order(b, link);
}

bool links_rewish(struct broker *b, uint64_t serial, struct wish *wish)
{
	bool sent = true;

	list_for_each(struct link, link, &b->links.list) {
		if (link->serial != serial)
			continue;
		wish_drop(&link->wish);
		link->wish = wish_hold(wish);
		sent &= send_order(b, link);
	}
	return sent;
}

void links_answered(struct broker *b, const char *sandbox)
{
	list_for_each(struct link, link, &b->links.list)
		link->stirred |= strcmp(link->sandbox, sandbox) == 0;
	b->links.due_ms = 0;
}

/* Nonsense is passed over in silence, or it would be a way to fill the console. */
static void hear(struct broker *b, struct link *link)
{
	static struct link_msg m;
	int r = channel_receive(link->fd, link_msg_fields, &m, NULL);

	if (r == -EPIPE)
		drop(b, link);
	else if (r == 0 && m.type == LINK_REFUSED)
		record_refusal(b, link, m.refused.host, m.refused.port, m.refused.why);
	else if (r == 0 && m.type == LINK_ASSUME)
		roles_assume(b, link, m.placeholder);
	else if (r == 0 && m.type == LINK_CALL)
		guests_call(b, link);
}

void links_hear(struct broker *b)
{
	struct epoll_event events[TURN_LINKS];
	int count = epoll_wait(b->links.epoll, events, TURN_LINKS, 0);

	for (int i = 0; i < count; i++) {
		if (events[i].events & EPOLLOUT)
			send_order(b, events[i].data.ptr);
		if (events[i].events & ~EPOLLOUT)
			hear(b, events[i].data.ptr);
	}
}

void links_tend(struct broker *b)
{
	if (b->links.due_ms == NEVER)
		return;

	uint64_t now_ms = monotonic_ms();

	if (now_ms < b->links.due_ms)
		return;
	b->links.due_ms = NEVER;
	list_for_each(struct link, link, &b->links.list) {
		if (link->due_ms <= now_ms)
			send_order(b, link);
		b->links.due_ms = MIN(b->links.due_ms, link->due_ms);
	}
}
