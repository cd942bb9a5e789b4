/* Adding a level to a sandbox's policy. The body is the document itself, as YAML or JSON. */
#include "lib/policy/policy.h"
#include "lib/sha256.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"

struct narrowing {
	struct call call;
	struct buf text, policy;
};

static void begin(struct call *c, json_t *body)
{
	struct narrowing *n = (struct narrowing *)c;
	struct problem problem;

	(void)body;
	n->text = BUF_INIT(POLICY_TEXT_MAX);
	n->policy = BUF_INIT(POLICY_BYTES_MAX);
	if (query_check(c->visit.request->query, (const char *[]){ NULL }, &problem) < 0)
		call_fail(c, &problem);
}

static void ask(struct narrowing *n)
{
	char detail[sizeof("sha256:") + DIGEST_SIZE] = "sha256:";

	sha256_of(buf_span(&n->text), detail + strlen(detail));
	n->call.ask.policy = buf_span(&n->policy);
	call_use(&n->call, USE_NARROW, detail);
}

static void take_body(struct call *c, struct span bytes, bool last)
{
	struct narrowing *n = (struct narrowing *)c;
	struct error err;
	int r = buf_put(&n->text, bytes.data, bytes.len);

	if (r == 0 && last)
		r = policy_compile(buf_span(&n->text), &n->policy, NULL, &err);
	c->kind_bytes = n->text.capacity + n->policy.capacity;
	if (r == -ENOMEM)
		call_no_memory(c);
	else if (r == -EMSGSIZE)
		call_refuse(c, PROBLEM_TOO_LARGE, "a policy has at most %llu KiB",
			    POLICY_TEXT_MAX / KIB);
	else if (r < 0)
		call_refuse(c, PROBLEM_INVALID_REQUEST, "%s", err.text);
	else if (last && n->policy.len == 0)
		call_refuse(
			c, PROBLEM_INVALID_REQUEST,
			"this policy restricts nothing, and a sandbox's levels cannot be removed");
	else if (last)
		ask(n);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	call_reply(c, 200,
		   json_pack("{s:s,s:o}", "sandbox", answer->sandbox.id, "policy",
			     policy_json(c->ask.policy)));
}

static void done(struct call *c)
{
	buf_done(&((struct narrowing *)c)->text);
	buf_done(&((struct narrowing *)c)->policy);
}

static void route_narrow(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct narrowing),
		.begin = begin,
		.body = take_body,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route narrow_routes[] = {
	{ "PUT", "/v1/sandboxes/{id}/policy", route_narrow, .dialect = DIALECT_V1 },
	{ 0 },
};
