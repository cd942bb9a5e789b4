#include "cli/api/api.h"

#include <assert.h>
#include <stdio.h>

#include "cli/api/api_fleet.h"
#include "cli/api/asking.h"
#include "cli/api/profile.h"
#include "cli/api/route.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/util.h"
#include "lib/version.h"

#define HEAD_SIZE (32 * KIB)
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define ACCEPT_LINES "Accept: application/x-ndjson\r\n"
#define STREAM_HEADERS "Content-Type: application/x-ndjson\r\n" ACCEPT_LINES CHUNKED
#define BODY_MAX (64 * MIB)
#define PAUSE_MS 500

bool api_wants_more(const struct api *api)
{
	return !api->connection.tls || tls_unsent(api->connection.tls) == 0;
}

static bool is_settled(const struct api *api)
{
	return api->connection.tls && api->reply.complete && api_wants_more(api);
}

/* Between requests, a node sends nothing but the connection's end. */
bool api_is_reusable(const struct api *api)
{
	struct pollfd readable = { .fd = api->connection.fd, .events = POLLIN };

	return is_settled(api) && api->reply.keeps_connection && !api->body_open &&
	       !tls_pending(api->connection.tls) && poll(&readable, 1, 0) == 0;
}

int api_put_head(struct api *api, const struct endpoint *to, const char *method, const char *path,
		 const char *headers, int wait_ms, struct error *err)
{
	const char *asking = asking_headers(err);
	char head[HEAD_SIZE];
	size_t len = snprintf(head, sizeof(head),
			      "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: kiln/" KILN_VERSION
			      "\r\nPrefer: " HELD_PREFERENCE "\r\n%s%s\r\n",
			      method, path, strstr(to->url, "//") + 2, asking ?: "", headers);
	int r = 0;

	if (!asking)
		r = -EKEYREJECTED;
	else if (len >= HEAD_SIZE)
		r = fail(err, -EMSGSIZE, "the request's head is over %llu bytes", HEAD_SIZE - 1);
	else if (!api->connection.tls)
		r = connection_open(&api->connection, to, monotonic_ms() + wait_ms, err);
	r = r ?: tls_write(api->connection.tls, span_text(head), err);
	api->sent = r == 0;
	return r;
}

static int begin(struct api *api, const char *method, const char *path, const char *headers,
		 int wait_ms, struct error *err)
{
	int r;

	if (api->endpoint->fleet) {
		r = asking_headers(err) ? api_fleet_begin(api, method, path, headers, err) :
					  -EKEYREJECTED;
	} else {
		if (!api->is_lent && !api_is_reusable(api))
			connection_close(&api->connection, is_settled(api));
		api->is_lent = false;
		reply_done(&api->reply);
		reply_init(&api->reply, NULL, NULL);
		r = api_put_head(api, api->endpoint, method, path, headers, wait_ms, err);
	}
	api->body_open = strstr(headers, CHUNKED);
	api->body_left = api->held_until_ms = 0;
	return r;
}

/* A fleet's answer may have come with no connection. */
static int put(struct api *api, struct span bytes, struct error *err)
{
	api_fleet_keep(api, bytes);
	return api->connection.tls ? tls_write(api->connection.tls, bytes, err) : 0;
}

int api_stream(struct api *api, const char *path, reply_event_fn *on_event, void *context,
	       struct error *err)
{
	int r = begin(api, "POST", path, STREAM_HEADERS, API_WAIT_MS, err);

	api->reply.on_event = on_event;
	api->reply.context = context;
	return r;
}

int api_download(struct api *api, const char *path, reply_bytes_fn *on_bytes, void *context,
		 struct error *err)
{
	int r = begin(api, "GET", path, "", API_WAIT_MS, err);

	api->reply.on_bytes = on_bytes;
	api->reply.context = context;
	return r;
}

int api_upload(struct api *api, const char *path, struct error *err)
{
	return api_upload_as(api, "PUT", path, "application/octet-stream", err);
}

int api_upload_as(struct api *api, const char *method, const char *path, const char *type,
		  struct error *err)
{
	char headers[128];

	snprintf(headers, sizeof(headers), "Content-Type: %s\r\n" CHUNKED, type);
	return begin(api, method, path, headers, API_WAIT_MS, err);
}

int api_upload_sized(struct api *api, const char *path, uint64_t bytes, struct error *err)
{
	char headers[128];

	snprintf(headers, sizeof(headers),
		 "Content-Type: application/octet-stream\r\nContent-Length: %llu\r\n",
		 (unsigned long long)bytes);

	int r = begin(api, "PUT", path, headers, API_WAIT_MS, err);

	api->body_left = bytes;
	api->body_open = bytes > 0;
	return r;
}

int api_send(struct api *api, struct span bytes, struct error *err)
{
	char size[32];

	/* A node that holds a body back sends interim replies, and a long body may get any number. */
	api->reply.head_bytes = MIN(api->reply.head_bytes, 1);
	if (api->body_left > 0) {
		assert(bytes.len <= api->body_left);
		api->body_left -= bytes.len;
		api->body_open = api->body_left > 0;
		return put(api, bytes, err);
	}
	api->body_open = bytes.len > 0;
	if (bytes.len == 0)
		return put(api, span_text("0\r\n\r\n"), err);
	snprintf(size, sizeof(size), "%zx\r\n", bytes.len);

	int r = put(api, span_text(size), err);

	r = r ?: put(api, bytes, err);
	return r ?: put(api, span_text("\r\n"), err);
}

static int put_line(struct buf *text, const json_t *value, struct error *err)
{
	int r = value ? json_put(text, value) : -ENOMEM;

	r = r ?: buf_put(text, "\n", 1);
	return r < 0 ? fail(err, r, "cannot make a request of up to %llu MiB: %s", BODY_MAX / MIB,
			    strerror(-r)) :
		       0;
}

int api_send_line(struct api *api, const json_t *value, struct error *err)
{
	cleanup_buf struct buf line = BUF_INIT(BODY_MAX);
	int r = put_line(&line, value, err) ?: api_fleet_read(api, value, err);

	return r ?: api_send(api, buf_span(&line), err);
}

static int feed(struct api *api, struct span bytes, struct error *err)
{
	const struct reply *reply = &api->reply;
	char before[APPROVAL_ID_SIZE];

	memcpy(before, reply->approval, sizeof(before));

	int r = reply_feed(&api->reply, bytes, err);

	if (strcmp(before, reply->approval) != 0) {
		api->held_until_ms = monotonic_ms() + reply->held_ms + API_SANDBOX_MS;
		say("waiting up to %s for an approver to run `kiln approve %s%s`",
		    text_duration((long long)(reply->held_ms + 999) / 1000).text, reply->approval,
		    api->endpoint->is_dev ? " --profile " PROFILE_DEV_APPROVER : "");
	}
	if (reply->in_body)
		api->held_until_ms = 0;
	return r;
}

static int receive(struct api *api, struct error *err)
{
	uint8_t data[TLS_RECORD_BYTES];
	ssize_t n = tls_read(api->connection.tls, data, sizeof(data), err);
	bool answered = api->reply.in_body || api->reply.head_bytes > 0;

	if (n == -EAGAIN)
		return 0;
	if (n == 0 && !answered)
		n = fail(err, -ECONNRESET, "it closed the connection");
	if (n >= 0)
		return feed(api, span_of(data, n), err);
	if (!answered)
		return connection_explain(&api->connection, (int)n, err);
	return fail(err, (int)n, "lost the connection to %s: %s", api->connection.endpoint->url,
		    err->text);
}

static int step(struct api *api, struct pollfd *watched, size_t count, int wait_ms,
		struct error *err)
{
	struct pollfd all[1 + API_WATCHED_MAX] = {
		{ .fd = api->connection.fd, .events = connection_events(&api->connection) }
	};
	bool pending = tls_pending(api->connection.tls);

	assert(count <= API_WATCHED_MAX);
	for (size_t i = 0; i < count; i++)
		all[1 + i] = watched[i];

	int ready = poll(all, 1 + count, pending ? 0 : wait_ms);

	if (ready < 0 && errno == EINTR)
		return 0;
	if (ready < 0)
		return fail(err, -errno, "cannot wait for the node: %m");
	if (ready == 0 && !pending && monotonic_ms() >= api->held_until_ms)
		return fail(err, -ETIMEDOUT, "%s has stopped answering",
			    api->connection.endpoint->url);
	for (size_t i = 0; i < count; i++)
		watched[i] = all[1 + i];
	/* A node that takes no more has usually said why, and that is still to be read. */
	if (all[0].revents & POLLOUT)
		api->connection.send_failed = tls_flush(api->connection.tls, err) < 0;
	return pending || (all[0].revents & ~POLLOUT) ? receive(api, err) : 0;
}

int api_step(struct api *api, struct pollfd *watched, size_t count, int wait_ms, struct error *err)
{
	return api_fleet_after(api, step(api, watched, count, wait_ms, err), err);
}

static int begin_whole(struct api *api, const char *method, const char *path, const json_t *body,
		       const char *accept, int wait_ms, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(BODY_MAX);
	char headers[128] = "";
	int r = body ? put_line(&text, body, err) : 0;

	if (body)
		snprintf(headers, sizeof(headers),
			 "Content-Type: application/json\r\nContent-Length: %zu\r\n%s", text.len,
			 accept);
	r = r ?: begin(api, method, path, headers, MIN(wait_ms, API_WAIT_MS), err);
	r = r ?: api_fleet_read(api, body, err);
	return r ?: put(api, buf_span(&text), err);
}

int api_begin(struct api *api, const char *method, const char *path, const json_t *body,
	      struct error *err)
{
	return begin_whole(api, method, path, body, "", API_WAIT_MS, err);
}

int api_begin_lines(struct api *api, const char *path, const json_t *body, reply_event_fn *on_event,
		    void *context, struct error *err)
{
	int r = begin_whole(api, "POST", path, body, ACCEPT_LINES, API_WAIT_MS, err);

	api->reply.on_event = on_event;
	api->reply.context = context;
	return r;
}

int api_ask(struct api *api, const char *method, const char *path, const json_t *body, int wait_ms,
	    struct error *err)
{
	uint64_t began_ms = monotonic_ms(), end_ms = began_ms + wait_ms;
	const struct fleet_node *last = NULL;
	int r = begin_whole(api, method, path, body, "", wait_ms, err);

	while (r == 0 && !api->reply.complete) {
		/* Each node of a fleet gets all of the time. */
		if (api->trip && last != api_last_node(api))
			end_ms = monotonic_ms() + wait_ms;
		last = api_last_node(api);
		end_ms = MAX(end_ms, api->held_until_ms);
		if (wait_ms >= API_STORAGE_MS && !tls_pending(api->connection.tls))
			progress_await(&(struct pollfd){ api->connection.fd,
							 connection_events(&api->connection), 0 },
				       began_ms, end_ms);

		uint64_t now_ms = MIN(monotonic_ms(), end_ms);

		r = api_step(api, NULL, 0, (int)(end_ms - now_ms), err);
	}
	return r;
}

int api_change(struct api *api, const char *method, const char *path, json_t *taken,
	       struct error *err)
{
	cleanup_json json_t *body = taken;

	if (!body)
		return fail(err, -ENOMEM, "out of memory");

	int r = api_ask(api, method, path, body, API_STORAGE_MS, err);

	if (r < 0 && r != -EKEYREJECTED && api->sent && !api->reply.complete)
		return fail(err, r, "%s. The node may have done it all the same", err->text);
	return r;
}

int api_show_id(const json_t *made, bool as_json, struct error *err)
{
	char id[SANDBOX_ID_SIZE];

	/* Scripts put it into commands. */
	if (route_take_id(made, id, err) < 0)
		return -EBADMSG;
	if (as_json)
		show_json(made, false);
	else
		show("%s", id);
	return 0;
}

static void describe_node(const struct api *api, struct pki_info *info)
{
	cleanup_buf struct buf pem = BUF_INIT(TLS_PEM_MAX);
	struct error ignored;

	if (tls_peer_certificate(api->connection.tls, &pem) == 0)
		pki_read(buf_span(&pem), 0, info, &ignored);
	tls_peer_fingerprint(api->connection.tls, info->fingerprint);
}

int api_call(const struct endpoint *endpoint, const char *method, const char *path,
	     const json_t *body, int wait_ms, struct answer *answer, struct error *err)
{
	cleanup_api struct api api = API_INIT(endpoint);
	int r = api_ask(&api, method, path, body, wait_ms, err);

	answer->sent = api.sent;
	if (answer->sent && api.connection.tls && !endpoint->inward)
		describe_node(&api, &answer->node);
	answer->status = api.reply.complete ? api.reply.parser.status_code : 0;
	answer->document = json_incref(api.reply.document);
	return r;
}

bool api_may_recover(int code, const struct answer *answer)
{
	return answer->status ? answer->status == HTTP_STATUS_SERVICE_UNAVAILABLE :
				code != -EKEYREJECTED;
}

bool api_may_ask_again(const struct api *api, int code)
{
	return code == -EREMOTEIO ?
		       api->reply.parser.status_code >= HTTP_STATUS_INTERNAL_SERVER_ERROR :
		       code != -EKEYREJECTED && code != -EBADMSG;
}

bool api_pause(uint64_t end_ms)
{
	uint64_t now_ms = monotonic_ms();

	if (now_ms >= end_ms)
		return false;
	poll(NULL, 0, (int)MIN(end_ms - now_ms, PAUSE_MS));
	return true;
}

int api_get(const struct endpoint *endpoint, const char *path, int wait_ms, json_t **document,
	    struct error *err)
{
	cleanup_answer struct answer answer = {};
	int r = api_call(endpoint, "GET", path, NULL, wait_ms, &answer, err);

	if (r == 0)
		*document = json_incref(answer.document);
	return r;
}

void api_done(struct api *api)
{
	api_fleet_done(api);
	connection_close(&api->connection, is_settled(api));
	reply_done(&api->reply);
}
