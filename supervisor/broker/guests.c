#include "supervisor/broker/guests.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "supervisor/broker/policy/children.h"

/* A sandbox keeps to one gateway, which can then count all of its connections. */
static const struct gateway_link *gateway_for(const struct broker *b, uint64_t serial)
{
	for (uint32_t i = 0; i < b->gateways.count; i++) {
		const struct gateway_link *to = &b->gateways.at[(serial + i) % b->gateways.count];

		if (to->fd >= 0)
			return to;
	}
	return NULL;
}

/* Returns the guest's end of a new stream, or a negative errno. */
static int introduce(const struct broker *b, const struct standing *s, struct error *why)
{
	static struct broker_msg m = { .type = BROKER_GUEST };
	const struct gateway_link *to = gateway_for(b, s->serial);
	int ends[2];

	if (!to)
		return fail(why, -EAGAIN, "the node's gateway is starting");
	/* It is writable while three quarters empty: that room is for answers, which must not be lost. */
	if (poll(&(struct pollfd){ .fd = to->fd, .events = POLLOUT }, 1, 0) != 1)
		return fail(why, -EBUSY, "the node is too busy");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(why, -errno, "make a stream: %m");

	cleanup_fds struct channel_fds theirs = { { ends[0] }, 1 };
	cleanup_close int ours = ends[1];

	m.id = (uint64_t)to->number << ASK_COUNT_BITS;
	memcpy(m.peer.guest, s->sandbox, sizeof(s->sandbox));
	memcpy(m.peer.tenant, s->maker.tenant, sizeof(s->maker.tenant));
	memcpy(m.peer.name, s->maker.name, sizeof(s->maker.name));
	memcpy(m.peer.task, s->task, sizeof(s->task));

	int r = channel_send(to->fd, broker_msg_fields, &m, &theirs);

	return r < 0 ? fail(why, r, "reach the node's gateway: %s", strerror(-r)) : take_fd(&ours);
}

/* An allowed one leaves no record of its own, as each request on it does. */
static bool may_call(struct broker *b, struct link *link, struct standing *s, struct error *why)
{
	const struct peer owner = peer_of_tenant(s->maker.tenant);
	struct refusal obstacle, same;
	const struct operation op = { .kind = OPERATION_EGRESS,
				      .peer = &owner,
				      .standing = s,
				      .host = INWARD_HOST,
				      .port = INWARD_PORT,
				      .obstacle = &obstacle,
				      .ration = &link->refusals };

	if (!s)
		return fail(why, false, "only a tenant's sandbox may have children");
	if (children_are_allowed(b, s, &obstacle))
		return true;
	authorise(b->audit, b->trust, &op, &same);
	return fail(why, false, "%.*s", ERROR_SIZE - 1, obstacle.message);
}

void guests_call(struct broker *b, struct link *link)
{
	static struct link_msg m = { .type = LINK_CALLED };
	struct standing *s = standing_of_slot(b, link->serial);
	struct error why = { "" };

	/* One that reads no answers gets no more streams made. An honest one asks again. */
	if (poll(&(struct pollfd){ .fd = link->fd, .events = POLLOUT }, 1, 0) != 1)
		return;
	m.called.denied = !may_call(b, link, s, &why);

	cleanup_close int stream = m.called.denied ? -1 : introduce(b, s, &why);

	snprintf(m.called.why, sizeof(m.called.why), "%s", why.text);
	channel_send(link->fd, link_msg_fields, &m,
		     &(struct channel_fds){ { stream }, stream >= 0 });
}
