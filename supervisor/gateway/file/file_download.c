/* Sends a sandbox's file to the client as it comes. The agent is held to the length that it gave. */
#include <stdio.h>
#include <strings.h>

#include "lib/text/url.h"
#include "supervisor/gateway/conn/gzip.h"
#include "supervisor/gateway/file/file_call.h"
#include "supervisor/gateway/file/file_headers.h"

#define HEADERS_MAX (16 * KIB)
/* The sandbox wrote these bytes, and a browser must never take them for a page of this origin. */
#define INERT_HEADERS                          \
	"X-Content-Type-Options: nosniff\r\n"  \
	"Content-Security-Policy: sandbox\r\n" \
	"Cache-Control: no-store\r\n"          \
	"Content-Disposition: attachment; filename*=UTF-8''"

struct download {
	struct file_call file;
	struct http_reply head; /* its status is 0 until the agent has answered */
	struct buf headers;
	bool sized, packing;
	uint64_t left;
	struct gzip gzip;
};

static void begin(struct call *c, json_t *body)
{
	struct download *d = (struct download *)c;
	const struct http_request *request = c->visit.request;
	struct files_ask *ask = file_call_init(&d->file);
	const char *encodings = http_header(request, "Accept-Encoding");
	struct problem problem;

	(void)body;
	if ((c->visit.dialect == DIALECT_V1 ?
		     file_call_v1_query(&d->file, NULL, NULL, &problem) :
		     file_call_envd_query(&d->file, "read", &problem)) < 0) {
		call_fail(c, &problem);
		return;
	}
	/* No reply has a validator, so If-Range never holds. */
	if (!http_header(request, "If-Range"))
		ask->range = headers_range(http_header(request, "Range"));
	/* Most clients offer gzip among others, always. The SDKs offer it alone when told to use it. */
	d->packing = encodings && strcasecmp(encodings, "gzip") == 0 && !ask->range.kind;
	d->headers = BUF_INIT(HEADERS_MAX);
	file_call_ask(&d->file);
}

static int put_text(struct buf *out, const char *text)
{
	return buf_put(out, text, strlen(text));
}

static int put_headers(struct download *d, const struct file_content *content)
{
	const char *path = d->file.question.ask.path, *slash = strrchr(path, '/');
	char line[128] = "";

	if (content->kind == CONTENT_PART)
		snprintf(line, sizeof(line), "Content-Range: bytes %llu-%llu/%llu\r\n",
			 (unsigned long long)content->offset,
			 (unsigned long long)(content->offset + content->length - 1),
			 (unsigned long long)content->size);
	else if (d->packing)
		snprintf(line, sizeof(line), "Content-Encoding: gzip\r\n");
	else if (d->sized)
		snprintf(line, sizeof(line), "Accept-Ranges: bytes\r\n");
	if (put_text(&d->headers, line) < 0 ||
	    put_text(&d->headers, file_call_headers(&d->file)) < 0 ||
	    put_text(&d->headers, INERT_HEADERS) < 0 ||
	    url_encode(&d->headers, span_text(slash ? slash + 1 : path)) < 0)
		return -ENOMEM;
	return put_text(&d->headers, "\r\n");
}

static void refuse_range(struct call *c, unsigned long long size)
{
	struct http_reply head = { 0 };
	struct problem problem;
	char line[64];

	snprintf(line, sizeof(line), "Content-Range: bytes */%llu\r\n", size);
	head.headers = span_text(line);
	problem_set(&problem, PROBLEM_BAD_RANGE, "the range is outside the file's %llu bytes",
		    size);

	json_t *value = problem_json_in(c->visit.dialect, &problem, &head.status);

	call_reply_with(c, head, value);
}

static void pass_on(struct download *d, struct span bytes, bool last)
{
	static struct buf packed = { .max = MIB };
	struct call *c = &d->file.call;

	packed.len = 0;
	if (d->packing && gzip_pack(&d->gzip, bytes, last, &packed) < 0)
		call_no_memory(c);
	call_send(c, &d->head, d->packing ? buf_span(&packed) : bytes, last);
}

static void hear_content(struct download *d, const struct file_content *content)
{
	struct call *c = &d->file.call;

	d->sized = content->kind != CONTENT_UNSIZED;
	d->left = content->length;
	/* The JavaScript SDK knows an empty file by its Content-Length. */
	d->packing &= content->kind != CONTENT_PART && !(d->sized && d->left == 0);
	c->kind_bytes = d->packing ? GZIP_STATE_BYTES : 0;
	if (content->kind == CONTENT_OUTSIDE)
		refuse_range(c, content->size);
	else if (put_headers(d, content) < 0)
		call_no_memory(c);
	d->head = (struct http_reply){
		.status = content->kind == CONTENT_PART ? 206 : 200,
		.type = "application/octet-stream",
		.headers = buf_span(&d->headers),
		.has_length = d->sized && !d->packing,
		.length = content->length,
	};
}

static void heard(struct call *c, const struct agent_msg *m)
{
	struct download *d = (struct download *)c;
	struct files_msg answer;

	if (!d->head.status) {
		if (file_call_hear(&d->file, m, FILES_CONTENT, &answer))
			hear_content(d, &answer.content);
	} else if (m->type == AGENT_DATA && (!d->sized || m->data.len <= d->left)) {
		d->left -= m->data.len;
		pass_on(d, m->data, d->sized && d->left == 0);
	} else if (m->type == AGENT_DONE && (!d->sized || d->left == 0)) {
		pass_on(d, span_of(NULL, 0), true);
	} else {
		call_broken(c);
	}
}

static void done(struct call *c)
{
	struct download *d = (struct download *)c;

	gzip_done(&d->gzip);
	buf_done(&d->headers);
	file_call_done(c);
}

void route_file_download(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct download),
		.begin = begin,
		.heard = heard,
		.done = done,
	};

	call_start(v, &kind);
}
