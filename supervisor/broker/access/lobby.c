#include "supervisor/broker/access/lobby.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/secret.h"

struct waiter {
	struct list node;
	struct pending pending;
	char approval[APPROVAL_ID_SIZE];
	bool woken, again, failed;
	struct refusal failure;
	size_t len;
	uint8_t bytes[]; /* the message, which may hold a sandbox's own secrets */
};

void lobby_init(struct lobby *l)
{
	*l = (struct lobby){ .due_ms = NEVER };
	list_init(&l->waiters);
}

static void forget(struct waiter *w)
{
	pending_remove(&w->pending);
	list_remove(&w->node);
	explicit_bzero(w->bytes, w->len);
	free(w);
}

static void cancelled(struct broker *b, struct pending *p)
{
	(void)b;
	forget(container_of(p, struct waiter, pending));
}

static bool has_room(const struct lobby *l, const char *tenant, size_t len,
		     struct refusal *obstacle)
{
	size_t count = 1, bytes = len, own_count = 1, own_bytes = len;

	list_for_each(struct waiter, w, &l->waiters) {
		bool is_own = strcmp(w->pending.tenant, tenant) == 0;

		count++;
		bytes += w->len;
		own_count += is_own;
		own_bytes += is_own ? w->len : 0;
	}
	if (own_count > TENANT_WAITERS_MAX || own_bytes > TENANT_WAITER_BYTES_MAX)
		return refuse(
			obstacle, REFUSED_BUSY,
			"at most %d of a tenant's requests, of %llu MiB in all, wait for approval",
			TENANT_WAITERS_MAX, TENANT_WAITER_BYTES_MAX / MIB);
	return (count <= NODE_WAITERS_MAX && bytes <= NODE_WAITER_BYTES_MAX) ||
	       refuse(obstacle, REFUSED_BUSY,
		      "at most %d of a node's requests, of %llu MiB in all, wait for approval",
		      NODE_WAITERS_MAX, NODE_WAITER_BYTES_MAX / MIB);
}

static struct waiter *in_hand(const struct lobby *l, const struct broker_msg *m)
{
	return l->replayed && l->replayed->pending.id == m->id ? l->replayed : NULL;
}

struct waiter *lobby_enter(struct broker *b, struct lobby *l, const struct broker_msg *m,
			   struct refusal *obstacle)
{
	cleanup_wipe struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	struct waiter *w = in_hand(l, m);

	if (w)
		return w;
	refuse_no_memory(obstacle);
	if (buf_reserve(&bytes, bytes.max) < 0 || wire_encode(broker_msg_fields, m, &bytes) < 0 ||
	    !has_room(l, m->peer.tenant, bytes.len, obstacle) ||
	    !(w = malloc(sizeof(*w) + bytes.len)))
		return NULL;
	*w = (struct waiter){ .len = bytes.len };
	memcpy(w->bytes, bytes.data, bytes.len);
	pending_add(b, &w->pending, m, cancelled);
	list_append(&l->waiters, &w->node);
	return w;
}

bool lobby_await(struct waiter *w, const char *approval)
{
	bool is_new = strcmp(w->approval, approval) != 0;

	snprintf(w->approval, sizeof(w->approval), "%s", approval);
	w->again = true;
	return is_new;
}

void lobby_turn_away(struct lobby *l, struct waiter *w)
{
	if (w != l->replayed)
		forget(w);
}

bool lobby_wake(struct lobby *l, const char *approval, const struct refusal *failure)
{
	bool any = false;

	list_for_each(struct waiter, w, &l->waiters) {
		if (w == l->replayed || (approval && strcmp(w->approval, approval) != 0))
			continue;
		any = w->woken = true;
		l->due_ms = 0;
		if (failure) {
			w->failed = true;
			w->failure = *failure;
		}
	}
	return any;
}

bool lobby_has_failed(const struct lobby *l, const struct broker_msg *m,
		      char approval[APPROVAL_ID_SIZE], struct refusal *obstacle)
{
	const struct waiter *w = in_hand(l, m);

	if (!w || !w->failed)
		return false;
	memcpy(approval, w->approval, APPROVAL_ID_SIZE);
	*obstacle = w->failure;
	return true;
}

static struct waiter *first_ready(struct broker *b, struct lobby *l)
{
	l->due_ms = NEVER;
	list_for_each(struct waiter, w, &l->waiters) {
		if (!w->woken)
			continue;
		l->due_ms = monotonic_ms() + ROOM_AGAIN_MS;
		if (answer_has_room(b, w->pending.id))
			return w;
	}
	return NULL;
}

/* An answer may cancel any of the others, so this looks from the front each time. */
void lobby_replay(struct broker *b, struct lobby *l)
{
	static struct broker_msg m;

	for (struct waiter *w; l->due_ms != NEVER && (w = first_ready(b, l));) {
		w->woken = w->again = false;
		pending_remove(&w->pending);
		l->replayed = w;
		if (wire_decode(broker_msg_fields, &m, span_of(w->bytes, w->len)) == 0)
			broker_answer(b, &m);
		l->replayed = NULL;
		if (w->again)
			list_append(&b->pending, &w->pending.node);
		else
			forget(w);
	}
}
