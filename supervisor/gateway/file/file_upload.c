/*
 * Takes files from a request's body: unpacked if it is gzip, taken apart if it is a form. A step is
 * made only while the agent has room for it, so neither a large file nor one that unpacks to a
 * thousand times its size is ever held. Each file is an operation of its own to the broker.
 */
#include <stdio.h>
#include <strings.h>

#include "supervisor/gateway/conn/gzip.h"
#include "supervisor/gateway/conn/multipart.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/file/file_call.h"
#include "supervisor/gateway/file/file_headers.h"
#include "supervisor/gateway/file/file_json.h"
#include "supervisor/gateway/limits.h"

/* For the parts of a form that are not files. They are passed over, so no agent sets their pace. */
#define FIELDS_MAX 64
#define FIELD_BYTES_MAX (1 * MIB)
#define STEP_BYTES MULTIPART_FEED_MAX
#define FORM_TYPE "multipart/form-data"

enum stage {
	BETWEEN_FILES,
	IN_FIELD,
	IN_FILE,
	FILE_SENT, /* the agent has its end, and is yet to answer */
	FILE_STORED,
};

struct upload {
	struct file_call file;
	enum stage stage;
	bool packed, is_form;
	bool named; /* by the query: there is one file, which ends only with a body that is sound */
	bool body_ended;
	struct buf body; /* what has come and is not yet taken */
	struct buf metadata;
	struct gzip gzip;
	struct multipart form;
	size_t files, fields, field_bytes;
};

static void open_file(struct upload *u)
{
	u->files++;
	u->stage = IN_FILE;
	file_call_ask(&u->file);
}

static int put_data(struct upload *u, struct span bytes, struct problem *problem)
{
	u->file.call.result.outcome.bytes += bytes.len;
	return agent_put_data(&u->file.call.to_agent, AGENT_DATA, bytes) < 0 ?
		       problem_no_memory(problem) :
		       0;
}

static int end_file(struct upload *u, struct problem *problem)
{
	u->stage = FILE_SENT;
	return agent_put_mark(&u->file.call.to_agent, AGENT_END) < 0 ? problem_no_memory(problem) :
								       0;
}

static int begin_part(struct upload *u, struct problem *problem)
{
	const struct multipart *part = &u->form;
	bool is_file = strcmp(part->name, "file") == 0;

	if (is_file ? u->files == limits.form_files : u->fields++ == FIELDS_MAX)
		return problem_set(problem, PROBLEM_TOO_LARGE,
				   "the form has over %u files, or over %d other parts",
				   limits.form_files, FIELDS_MAX);
	if (!is_file) {
		u->stage = IN_FIELD;
		return part->filename[0] ?
			       problem_invalid(problem,
					       "a file's part must be named \"file\", not \"%s\"",
					       part->name) :
			       0;
	}
	if (u->named && u->files > 0)
		return problem_invalid(
			problem, "the form has several files, so the query must have no path");
	if (!u->named && !part->filename[0])
		return problem_invalid(problem,
				       "a part has no filename, and the query has no path");
	if (!u->named)
		memcpy(u->file.question.ask.path, part->filename, sizeof(part->filename));
	open_file(u);
	return 0;
}

/* Returns 1 after a step, or 0 if the form needs more of the body. */
static int step_form(struct upload *u, struct problem *problem)
{
	struct span data;
	int r = multipart_next(&u->form, &data, problem);

	if (r < 0 || r == MULTIPART_HUNGRY)
		return MIN(r, 0);
	if (r == MULTIPART_PART)
		return begin_part(u, problem) ?: 1;
	if (r == MULTIPART_DATA && u->stage == IN_FILE)
		return put_data(u, data, problem) ?: 1;
	if (r == MULTIPART_DATA && (u->field_bytes += data.len) > FIELD_BYTES_MAX)
		return problem_set(problem, PROBLEM_TOO_LARGE,
				   "the parts that are not named \"file\" are over %llu bytes",
				   FIELD_BYTES_MAX);
	if (r == MULTIPART_PART_END && u->stage == IN_FILE && !u->named)
		return end_file(u, problem) ?: 1;
	if (r == MULTIPART_PART_END)
		u->stage = BETWEEN_FILES;
	return 1;
}

/* The same, where 0 means that all that has come is taken. */
static int step_body(struct upload *u, struct problem *problem)
{
	static uint8_t unpacked[STEP_BYTES];
	struct span bytes = span_of(u->body.data, MIN(u->body.len, STEP_BYTES));

	if (u->packed) {
		int n = gzip_unpack(&u->gzip, &u->body, unpacked, sizeof(unpacked), problem);

		if (n < 0)
			return n;
		bytes = span_of(unpacked, n);
	} else {
		buf_drop(&u->body, bytes.len);
	}
	if (bytes.len == 0)
		return 0;
	return (u->is_form ? multipart_feed(&u->form, bytes, problem) : put_data(u, bytes, problem)) ?:
		       1;
}

static void reply(struct upload *u)
{
	bool v1 = u->file.call.visit.dialect == DIALECT_V1;

	file_call_reply_items(&u->file, v1 ? "" : "[", v1 ? "\n" : "]\n");
}

static int finish(struct upload *u, struct problem *problem)
{
	if (u->packed && !u->gzip.whole)
		return problem_invalid(problem, "the body ends in the middle of its gzip stream");
	if (u->is_form && multipart_finish(&u->form, problem) < 0)
		return -EINVAL;
	if (u->files == 0)
		return problem_invalid(problem, "the form has no part named \"file\"");
	if (u->named)
		return end_file(u, problem);
	reply(u);
	return 0;
}

static void advance(struct call *c)
{
	struct upload *u = (struct upload *)c;
	struct problem problem;
	int r = 1;

	while (r > 0 && !c->ended && u->stage < FILE_SENT && c->to_agent.len < CALL_BACKLOG_BYTES)
		r = (u->is_form ? step_form(u, &problem) : 0) ?: step_body(u, &problem);
	c->body_held = r != 0;
	if (r == 0 && u->body_ended)
		r = finish(u, &problem);
	if (r < 0)
		call_fail(c, &problem);
	c->kind_bytes = u->body.capacity + u->form.in.capacity + u->file.items.capacity +
			(u->packed ? GZIP_STATE_BYTES : 0);
}

static void take_body(struct call *c, struct span bytes, bool last)
{
	struct upload *u = (struct upload *)c;

	u->body_ended = last;
	if (buf_put(&u->body, bytes.data, bytes.len) < 0)
		call_no_memory(c);
	advance(c);
}

static void heard(struct call *c, const struct agent_msg *m)
{
	struct upload *u = (struct upload *)c;
	struct files_msg answer;

	if (u->stage == FILE_SENT && file_call_hear(&u->file, m, FILES_ENTRY, &answer)) {
		file_call_add_item(&u->file, entry_json(c->visit.dialect, &answer.entry));
		u->stage = FILE_STORED;
	} else if (u->stage != FILE_STORED || m->type != AGENT_DONE) {
		call_broken(c);
	} else if (u->named) {
		reply(u);
	} else {
		/* The agent closes this stream now, and the next part may be long in coming. */
		call_hang_up(c);
		u->stage = BETWEEN_FILES;
		advance(c);
	}
}

static int read_query(struct upload *u, struct problem *problem)
{
	struct call *c = &u->file.call;
	uint64_t mode = MODE_UNSPECIFIED;
	char digits[32];

	if (c->visit.dialect != DIALECT_V1)
		return file_call_envd_query(&u->file, "write", problem);
	if (file_call_v1_query(&u->file, "mode", NULL, problem) < 0 ||
	    query_number(c->visit.request->query, "mode", 0, 07777, &mode, problem) < 0 ||
	    query_text(c->visit.request->query, "mode", digits, sizeof(digits), problem) < 0)
		return -EINVAL;
	if (digits[0] == '0' && digits[1])
		return problem_invalid(problem, "mode is decimal, with no leading 0: 0644 is 420");
	u->file.question.ask.mode = mode;
	return 0;
}

static int read_headers(struct upload *u, struct problem *problem)
{
	const struct http_request *request = u->file.call.visit.request;
	const char *encoding = http_header(request, "Content-Encoding") ?: "identity";

	u->packed = strcasecmp(encoding, "gzip") == 0 || strcasecmp(encoding, "x-gzip") == 0;
	if (!u->packed && strcasecmp(encoding, "identity") != 0)
		return problem_invalid(problem,
				       "a Content-Encoding of %.40s is not supported; gzip is",
				       encoding);
	if (http_header(request, "Content-Range"))
		return problem_invalid(problem,
				       "Content-Range is not supported: send the whole file");
	if (headers_metadata(request->headers, &u->metadata, problem) < 0)
		return -EINVAL;
	u->file.question.ask.metadata = buf_span(&u->metadata);
	u->is_form = http_lists(request, "Content-Type", FORM_TYPE);
	if (u->is_form && u->file.call.visit.dialect == DIALECT_V1)
		return problem_invalid(problem, "the body must be the file's bytes, not a form");
	if (u->is_form)
		return multipart_init(&u->form, http_header(request, "Content-Type"), problem);
	return u->named ? 0 :
			  problem_invalid(
				  problem,
				  "the parameter path is required, unless the body is " FORM_TYPE);
}

static void begin(struct call *c, json_t *body)
{
	struct upload *u = (struct upload *)c;
	const struct files_ask *ask = file_call_init(&u->file);
	struct problem problem;

	(void)body;
	u->body = BUF_INIT(MIB);
	u->metadata = BUF_INIT(ENTRY_METADATA_MAX);

	int r = read_query(u, &problem);

	u->named = ask->path[0];
	if (r < 0 || read_headers(u, &problem) < 0)
		call_fail(c, &problem);
	else if (!u->is_form)
		open_file(u);
}

static void done(struct call *c)
{
	struct upload *u = (struct upload *)c;

	buf_done(&u->body);
	buf_done(&u->metadata);
	gzip_done(&u->gzip);
	multipart_done(&u->form);
	file_call_done(c);
}

void route_file_upload(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct upload),
		.begin = begin,
		.body = take_body,
		.heard = heard,
		.room = advance,
		.done = done,
	};

	call_start(v, &kind);
}
