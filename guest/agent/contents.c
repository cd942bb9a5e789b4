/* Takes a request to its operation and its volume, and syncs what it has changed. */
#include "guest/agent/contents.h"

#include "guest/agent/volumes.h"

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

static int operate_in_bay(struct errand *e, const struct volume_msg *question, struct error *err)
{
	cleanup_close int root = volumes_open(question->ask.bay, err);
	int r = root < 0 ? root : contents_operate(e, root, question, err);

	if (r == 0 && volume_msg_changes(question->type) && syncfs(root) < 0)
		return fail(err, -errno, "sync the volume: %m");
	return r;
}

int contents_serve(struct errand *e, struct span request, struct error *err)
{
	struct volume_msg m;
	int r;

	if (wire_decode(volume_msg_fields, &m, request) < 0 || m.type >= ARRAY_LEN(operations))
		return fail(err, -EBADMSG, "the agent got a bad request about a volume");
	e->context.account.uid = e->context.account.gid = VOLUME_OWNER;
	if ((r = operate_in_bay(e, &m, err)) < 0 ||
	    (m.ask.last && volume_msg_changes(m.type) && (r = volumes_unmount(m.ask.bay, err)) < 0))
		return r;
	r = agent_put_mark(&e->out, AGENT_DONE);
	return r < 0 ? fail(err, r, "make a reply: %s", strerror(-r)) : 0;
}
