/* Showing and changing a running sandbox's network, in both APIs. */
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/network_json.h"
#include "supervisor/gateway/network/wish_request.h"

enum variant {
	V1_GET,
	V1_PUT,
	E2B_PUT,
};

struct network_call {
	struct call call;
	struct buf wish;
};

static int read_request(struct network_call *n, json_t *body, struct problem *problem)
{
	static const char *const none[] = { NULL };
	struct call *c = &n->call;

	if (query_check(c->visit.request->query, none, problem) < 0)
		return -EINVAL;
	if (c->visit.variant == V1_GET)
		return json_check_members(body, none, "the request", problem);
	return (c->visit.variant == V1_PUT ?
			wish_read_v1_change :
			wish_read_e2b_change)(body, &n->wish, &c->use.wish_parts, problem);
}

static void begin(struct call *c, json_t *body)
{
	struct network_call *n = (struct network_call *)c;
	struct problem problem;

	if (read_request(n, body, &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	c->kind_bytes = n->wish.capacity;
	c->ask.wish = buf_span(&n->wish);
	call_use(c, c->visit.variant == V1_GET ? USE_NETWORK : USE_NETWORK_SET, NULL);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	if (c->visit.variant == E2B_PUT)
		call_reply_empty(c);
	else
		call_reply(c, 200, network_json(answer->view));
}

static void done(struct call *c)
{
	buf_wipe(&((struct network_call *)c)->wish);
}

static void route_network(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct network_call),
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route network_routes[] = {
	{ "GET", "/v1/sandboxes/{id}/network", route_network, DIALECT_V1, V1_GET },
	{ "PUT", "/v1/sandboxes/{id}/network", route_network, DIALECT_V1, V1_PUT },
	{ "PUT", "/sandboxes/{id}/network", route_network, DIALECT_E2B, E2B_PUT },
	{ 0 },
};
