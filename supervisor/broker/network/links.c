#include "supervisor/broker/network/links.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/egress/link_msg.h"
#include "lib/log.h"
#include "lib/text/plain_text.h"
#include "supervisor/broker/guests.h"
#include "supervisor/broker/network/consents.h"
#include "supervisor/broker/network/order.h"
#include "supervisor/broker/network/roles.h"

#define TURN_LINKS 16
#define LABELS_AGAIN_MS 10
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
	const struct peer owner = peer_of_tenant(link->tenant);
	struct refusal reason = { .reason = REFUSED_FORBIDDEN }, same;
	char plain_host[HOST_NAME_SIZE];
	struct operation op = { .kind = OPERATION_EGRESS,
				.peer = &owner,
				.sandbox = link->sandbox,
				.standing = link->standing,
				.host = host[0] ? plain_host : NULL,
				.port = port,
				.obstacle = &reason,
				.ration = &link->refusals };

	plain_text(plain_host, sizeof(plain_host), span_text(host));
	plain_text(reason.message, ERROR_SIZE, span_text(why));
	if ((op.rule = strstr(reason.message, BY_POLICY))) {
		op.rule += strlen(BY_POLICY);
		reason.reason = REFUSED_BY_POLICY;
	}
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
	consents_done(link);
	standing_drop(&link->standing);
	b->stirred |= link->behind;
	free(link);
}

void links_done(struct broker *b)
{
	list_for_each(struct link, link, &b->links.list)
		drop(b, link);
	close_fd(&b->links.epoll);
}

/* One that takes no answers is not listened to, so those that wait stay few. */
static void watch(struct broker *b, struct link *link)
{
	struct epoll_event event = { link->owes_answers ? EPOLLOUT : EPOLLIN, { .ptr = link } };
	int change = link->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	event.events |= link->full ? EPOLLOUT : 0;
	if (event.events == link->events)
		return;
	link->events = event.events;
	/* The next broker gets every link afresh. */
	if (epoll_ctl(b->links.epoll, change, link->fd, &event) < 0) {
		log_line("watch an egress: %m");
		b->broken = true;
	}
}

static void answer(struct broker *b, struct link *link)
{
	link->owes_answers = !link->behind && !consents_answer(link);
	watch(b, link);
	if (link->awaits_labels)
		b->links.due_ms = MIN(b->links.due_ms, monotonic_ms() + LABELS_AGAIN_MS);
}

/* Returns whether the egress has its newest order, or has gone and needs none. */
static bool send_order(struct broker *b, struct link *link)
{
	static const struct link_msg m = { .type = LINK_ORDER };
	uint64_t lasts_ms;
	cleanup_close int sealed = order_seal(b, link->wish, link->standing, &lasts_ms);
	int r = sealed < 0 ? sealed :
			     channel_send(link->fd, link_msg_fields, &m,
					  &(struct channel_fds){ { sealed }, 1 });

	bool sent = r == 0 || r == -EPIPE;

	/* Labels may have been waiting for it. */
	b->stirred |= link->behind && sent;
	link->stirred |= link->behind && sent;
	link->behind = !sent;
	link->full = r == -EAGAIN;
	watch(b, link);
	if (r == -EAGAIN || r == -EPIPE) {
		lasts_ms = NEVER;
	} else if (r < 0) {
		log_line("give %s's egress its order: %s", link->sandbox, strerror(-r));
		lasts_ms = ORDER_RETRY_MS;
	}
	link->due_ms = lasts_ms == NEVER ? NEVER : monotonic_ms() + lasts_ms;
	b->links.due_ms = link->stirred ? 0 : MIN(b->links.due_ms, link->due_ms);
	return sent;
}

void links_add(struct broker *b, const struct core_msg *m, struct channel_fds *fds)
{
	/* Its wish may have changed while the message was on its way. */
	const struct sandbox *s = find_in(&b->sandboxes, m->slot.serial) ?:
					  find_in(&b->starting, m->slot.serial);
	bool sealed = !s && fds->count > 2;
	cleanup_wish struct wish *wish = sealed ? wish_unseal(fds->fd[2]) :
						  wish_hold(s ? s->wish : NULL);
	struct standing *standing = standing_of_slot(b, m->slot.serial);

	/* It is ending. With no order its egress refuses all, and one that had an order is ended with it. */
	if (!standing && !(wish && wish->for_build))
		return;

	struct link *link = sealed && !wish ? NULL : malloc(sizeof(*link));

	if (!link) {
		log_line("the egress of %s gets no order: its wish cannot be read or kept",
			 m->slot.sandbox);
		return;
	}
	*link = (struct link){ .fd = take_fd(&fds->fd[0]),
			       .ledger = s ? take_fd(&fds->fd[1]) : -1,
			       .serial = m->slot.serial,
			       .standing = standing ? standing_hold(standing) : NULL,
			       .wish = wish_hold(wish) };
	list_init(&link->consents);
	memcpy(link->sandbox, m->slot.sandbox, sizeof(link->sandbox));
	memcpy(link->tenant, standing ? standing->maker.tenant : wish->tenant,
	       sizeof(link->tenant));
	setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
	list_append(&b->links.list, &link->node);
	watch(b, link);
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

void links_review(struct broker *b, const char *tenant)
{
	list_for_each(struct link, link, &b->links.list)
		if (!tenant || strcmp(link->tenant, tenant) == 0)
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

void links_renew(struct broker *b, uint64_t serial)
{
	list_for_each(struct link, link, &b->links.list)
		if (link->serial == serial)
			send_order(b, link);
}

bool links_are_behind(const struct broker *b, uint64_t serial)
{
	list_for_each(struct link, link, &b->links.list)
		if (link->serial == serial && link->behind)
			return true;
	return false;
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

	if (r == -EPIPE) {
		drop(b, link);
		return;
	}
	if (r == 0 && m.type == LINK_QUESTION)
		consents_ask(b, link, m.id, &m.question);
	else if (r == 0 && m.type == LINK_WITHDRAW)
		consents_withdraw(link, m.id);
	else if (r == 0 && m.type == LINK_REFUSED)
		record_refusal(b, link, m.refused.host, m.refused.port, m.refused.why);
	else if (r == 0 && m.type == LINK_ASSUME)
		roles_assume(b, link, m.placeholder);
	else if (r == 0 && m.type == LINK_CALL)
		guests_call(b, link);
	answer(b, link);
}

void links_hear(struct broker *b)
{
	struct epoll_event events[TURN_LINKS];
	int count = epoll_wait(b->links.epoll, events, TURN_LINKS, 0);

	for (int i = 0; i < count; i++) {
		struct link *link = events[i].data.ptr;

		if (events[i].events & EPOLLOUT && link->full)
			send_order(b, link);
		if (events[i].events & ~EPOLLOUT)
			hear(b, link);
		else
			answer(b, link);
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
		if (link->stirred || link->awaits_labels) {
			link->stirred = false;
			consents_advance(b, link);
			answer(b, link);
		}
		b->links.due_ms = MIN(b->links.due_ms, link->due_ms);
	}
}
