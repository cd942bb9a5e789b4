#include "supervisor/broker/sandbox/turns.h"

static struct request *request_at(struct list *node)
{
	return container_of(node, struct request, node);
}

static bool same_tenant(const struct request *a, const struct request *b)
{
	return strcmp(a->peer.tenant, b->peer.tenant) == 0;
}

/* A tenant that had nothing waiting has saved nothing up: it joins the round after the present one. */
static uint64_t next_turn(const struct broker *b, const struct request *request)
{
	for (struct list *at = b->runs.list.prev; at != &b->runs.list; at = at->prev)
		if (!request_at(at)->over_share && same_tenant(request_at(at), request))
			return MAX(request_at(at)->turn, b->fairness.turn) + 1;
	return b->fairness.turn + 1;
}

void turns_place(struct broker *b, struct request *request)
{
	list_remove(&request->node);
	request->turn = next_turn(b, request);

	struct list *at = b->runs.list.prev;

	while (at != &b->runs.list &&
	       (request_at(at)->over_share || request_at(at)->turn > request->turn))
		at = at->prev;
	list_append(at->next, &request->node);
}

/* One that brings a cargo or an errand is left alone, as its owner may be at work further up the stack. */
struct request *turns_surplus(const struct broker *b, const struct request *newcomer)
{
	uint64_t turn = next_turn(b, newcomer);

	for (struct list *at = b->runs.list.prev; !newcomer->over_share && at != &b->runs.list;
	     at = at->prev) {
		struct request *other = request_at(at);

		if (!other->cargo && !other->errand && !same_tenant(other, newcomer) &&
		    (other->over_share || other->turn > turn))
			return other;
	}
	return NULL;
}
