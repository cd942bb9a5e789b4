#include "supervisor/broker/tell.h"

#include <sys/socket.h>

#include "lib/log.h"
#include "supervisor/broker/audit/outcomes.h"

#define RETRY_SOON_S 1
#define RETRY_LATER_S 5

static const uint32_t retry_after_s[REFUSAL_REASONS] = {
	[REFUSED_POOL_FULL] = RETRY_SOON_S,    [REFUSED_BUSY] = RETRY_SOON_S,
	[REFUSED_SANDBOX_BUSY] = RETRY_SOON_S, [REFUSED_NOT_READY] = RETRY_LATER_S,
	[REFUSED_UNRECORDED] = RETRY_LATER_S,  [REFUSED_TOO_OFTEN] = RETRY_SOON_S,
	[REFUSED_OVER_SHARE] = RETRY_SOON_S,   [REFUSED_LOCKED] = RETRY_LATER_S,
	[REFUSED_DRAINING] = RETRY_LATER_S,
};

void tell_core(struct broker *b, const struct core_msg *m, const struct channel_fds *fds)
{
	if (channel_send(b->core_fd, core_msg_fields, m, fds) < 0)
		b->broken = true;
}

bool gateway_is_there(struct broker *b, uint64_t id)
{
	return gateways_find(&b->gateways, id) != NULL;
}

void tell_gateway(struct broker *b, const struct broker_msg *m, const struct channel_fds *fds)
{
	struct gateway_link *to = gateways_find(&b->gateways, m->id);

	if (b->broken || !to)
		return;

	int r = channel_send(to->fd, broker_msg_fields, m, fds);

	to->await_room |= m->type == BROKER_SANDBOX || m->type == BROKER_PAGE;
	to->await_room |= m->type == BROKER_SECRETS || m->type == BROKER_STORED;
	to->await_room |= m->type == BROKER_TEMPLATES || m->type == BROKER_BUILD;
	to->await_room |= m->type == BROKER_REPLY;
	if (r < 0 && r != -EPIPE) {
		log_line("write to the gateway: %s", strerror(-r));
		b->broken = true;
	}
}

void tell_reply(struct broker *b, uint64_t id, struct span body, const struct channel_fds *fds)
{
	static struct broker_msg m = { .type = BROKER_REPLY };

	m.id = id;
	m.body = body;
	tell_gateway(b, &m, fds);
}

void tell_encoded(struct broker *b, uint64_t id, wire_fn *fields, const void *body,
		  const struct channel_fds *fds)
{
	static uint8_t room[BODY_BYTES_MAX];
	struct buf bytes = { room, 0, sizeof(room), room, sizeof(room) };

	wire_encode(fields, body, &bytes);
	tell_reply(b, id, buf_span(&bytes), fds);
}

void tell_gateways(struct broker *b, struct broker_msg *m)
{
	for (uint32_t i = 0; i < b->gateways.count; i++) {
		m->id = (uint64_t)b->gateways.at[i].number << ASK_COUNT_BITS;
		if (b->gateways.at[i].fd >= 0)
			tell_gateway(b, m, NULL);
	}
}

/* The broker's filter has no sendto(), which send() would need. */
int tell_stream(int stream, struct span bytes)
{
	struct iovec iov = { (void *)bytes.data, bytes.len };
	ssize_t sent = sendmsg(stream, &(struct msghdr){ .msg_iov = &iov, .msg_iovlen = 1 },
			       MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0)
		return -errno;
	return (size_t)sent == bytes.len ? 0 : -EMSGSIZE;
}

const struct broker_msg *refusal_message(uint64_t id, const struct refusal *refusal)
{
	static struct broker_msg m = { .type = BROKER_REFUSAL };

	m.id = id;
	m.refusal.reason = refusal->reason;
	m.refusal.retry_after_s = retry_after_s[refusal->reason];
	memcpy(m.refusal.message, refusal->message, sizeof(m.refusal.message));
	return &m;
}

void tell_refusal(struct broker *b, uint64_t id, const struct refusal *refusal)
{
	tell_gateway(b, refusal_message(id, refusal), NULL);
}

bool permit(struct broker *b, uint64_t id, const struct operation *op)
{
	uint64_t before = b->audit->last_seq;
	struct refusal refusal;

	if (authorise(b->audit, b->trust, op, &refusal)) {
		outcomes_expect(b, id, op, b->audit->last_seq > before ? b->audit->last_seq : 0);
		return true;
	}
	tell_refusal(b, id, &refusal);
	return false;
}
