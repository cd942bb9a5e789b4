#include "supervisor/gateway/storage/stored_call.h"

#include "lib/text/url.h"

void stored_ask(struct stored_call *s, enum storage_action action)
{
	s->request.action = action;
	s->request.caller = s->call.visit.pass.caller;
	s->call.ask.type = BROKER_ASK_STORAGE;
	s->call.ask.storage = &s->request;
	call_ask(&s->call);
}

bool stored_take(struct call *c, const struct broker_msg *answer, struct stored *stored)
{
	if (wire_decode(stored_fields, stored, answer->page.records) == 0)
		return true;
	call_misanswered(c);
	return false;
}

int stored_path_name(const struct visit *v, char *name, size_t size, struct problem *problem)
{
	int r = url_decode(v->rest, name, size);

	if (r == -EMSGSIZE)
		return problem_invalid(problem, "the name in the path is over %zu bytes", size - 1);
	if (r < 0)
		return problem_invalid(problem, "the name in the path has a NUL, or a bad escape");
	return 0;
}
