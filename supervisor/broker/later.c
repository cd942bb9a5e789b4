#include "supervisor/broker/later.h"

#include <poll.h>
#include <stdio.h>

#include "lib/clock.h"
#include "lib/secret.h"
#include "supervisor/broker/tell.h"

struct parked {
	struct list node;
	struct pending pending;
	char subject[SANDBOX_ID_SIZE];
	uint64_t until_ms;
	uint64_t round;		 /* the last in which it was asked again */
	struct refusal *failure; /* or NULL */
	bool again;
	size_t len;
	uint8_t bytes[]; /* the message */
};

void pending_add(struct broker *b, struct pending *p, const struct broker_msg *m,
		 void (*cancelled)(struct broker *b, struct pending *p))
{
	*p = (struct pending){ .id = m->id, .cancelled = cancelled };
	memcpy(p->tenant, m->peer.tenant, TENANT_NAME_MAX);
	list_append(&b->pending, &p->node);
}

bool pending_is_open(const struct pending *p)
{
	return p->node.next && !list_empty(&p->node);
}

void pending_remove(struct pending *p)
{
	if (pending_is_open(p))
		list_remove(&p->node);
}

static void cancel(struct broker *b, struct pending *p)
{
	list_remove(&p->node);
	b->stirred = true;
	p->cancelled(b, p);
}

void pending_cancel(struct broker *b, uint64_t id)
{
	list_for_each(struct pending, p, &b->pending)
		if (p->id == id)
			cancel(b, p);
}

void pending_drop_gateway(struct broker *b)
{
	list_for_each(struct pending, p, &b->pending)
		if (!gateway_is_there(b, p->id))
			cancel(b, p);
}

static void forget(struct broker *b, struct pending *pending)
{
	struct parked *p = container_of(pending, struct parked, pending);

	pending_remove(pending);
	list_remove(&p->node);
	b->later.count--;
	b->later.bytes -= p->len;
	explicit_bzero(p->bytes, p->len);
	free(p->failure);
	free(p);
}

/* Anybody can ask these, so they get only half of the room. */
static bool shows_nothing(const struct broker_msg *m)
{
	return m->type == BROKER_ASK_USE && m->use.pass.caller != CALLER_HOLDER &&
	       !m->use.pass.access_token[0];
}

static struct parked *park(struct broker *b, const struct broker_msg *m)
{
	cleanup_wipe struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	uint32_t share = shows_nothing(m) ? 2 : 1;
	struct parked *p;

	if (b->later.count >= LATER_MAX / share || buf_reserve(&bytes, bytes.max) < 0 ||
	    wire_encode(broker_msg_fields, m, &bytes) < 0 ||
	    b->later.bytes + bytes.len > LATER_BYTES_MAX / share ||
	    !(p = malloc(sizeof(*p) + bytes.len)))
		return NULL;
	*p = (struct parked){ .until_ms = monotonic_ms() + LATER_MAX_MS, .len = bytes.len };
	memcpy(p->bytes, bytes.data, bytes.len);
	pending_add(b, &p->pending, m, forget);
	list_append(&b->later.list, &p->node);
	b->later.count++;
	b->later.bytes += p->len;
	b->stored_due_ms = MIN(b->stored_due_ms, p->until_ms);
	return p;
}

bool later_is_over(const struct broker *b, struct refusal *obstacle)
{
	const struct parked *p = b->later.replayed;

	if (p && p->failure)
		*obstacle = *p->failure;
	return p && monotonic_ms() >= p->until_ms;
}

bool later_ask(struct broker *b, const struct broker_msg *m, const char *subject,
	       struct refusal *obstacle)
{
	struct parked *p = b->later.replayed ?: park(b, m);

	if (!p || later_is_over(b, obstacle))
		return false;
	snprintf(p->subject, sizeof(p->subject), "%s", subject);
	p->again = true;
	return true;
}

void later_fail(struct broker *b, const char *subject, const struct refusal *failure)
{
	list_for_each(struct parked, p, &b->later.list) {
		if (strcmp(p->subject, subject) != 0 || p->failure)
			continue;
		if ((p->failure = malloc(sizeof(*failure))))
			*p->failure = *failure;
		p->until_ms = 0;
		b->stirred = true;
	}
}

bool later_awaits(const struct broker *b, const char *subject)
{
	list_for_each(struct parked, p, &b->later.list)
		if (strcmp(p->subject, subject) == 0)
			return true;
	return false;
}

bool answer_has_room(struct broker *b, uint64_t id)
{
	const struct gateway_link *link = gateways_find(&b->gateways, id);

	return !link || !link->await_room ||
	       poll(&(struct pollfd){ .fd = link->fd, .events = POLLOUT }, 1, 0) == 1;
}

/* An answer may cancel any of the others, so this goes round by taking the first each time. */
uint64_t later_replay(struct broker *b)
{
	static struct broker_msg m;
	static uint64_t round;
	uint64_t due_ms = NEVER;

	for (round++; !list_empty(&b->later.list);) {
		struct parked *p = container_of(b->later.list.next, struct parked, node);

		if (p->round == round)
			break;
		p->round = round;
		p->again = false;
		list_remove(&p->node);
		list_append(&b->later.list, &p->node);
		if (!answer_has_room(b, p->pending.id)) {
			due_ms = MIN(due_ms, monotonic_ms() + ROOM_AGAIN_MS);
			continue;
		}
		pending_remove(&p->pending);
		b->later.replayed = p;
		if (wire_decode(broker_msg_fields, &m, span_of(p->bytes, p->len)) == 0)
			broker_answer(b, &m);
		b->later.replayed = NULL;
		if (p->again) {
			list_append(&b->pending, &p->pending.node);
			due_ms = MIN(due_ms, p->until_ms);
		} else {
			forget(b, &p->pending);
		}
	}
	return due_ms;
}
