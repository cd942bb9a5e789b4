/* E2B's /volumecontent: one path of a volume at a time. */
#include <sys/stat.h>

#include "lib/text/json_time.h"
#include "supervisor/gateway/file/file_json.h"
#include "supervisor/gateway/storage/volume_call.h"
#include "supervisor/gateway/storage/volume_request.h"

/* A sandbox may have written these bytes, and a browser must never take them for a page. */
#define INERT_HEADERS "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n"

struct content {
	struct volume_call volume;
	uint64_t answers;
	uint64_t left; /* of the file that is read */
	bool sending;  /* a file's bytes are still coming from the client */
};

static void begin(struct call *c, json_t *body)
{
	struct volume_call *v = (struct volume_call *)c;
	const struct http_request *request = c->visit.request;
	struct problem problem;

	((struct content *)c)->sending = !body;
	v->head.type = HTTP_JSON;
	if (volume_call_init(v, &problem) < 0 ||
	    volume_content_read(request->query, body, &v->question, &problem) < 0 ||
	    volume_body_check(request, &problem) < 0)
		call_fail(c, &problem);
	if (v->question.type == VOLUME_WRITE || v->question.type == VOLUME_MKDIR)
		v->head.status = 201;
	volume_call_ask(v);
}

static void take_body(struct call *c, struct span bytes, bool last)
{
	if (agent_put_data(&c->to_agent, AGENT_DATA, bytes) < 0 ||
	    (last && agent_put_mark(&c->to_agent, AGENT_END) < 0))
		call_no_memory(c);
	((struct content *)c)->sending = !last;
}

static json_t *found_json(const struct volume_found *f)
{
	const char *type = S_ISREG(f->mode) ? "file" :
			   S_ISDIR(f->mode) ? "directory" :
			   S_ISLNK(f->mode) ? "symlink" :
					      "unknown";

	return json_pack("{s:o,s:o,s:s,s:I,s:i,s:I,s:I,s:o,s:o,s:o,s:o*}", "name",
			 json_from_lossy(path_name(f->path)), "path", json_from_lossy(f->path),
			 "type", type, "size", f->size, "mode", f->mode & 07777, "uid",
			 (json_int_t)f->uid, "gid", (json_int_t)f->gid, "atime",
			 json_time(f->accessed_ms), "mtime", json_time(f->modified_ms), "ctime",
			 json_time(f->changed_ms), "target",
			 S_ISLNK(f->mode) ? json_from_lossy(f->target) : NULL);
}

static void begin_file(struct content *x, uint64_t size)
{
	x->left = size;
	x->volume.head = (struct http_reply){
		.status = 200,
		.type = "application/octet-stream",
		.headers = span_text(INERT_HEADERS),
		.has_length = true,
		.length = size,
	};
	volume_call_send(&x->volume, 0, size == 0);
}

/* Only a listing leaves before DONE, which is what says that a change is synced. */
static void take_found(struct content *x, const struct volume_found *found)
{
	struct volume_call *v = &x->volume;
	bool listing = v->question.type == VOLUME_LIST;
	cleanup_json json_t *value = found_json(found);
	int r = buf_put(&v->out, x->answers > 1 ? "," : "[", listing) ?: json_put(&v->out, value);

	if (r < 0 || listing)
		volume_call_send(v, r, false);
}

static void finish(struct content *x)
{
	struct volume_call *v = &x->volume;
	struct call *c = &v->stored.call;
	const char *end = v->question.type != VOLUME_LIST ? "\n" : x->answers > 0 ? "]\n" : "[]\n";

	if (v->question.type == VOLUME_REMOVE)
		call_reply_empty(c);
	else if (x->sending || c->to_agent.len > 0 ||
		 (v->question.type != VOLUME_LIST && x->answers == 0))
		call_broken(c);
	else
		volume_call_send(v, buf_put(&v->out, end, strlen(end)), true);
}

static void heard(struct call *c, const struct agent_msg *m)
{
	struct content *x = (struct content *)c;
	struct volume_call *v = &x->volume;
	enum volume_msg_type type = v->question.type;
	struct volume_msg answer;

	if (x->left > 0) {
		volume_call_hear_bytes(v, m, &x->left);
	} else if (m->type == AGENT_DONE) {
		finish(x);
	} else if (type == VOLUME_REMOVE) {
		volume_call_hear_progress(v, m);
	} else if (volume_call_hear(v, m, VOLUME_FOUND, &answer)) {
		if (++x->answers > (type == VOLUME_LIST ? TREE_ENTRIES_MAX : 1))
			call_broken(c);
		else if (type == VOLUME_READ)
			begin_file(x, answer.found.size);
		else
			take_found(x, &answer.found);
	}
}

void route_volume_content(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct content),
		.json_max = STORED_BODY_MAX,
		.begin = begin,
		.granted = volume_call_granted,
		.heard = heard,
		.done = volume_call_done,
	};

	call_start(v, &kind);
}

void route_volume_upload(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct content),
		.begin = begin,
		.body = take_body,
		.granted = volume_call_granted,
		.heard = heard,
		.done = volume_call_done,
	};

	call_start(v, &kind);
}
