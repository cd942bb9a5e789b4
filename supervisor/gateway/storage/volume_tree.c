/*
 * A volume's pull and push. Entries flow between the tree stream and the agent's frames with no wait
 * for an answer. The agent's are checked as a client's are, so a pull is always a sound stream.
 */
#include "lib/storage/tree_stream.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/storage/stored_json.h"
#include "supervisor/gateway/storage/volume_call.h"
#include "supervisor/gateway/storage/volume_request.h"

struct pull {
	struct volume_call volume;
	uint64_t generation, entries;
	uint64_t left; /* of the latest file */
};

static void pull_begin(struct call *c, json_t *body)
{
	struct volume_call *v = (struct volume_call *)c;
	struct span query = c->visit.request->query;
	struct problem problem;

	(void)body;
	v->question.ask.contents = true;
	v->head.type = TREE_STREAM_TYPE;
	if (volume_call_init(v, &problem) < 0 ||
	    query_check(query, (const char *[]){ "contents", NULL }, &problem) < 0 ||
	    query_flag(query, "contents", &v->question.ask.contents, &problem) < 0)
		call_fail(c, &problem);
	volume_call_ask(v);
}

static void pull_granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	if (answer->grant.bay < answer->mounts.count)
		((struct pull *)c)->generation = answer->mounts.at[answer->grant.bay].generation;
	volume_call_granted(c, answer, fds);
}

static void pull_heard(struct call *c, const struct agent_msg *m)
{
	struct pull *p = (struct pull *)c;
	struct volume_call *v = &p->volume;
	struct volume_msg answer;

	if (p->left > 0) {
		volume_call_hear_bytes(v, m, &p->left);
	} else if (m->type == AGENT_DONE) {
		volume_call_send(v, tree_put_end(&v->out, p->entries, p->generation), true);
	} else if (volume_call_hear(v, m, VOLUME_ENTRY, &answer)) {
		if (answer.entry.type == TREE_REMOVED || ++p->entries > TREE_ENTRIES_MAX)
			call_broken(c);
		if (answer.entry.type == TREE_FILE && v->question.ask.contents)
			p->left = answer.entry.size;
		volume_call_send(v, tree_put_entry(&v->out, &answer.entry), false);
	}
}

/* Inside a file, any words would be taken for its bytes. */
static void pull_faulted(struct call *c, const struct problem *problem)
{
	struct pull *p = (struct pull *)c;
	struct buf *out = &p->volume.out;
	cleanup_json json_t *line = problem_json(problem);

	if (!p->volume.replying || p->left > 0 ||
	    json_object_set_new(line, "type", json_string("error")) < 0)
		call_fail(c, problem);
	else
		volume_call_send(&p->volume, json_put(out, line) ?: buf_put(out, "\n", 1), true);
}

void route_volume_pull(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct pull),
		.json_max = STORED_BODY_MAX,
		.begin = pull_begin,
		.granted = pull_granted,
		.heard = pull_heard,
		.faulted = pull_faulted,
		.done = volume_call_done,
	};

	call_start(v, &kind);
}

struct push {
	struct volume_call volume;
	struct tree_reader reader;
	bool whole;    /* the body has ended, and was sound */
	uint64_t open; /* the grant's id, until the push is committed */
};

static void push_begin(struct call *c, json_t *body)
{
	struct push *p = (struct push *)c;
	const struct http_request *request = c->visit.request;
	struct problem problem;

	(void)body;
	tree_reader_init(&p->reader, TREE_PUSH);
	if (volume_call_init(&p->volume, &problem) < 0 ||
	    volume_push_read(request->query, &p->volume.stored.request, &problem) < 0 ||
	    volume_body_check(request, &problem) < 0)
		call_fail(c, &problem);
	volume_call_ask(&p->volume);
}

static void push_body(struct call *c, struct span bytes, bool last)
{
	struct push *p = (struct push *)c;
	struct cursor in = cursor_of(bytes);
	struct volume_msg m;
	struct error err;
	struct span data;
	int r = 0;

	m.type = VOLUME_ENTRY;
	while (!c->ended && (r = tree_read(&p->reader, &in, &data, &err)) > TREE_HUNGRY) {
		if (r == TREE_GOT_ENTRY) {
			m.entry = p->reader.entry;
			call_tell_family(c, AGENT_VOLUME, volume_msg_fields, &m);
		} else if (r == TREE_GOT_DATA &&
			   agent_put_data(&c->to_agent, AGENT_DATA, data) < 0) {
			call_no_memory(c);
		}
	}
	c->kind_bytes = p->reader.line.capacity;
	if (r < 0 || (last && tree_read_finish(&p->reader, &err) < 0))
		call_refuse(c, PROBLEM_INVALID_REQUEST, "%s", err.text);
	else if (last && agent_put_mark(&c->to_agent, AGENT_END) < 0)
		call_no_memory(c);
	p->whole = last;
}

static void push_granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct push *p = (struct push *)c;
	struct stored stored;

	p->open = answer->type == BROKER_GRANT ? answer->id : 0;
	if (p->open)
		volume_call_granted(c, answer, fds);
	else if (stored_take(c, answer, &stored))
		call_reply(c, 200, stored_json(&stored));
}

static void push_heard(struct call *c, const struct agent_msg *m)
{
	struct push *p = (struct push *)c;

	if (m->type != AGENT_DONE) {
		volume_call_hear_progress(&p->volume, m);
	} else if (!p->whole || c->to_agent.len > 0) {
		call_broken(c);
	} else {
		p->volume.stored.request.push_id = p->open;
		stored_ask(&p->volume.stored, STORAGE_COMMIT);
	}
}

static void push_done(struct call *c)
{
	struct push *p = (struct push *)c;

	if (p->open)
		ask_retract(p->open);
	tree_reader_done(&p->reader);
	volume_call_done(c);
}

void route_volume_push(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct push),
		.begin = push_begin,
		.body = push_body,
		.granted = push_granted,
		.heard = push_heard,
		.done = push_done,
	};

	call_start(v, &kind);
}
