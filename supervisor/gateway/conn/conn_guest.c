/* How many connections guests get. Whatever they do, the rest of each limit is left to clients. */
#include <sys/socket.h>

#include "supervisor/gateway/conn/conn_state.h"
#include "supervisor/gateway/limits.h"

#define REFUSAL_MAX (4 * KIB)

enum scope {
	SCOPE_SANDBOX,
	SCOPE_TENANT,
	SCOPE_ALL,
	SCOPES
};

bool conn_is_guest(const struct conn *c)
{
	return c->peer.guest[0];
}

static bool is_in(const struct conn *c, const struct peer *guest, enum scope scope)
{
	return conn_is_guest(c) &&
	       (scope == SCOPE_ALL ||
		(scope == SCOPE_TENANT ? strcmp(c->peer.tenant, guest->tenant) :
					 strcmp(c->peer.guest, guest->guest)) == 0);
}

/* Whether there is room in it, if need be after closing the one that has been idle for longest. */
static bool make_room(struct list *conns, const struct peer *guest, enum scope scope, uint32_t most)
{
	struct conn *spare = NULL;
	uint32_t count = 0;

	list_for_each(struct conn, c, conns) {
		if (!is_in(c, guest, scope))
			continue;
		count++;
		/* A new one has yet to be read, and its request is most likely there. */
		if (!spare && c->state != CONN_EXCHANGE && !conn_congested(c) &&
		    (c->sent_ms || conn_now_ms(c) >= c->since_ms + limits.probe_ms))
			spare = c;
	}
	if (count >= most && spare)
		conn_close_now(spare);
	return count < most || spare;
}

int conn_admit_guest(struct list *conns, const struct peer *guest, struct problem *problem)
{
	static const char *const whose[SCOPES] = { "a sandbox", "a tenant's sandboxes",
						   "all sandboxes" };
	const uint32_t most[SCOPES] = { limits.sandbox_connections, limits.tenant_connections,
					limits.guest_connections };

	if (memory_held() > limits.guest_bytes)
		return problem_set(
			problem, PROBLEM_OVERLOADED,
			"the gateway holds over %zu bytes, and keeps the rest for clients",
			limits.guest_bytes);
	for (enum scope scope = 0; scope < SCOPES; scope++)
		if (!make_room(conns, guest, scope, most[scope]))
			return problem_set(
				problem, PROBLEM_OVERLOADED,
				"%s may have %u requests to the node in progress at once",
				whose[scope], most[scope]);
	return 0;
}

/* Its request is not read, so the words are in the form that E2B's SDKs need and /v1's can read. */
void conn_turn_guest_away(int fd, const struct problem *problem)
{
	cleanup_buf struct buf body = BUF_INIT(REFUSAL_MAX), reply = BUF_INIT(2 * REFUSAL_MAX);
	struct http_reply head = { .type = HTTP_JSON, .retry_after_s = problem->retry_after_s };
	cleanup_json json_t *value = problem_json_in(DIALECT_E2B, problem, &head.status);

	if (value && json_put(&body, value) == 0 &&
	    http_put_head(&reply, &head, HTTP_BY_LENGTH, body.len, false) == 0 &&
	    buf_put(&reply, body.data, body.len) == 0)
		send(fd, reply.data, reply.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	close(fd);
}
