#include "supervisor/gateway/storage/volume_call.h"

#include <stdio.h>

#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/storage/mounts_json.h"

#define PIECE_BYTES (60 * KIB)
#define OUT_MAX (PIECE_BYTES + 4 * AGENT_DATA_MAX)
/* Each stands for thousands of files. */
#define PROGRESS_MAX 65536

int volume_call_init(struct volume_call *v, struct problem *problem)
{
	const struct visit *visit = &v->stored.call.visit;
	const char *token = asker_bearer(visit->request);
	struct storage_request *request = &v->stored.request;

	v->lease = -1;
	v->out = BUF_INIT(OUT_MAX);
	v->head.status = 200;
	v->question.type = visit->variant;
	v->question.ask.path[0] = '/';
	request->kind = ITEM_VOLUME;
	/* One that is cut is still longer than any of ours. */
	if (!looks_like_key(token))
		snprintf(request->token, sizeof(request->token), "%s", token);
	return stored_path_name(visit, request->name, sizeof(request->name), problem);
}

void volume_call_done(struct call *c)
{
	struct volume_call *v = (struct volume_call *)c;

	if (v->out.max > 0)
		close_fd(&v->lease);
	buf_done(&v->out);
}

void volume_call_ask(struct volume_call *v)
{
	static const char *const verbs[VOLUME_ENTRY] = {
		[VOLUME_PULL] = "pull",	  [VOLUME_READ] = "read",     [VOLUME_STAT] = "stat",
		[VOLUME_LIST] = "list",	  [VOLUME_PUSH] = "push",     [VOLUME_WRITE] = "write",
		[VOLUME_MKDIR] = "mkdir", [VOLUME_CHANGE] = "change", [VOLUME_REMOVE] = "remove",
	};
	struct storage_request *request = &v->stored.request;
	enum volume_msg_type type = v->question.type;
	struct problem problem;

	if (streams_admit(v->stored.call.visit.conn, &problem) < 0)
		call_fail(&v->stored.call, &problem);
	snprintf(request->detail, sizeof(request->detail), "%s %.*s", verbs[type],
		 (int)sizeof(request->detail) - 8, v->question.ask.path);
	stored_ask(&v->stored, type == VOLUME_PUSH	? STORAGE_PUSH :
			       volume_msg_changes(type) ? STORAGE_WRITE :
							  STORAGE_READ);
}

void volume_call_granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct volume_call *v = (struct volume_call *)c;
	cleanup_buf struct buf queued = c->to_agent;

	if (fds->count == GRANT_FDS)
		v->lease = take_fd(&fds->fd[GRANT_FD_LEASE]);
	v->question.ask.bay = answer->grant.bay;
	c->to_agent = BUF_INIT(queued.max);
	if (mounts_put(&c->to_agent, &answer->mounts) < 0 ||
	    agent_put_family(&c->to_agent, AGENT_VOLUME, volume_msg_fields, &v->question) < 0 ||
	    buf_put(&c->to_agent, queued.data, queued.len) < 0)
		call_no_memory(c);
}

bool volume_call_hear(struct volume_call *v, const struct agent_msg *m, enum volume_msg_type type,
		      struct volume_msg *answer)
{
	struct call *c = &v->stored.call;

	if (call_hear_family(c, m, AGENT_VOLUME, volume_msg_fields, answer) && answer->type != type)
		call_broken(c);
	return !c->ended;
}

void volume_call_hear_progress(struct volume_call *v, const struct agent_msg *m)
{
	struct call *c = &v->stored.call;
	struct files_msg answer;

	if (call_hear_family(c, m, AGENT_FILES, files_msg_fields, &answer) &&
	    (answer.type != FILES_PROGRESS || ++v->progress_count > PROGRESS_MAX))
		call_broken(c);
}

void volume_call_hear_bytes(struct volume_call *v, const struct agent_msg *m, uint64_t *left)
{
	if (m->type != AGENT_DATA || m->data.len == 0 || m->data.len > *left) {
		call_broken(&v->stored.call);
		return;
	}
	*left -= m->data.len;
	/* A reply with a length is whole for its client with the last byte. */
	volume_call_send(v, buf_put(&v->out, m->data.data, m->data.len),
			 v->head.has_length && *left == 0);
}

void volume_call_send(struct volume_call *v, int result, bool last)
{
	struct call *c = &v->stored.call;

	c->kind_bytes = MAX(c->kind_bytes, v->out.capacity);
	if (result < 0)
		call_no_memory(c);
	if (!last && v->out.len < PIECE_BYTES)
		return;
	call_send(c, &v->head, buf_span(&v->out), last);
	v->replying = true;
	buf_drop(&v->out, v->out.len);
}
