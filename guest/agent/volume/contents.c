/* Takes a request to its operation and its volume, and syncs what it has changed. */
#include "guest/agent/volume/contents.h"

#include "guest/agent/volume/volumes.h"

static contents_fn *const operations[VOLUME_ENTRY] = {
	[VOLUME_PULL] = contents_pull,	   [VOLUME_READ] = contents_read,
	[VOLUME_STAT] = contents_stat,	   [VOLUME_LIST] = contents_list,
	[VOLUME_PUSH] = contents_push,	   [VOLUME_WRITE] = contents_write,
	[VOLUME_MKDIR] = contents_mkdir,   [VOLUME_CHANGE] = contents_change,
	[VOLUME_REMOVE] = contents_remove,
};

int contents_operate(struct errand *e, int root, const struct volume_msg *question,
		     struct error *err)
{
	return operations[question->type](e, root, &question->ask, err);
}

int contents_serve(struct errand *e, struct span request, struct error *err)
{
	struct volume_msg m;

	if (wire_decode(volume_msg_fields, &m, request) < 0 || m.type >= ARRAY_LEN(operations))
		return fail(err, -EBADMSG, "the agent got a bad request about a volume");
	e->context.account.uid = e->context.account.gid = VOLUME_OWNER;

	int root = volumes_root(m.ask.bay, err);
	int r = root < 0 ? root : contents_operate(e, root, &m, err);

	if (r == 0 && volume_msg_changes(m.type))
		r = (m.type == VOLUME_PUSH ? volumes_conclude : volumes_sync)(m.ask.bay, err);
	if (r == 0 && (r = agent_put_mark(&e->out, AGENT_DONE)) < 0)
		return fail(err, r, "make a reply: %s", strerror(-r));
	return r;
}
