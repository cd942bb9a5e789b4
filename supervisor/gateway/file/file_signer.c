/*
 * HEAD on a signed URL for an upload: whether its sandbox is on this node. Such a URL names no
 * sandbox, and a client with several nodes cannot send a long body to one after another.
 */
#include "supervisor/gateway/file/file_call.h"

static void begin(struct call *c, json_t *body)
{
	struct file_call *f = (struct file_call *)c;
	struct problem problem;

	(void)body;
	file_call_init(f);

	int r = file_call_envd_query(f, "write", &problem);

	if (r == 0 && !c->use.pass.signature[0]) {
		r = problem_set(&problem, PROBLEM_METHOD_NOT_ALLOWED, "HEAD needs a signature");
		problem.allow = "GET, POST";
	}
	if (r < 0)
		call_fail(c, &problem);
	else
		call_use(c, USE_HEALTH, NULL);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)answer, (void)fds;
	call_reply_empty(c);
}

void route_file_signer(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct file_call),
		.json_max = KIB,
		.begin = begin,
		.granted = granted,
		.done = file_call_done,
	};

	call_start(v, &kind);
}
