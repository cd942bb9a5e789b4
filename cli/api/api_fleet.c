#include "cli/api/api_fleet.h"

#include <stdio.h>

#include "cli/fleet/fleet.h"
#include "cli/fleet/journey.h"
#include "cli/fleet/whereabouts.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/msg/no_queue.h"
#include "lib/text/http_text.h"

/* The longest JSON that a node takes, and its framing. */
#define KEPT_MAX (65 * MIB)
#define HEADERS_SIZE 256

struct api_trip {
	struct journey journey;
	char *method, *path, *headers;
	struct buf kept;
	size_t node; /* of the api's connection */
};

/* For each node that this process has spoken to, with a connection that is at rest. */
static struct post {
	struct endpoint endpoint;
	struct connection idle;
} *posts[FLEET_NODES_MAX];
static bool list_was_partial;

static struct post *post_of(const struct api *api, size_t node)
{
	const struct fleet *fleet = api->endpoint->fleet;

	if (!posts[node] && (posts[node] = malloc(sizeof(struct post)))) {
		*posts[node] = (struct post){ *api->endpoint, CONNECTION_INIT };
		fleet_aim(&posts[node]->endpoint, fleet, &fleet->nodes[node]);
	}
	return posts[node];
}

static void park(struct connection *c, struct post *post, bool is_reusable)
{
	if (!post || !is_reusable || post->idle.tls) {
		connection_close(c, is_reusable);
		return;
	}
	post->idle = *c;
	post->idle.endpoint = &post->endpoint;
	*c = CONNECTION_INIT;
}

static void park_own(struct api *api)
{
	park(&api->connection, posts[api->trip->node], api_is_reusable(api));
}

static struct connection unpark(struct post *post)
{
	struct pollfd readable = { .fd = post->idle.fd, .events = POLLIN };
	struct connection c = post->idle;

	post->idle = CONNECTION_INIT;
	if (c.tls && (tls_pending(c.tls) || poll(&readable, 1, 0) != 0))
		connection_close(&c, false);
	return c;
}

/* If it comes to nothing, the nodes are tried by name. */
static void scout(struct api *api)
{
	const struct fleet *fleet = api->endpoint->fleet;
	struct connection c = CONNECTION_INIT;
	const struct fleet_node *node = NULL;
	struct error ignored;

	if (connection_open(&c, api->endpoint, monotonic_ms() + API_TRY_MS, &ignored) == 0)
		node = fleet_node_of_peer(fleet, c.tls);
	if (node)
		whereabouts_note_room(node - fleet->nodes, true);
	park(&c, node ? post_of(api, node - fleet->nodes) : NULL, node);
	journey_scouted(&api->trip->journey);
}

static struct heard heard_from(const struct api *api, const struct error *err)
{
	if (!api->reply.complete)
		return (struct heard){ .why = err->text };
	return (struct heard){ .status = api->reply.parser.status_code,
			       .body = api->reply.document };
}

static void ask(struct api *api, const struct question *q)
{
	struct post *post = post_of(api, q->node);
	cleanup_api struct api one = API_INIT(post ? &post->endpoint : NULL);
	struct error err = { "out of memory" };

	if (post) {
		one.connection = unpark(post);
		one.is_lent = true;
		api_ask(&one, q->method, q->target, q->body, API_TRY_MS, &err);
		park(&one.connection, post, api_is_reusable(&one));
	}

	struct heard heard = heard_from(&one, &err);

	journey_hear(&api->trip->journey, q->node, &heard);
}

/* For another reply to the same request. */
static void restart_reply(struct reply *reply)
{
	struct reply old = *reply;

	reply_done(reply);
	reply_init(reply, old.on_event, old.context);
	reply->on_bytes = old.on_bytes;
}

static int send_request(struct api *api, struct error *err)
{
	struct api_trip *trip = api->trip;
	const struct journey *j = &trip->journey;
	struct post *post = post_of(api, j->node);
	char headers[HEADERS_SIZE];

	if (!post)
		return fail(err, -ENOMEM, "out of memory");
	snprintf(headers, sizeof(headers), "%s%s", trip->headers,
		 j->hasty ? "Prefer: " NO_QUEUE_PREFERENCE "\r\n" : "");
	trip->node = j->node;
	api->connection = unpark(post);
	return api_put_head(api, &post->endpoint, j->method, j->new_target ?: j->target, headers, API_WAIT_MS, err) ?:
		       tls_write(api->connection.tls, buf_span(&trip->kept), err);
}

static void warn_of_silence(const struct journey *j)
{
	static struct node_set told;
	char names[JOURNEY_NAMES_SIZE];
	bool is_list = j->it.way == WAY_LIST;

	list_was_partial |= is_list && node_set_any(j->silent);
	if (!node_set_any(node_set_minus(j->silent, told)))
		return;
	told = node_set_or(told, j->silent);
	say("%s %s, which did not answer (%s)%s",
	    is_list ? "the list leaves out" : "this was done without",
	    journey_names(j->fleet, j->silent, names), j->silence.text,
	    j->it.way == WAY_MINT ? "; `kiln fleet apply` makes up for that" : "");
}

/* As if a node had sent it. */
static int give_answer(struct api *api, struct error *err)
{
	const struct journey *j = &api->trip->journey;
	cleanup_buf struct buf head = BUF_INIT(HEADERS_SIZE), body = BUF_INIT(KEPT_MAX);
	cleanup_json json_t *value = json_incref(j->body);
	bool has_cause = j->code && node_set_any(j->silent);

	if (j->code) {
		fail(err, 0, "%s%s%s", j->why.text, has_cause ? "; " : "",
		     has_cause ? j->silence.text : "");
		value = json_pack("{s:s,s:o}", "code", j->code, "message",
				  json_from_lossy(span_text(err->text)));
	} else {
		warn_of_silence(j);
	}
	if ((value && j->status != HTTP_STATUS_NO_CONTENT && json_put(&body, value) < 0) ||
	    line_put(&head, "HTTP/1.1 %d \r\nContent-Length: %zu\r\n", j->status, body.len) < 0)
		return fail(err, -EMSGSIZE, "the nodes' answers are over %llu MiB", KEPT_MAX / MIB);
	return reply_feed(&api->reply, buf_span(&head), err) ?:
		       reply_feed(&api->reply, buf_span(&body), err);
}

static int travel(struct api *api, struct error *err)
{
	struct journey *j = &api->trip->journey;
	struct question question;

	for (;;) {
		if (j->step == JOURNEY_READ)
			return 0;
		if (j->step == JOURNEY_ANSWER)
			return give_answer(api, err);
		if (j->step == JOURNEY_SCOUT) {
			scout(api);
		} else if (j->step == JOURNEY_SEND) {
			if (send_request(api, err) == 0)
				return 0;
			connection_close(&api->connection, false);
			journey_sent(j, &(struct heard){ .why = err->text, .unread = true });
		} else if (journey_question(j, &question)) {
			ask(api, &question);
		}
	}
}

int api_fleet_begin(struct api *api, const char *method, const char *path, const char *headers,
		    struct error *err)
{
	struct api_trip *trip = malloc(sizeof(*trip));

	api_fleet_done(api);
	reply_done(&api->reply);
	reply_init(&api->reply, NULL, NULL);
	api->sent = false;
	if (!trip)
		return fail(err, -ENOMEM, "out of memory");
	*trip = (struct api_trip){ .method = strdup(method),
				   .path = strdup(path),
				   .headers = strdup(headers),
				   .kept = BUF_INIT(KEPT_MAX) };
	api->trip = trip;
	if (!trip->method || !trip->path || !trip->headers)
		return fail(err, -ENOMEM, "out of memory");
	trip->journey = (struct journey){ .fleet = api->endpoint->fleet,
					  .method = trip->method,
					  .target = trip->path,
					  .picked = api->endpoint->picked };
	journey_begin(&trip->journey);
	return travel(api, err);
}

int api_fleet_read(struct api *api, const json_t *body, struct error *err)
{
	if (!api->trip || api->trip->journey.step != JOURNEY_READ)
		return 0;
	journey_read(&api->trip->journey, body);
	return travel(api, err);
}

void api_fleet_keep(struct api *api, struct span bytes)
{
	struct api_trip *trip = api->trip;

	if (trip && (trip->journey.spent || buf_put(&trip->kept, bytes.data, bytes.len) < 0)) {
		trip->journey.spent = true;
		buf_wipe(&trip->kept);
	}
}

int api_fleet_after(struct api *api, int result, struct error *err)
{
	struct journey *j = api->trip ? &api->trip->journey : NULL;
	const struct reply *reply = &api->reply;

	if (!j || j->step != JOURNEY_SEND)
		return result;

	bool streams = reply->in_body && reply->parser.status_code == HTTP_STATUS_OK &&
		       (reply->on_event || reply->on_bytes);
	struct heard heard = heard_from(api, err);

	if (streams)
		heard = (struct heard){ .status = HTTP_STATUS_OK };
	else if (result == 0 && !reply->complete)
		return 0;
	heard.unread = result == -EKEYREJECTED || strcmp(j->method, "GET") == 0;
	journey_sent(j, &heard);
	if (j->step == JOURNEY_RELAY) {
		j->spent = true;
		warn_of_silence(j);
	}
	/* Callers have words of their own for a request that may have been acted on. */
	if (j->step == JOURNEY_RELAY || (j->code && strcmp(j->code, "node_lost") == 0))
		return result;
	park_own(api);
	restart_reply(&api->reply);
	api->held_until_ms = 0;
	return travel(api, err);
}

void api_fleet_done(struct api *api)
{
	struct api_trip *trip = api->trip;

	if (!trip)
		return;
	park_own(api);
	journey_done(&trip->journey);
	buf_wipe(&trip->kept);
	free(trip->method);
	free(trip->path);
	free(trip->headers);
	free(trip);
	api->trip = NULL;
}

const struct fleet_node *api_last_node(const struct api *api)
{
	return api->trip ? &api->endpoint->fleet->nodes[api->trip->node] : NULL;
}

void api_build_beside(const struct api *api)
{
	if (api->trip)
		journey_build_on(api->trip->node);
}

bool api_list_was_partial(void)
{
	return list_was_partial;
}
