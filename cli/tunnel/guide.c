#include "cli/tunnel/guide.h"

#include "cli/terminal/text.h"
#include "cli/tunnel/limits.h"
#include "lib/msg/no_queue.h"
#include "lib/text/http_text.h"

/* Any request may keep the first. All together may keep the second besides. */
#define KEEP_FREE_BYTES (256 * KIB)
#define KEEP_SHARED_BYTES (256 * MIB)
/* The longest JSON that a node takes. */
#define KEEP_MAX (64 * MIB)
/* A sandbox's own server may be the one that replies, and a node's refusal is short. */
#define REFUSAL_MAX (8 * KIB)
#define HELD_MAX (512 * KIB)
#define ANSWER_MAX (256 * MIB)
#define ANSWER_STEP_BYTES (64 * KIB)
#define COMPLAINT_GAP_MS (10 * 1000ULL)

static size_t shared_bytes;

static void on_heard(struct inquiries *all, size_t node, const struct heard *heard)
{
	struct guide *g = container_of(all, struct guide, inquiries);

	journey_hear(&g->journey, node, heard);
	if (g->round != g->journey.round)
		inquiries_forget(all);
	task_due(g->task, 0);
}

/* What is for one holder finds it before a long body is sent. The rest may need several nodes. */
static void allow_keeping(struct guide *g, const struct message *request)
{
	uint64_t wanted = request->has_length ? request->length :
						JOURNEY_BODY_MAX + KEEP_FREE_BYTES;

	if (g->journey.it.way != WAY_HOLDER && wanted > KEEP_FREE_BYTES &&
	    wanted <= MIN(KEEP_MAX, KEEP_SHARED_BYTES - shared_bytes))
		g->charged_bytes = wanted;
	shared_bytes += g->charged_bytes;
	g->keep_bytes = MAX(g->charged_bytes, KEEP_FREE_BYTES);
	g->journey.bulky = wanted > g->keep_bytes;
}

int guide_new(const struct rules *rules, const struct message *request,
	      const struct verdict *verdict, struct task *task, struct guide **out,
	      struct refusal *refusal)
{
	const char *name = verdict->to == TO_CONTROL ? message_header(request, NODE_HEADER) : NULL;
	const struct fleet_node *picked = name ? fleet_node_named(rules->fleet, span_text(name)) :
						 NULL;

	if (name && !picked)
		return refuse(refusal, 400, "invalid_request",
			      NODE_HEADER ": the fleet has no node \"%.64s\"", name);

	struct guide *g = malloc(sizeof(*g));

	if (!g)
		return refuse(refusal, 503, "overloaded", "the tunnel is out of memory");
	*g = (struct guide){
		.journey = { .fleet = rules->fleet,
			     .method = request->method,
			     .target = message_line(request),
			     .sandbox = verdict->sandbox[0] ? verdict->sandbox : NULL,
			     .token = verdict->to == TO_ENVD ?
					      message_header(request, "X-Access-Token") :
					      NULL,
			     .idempotency_key = message_header(request, "Idempotency-Key"),
			     .picked = picked },
		.task = task,
		.inquiries = { .minted = verdict->minted,
			       .for_stranger = verdict->caller != CALLER_HOLDER,
			       .hear = on_heard },
		.by_lines = message_lists(request, "Content-Type", "application/x-ndjson"),
		.trusted = judge_may_hear_causes(rules, verdict),
		.text = BUF_INIT(ANSWER_MAX),
	};
	list_init(&g->inquiries.open);
	journey_begin(&g->journey);
	allow_keeping(g, request);
	/* It is sent as it comes, and the nodes then say what it needs. */
	if (g->journey.step == JOURNEY_READ &&
	    (g->journey.bulky || (request->has_length && request->length > JOURNEY_BODY_MAX)))
		journey_read(&g->journey, NULL);
	*out = g;
	return 0;
}

void guide_free(struct guide *g)
{
	if (!g)
		return;
	inquiries_forget(&g->inquiries);
	pool_withdraw(&g->scout);
	journey_done(&g->journey);
	buf_wipe(&g->text);
	shared_bytes -= g->charged_bytes;
	free(g);
}

void guide_read(struct guide *g, struct span bytes, bool last)
{
	const uint8_t *end = g->by_lines && bytes.len ? memchr(bytes.data, '\n', bytes.len) : NULL;
	size_t len = end ? (size_t)(end - bytes.data) : bytes.len;
	bool fits = len <= JOURNEY_BODY_MAX - g->text.len &&
		    buf_put(&g->text, bytes.data, len) == 0;

	/* Chunks take more room than their bytes, so the exchange may be the first to have none. */
	if (fits && !last && !end && !g->journey.bulky)
		return;

	cleanup_json json_t *body = json_loadb((const char *)g->text.data, g->text.len,
					       JSON_ALLOW_NUL, NULL);

	buf_wipe(&g->text);
	journey_read(&g->journey, body);
}

bool guide_move(struct guide *g)
{
	struct journey *j = &g->journey;
	struct question question;
	struct error err;

	if (j->step == JOURNEY_SCOUT) {
		if (!g->scout.task)
			pool_scout(&g->scout, g->task);
		if (g->scout.failed)
			journey_scouted(j);
		return g->scout.failed;
	}
	g->round = j->round;
	while (g->round == j->round && journey_question(j, &question))
		if (inquiry_start(&g->inquiries, &question, &err) < 0)
			journey_hear(j, question.node, &(struct heard){ .why = err.text });
	if (g->round != j->round)
		inquiries_forget(&g->inquiries);
	return g->round != j->round;
}

int guide_amend_head(const struct guide *g, struct buf *head)
{
	const struct journey *j = &g->journey;
	cleanup_buf struct buf old = *head;
	const uint8_t *line_end = memchr(old.data, '\n', old.len);

	if (j->it.way == WAY_ROOM)
		pool_scout(NULL, NULL);
	*head = BUF_INIT(old.max);
	buf_drop(&old, line_end + 1 - old.data);

	int r = line_put(head, "%s %s HTTP/1.1", j->method, j->new_target ?: j->target);

	if (r == 0 && j->hasty)
		r = line_put(head, "Prefer: " NO_QUEUE_PREFERENCE);
	return r ?: buf_put(head, old.data, old.len);
}

/* The SDKs show no header, so the log says it too. */
static const char *tell_silence(const struct journey *j, char names[JOURNEY_NAMES_SIZE])
{
	static uint64_t next_ms;

	journey_names(j->fleet, j->silent, names);
	if (names[0] && task_now_ms() >= next_ms) {
		next_ms = task_now_ms() + COMPLAINT_GAP_MS;
		say("answering without %s (%s)", names, j->silence.text);
	}
	return names;
}

bool guide_hear(struct guide *g, struct message *reply)
{
	struct journey *j = &g->journey;
	bool reads = journey_minds(j, reply->status) && reply->framing == FRAMING_LENGTH &&
		     reply->length <= (j->it.way == WAY_HOLDER ? REFUSAL_MAX : HELD_MAX);
	char names[JOURNEY_NAMES_SIZE];

	if (reads && !reply->complete)
		return false;

	cleanup_json json_t *body = reads ? json_loadb((const char *)reply->body.data,
						       reply->body.len, JSON_ALLOW_NUL, NULL) :
					    NULL;

	journey_sent(j, &(struct heard){ .status = reply->status, .body = body });
	if (j->step == JOURNEY_RELAY && tell_silence(j, names)[0] &&
	    buf_reserve(&reply->headers, sizeof(UNANSWERED_HEADER) + sizeof(names)) == 0) {
		buf_put_string(&reply->headers, UNANSWERED_HEADER);
		buf_put_string(&reply->headers, names);
	}
	return true;
}

struct refusal guide_refusal(const struct guide *g)
{
	const struct journey *j = &g->journey;
	bool has_cause = g->trusted && node_set_any(j->silent);
	struct refusal refusal;

	refuse(&refusal, j->status, j->code, "%s%s%s", j->why.text, has_cause ? "; " : "",
	       has_cause ? j->silence.text : "");
	return refusal;
}

static int put_answer(struct buf *out, const struct journey *j)
{
	cleanup_buf struct buf body = BUF_INIT(ANSWER_MAX);
	bool has_body = j->status != HTTP_STATUS_NO_CONTENT;
	char names[JOURNEY_NAMES_SIZE];
	int r = has_body && j->body ? json_put(&body, j->body) : 0;

	r = r ?: line_put(out, "HTTP/1.1 %d %s", j->status, llhttp_status_name(j->status));
	if (r == 0 && has_body)
		r = line_put(out, "Content-Type: application/json\r\nContent-Length: %zu",
			     body.len);
	if (r == 0 && j->status == HTTP_STATUS_SERVICE_UNAVAILABLE)
		r = line_put(out, "Retry-After: 1");
	if (r == 0 && j->next[0])
		r = line_put(out, "X-Next-Token: %s", j->next);
	if (r == 0 && j->status < HTTP_STATUS_BAD_REQUEST && tell_silence(j, names)[0])
		r = line_put(out, UNANSWERED_HEADER ": %s", names);
	return r ?: buf_put(out, "\r\n", 2) ?: buf_put(out, body.data, body.len);
}

int guide_answer(struct guide *g, struct message *reply)
{
	cleanup_buf struct buf part = BUF_INIT(ANSWER_STEP_BYTES);
	int r = reply->started ? 0 : put_answer(&g->text, &g->journey);
	struct error unused;

	r = r ?: buf_put(&part, g->text.data, MIN(g->text.len, ANSWER_STEP_BYTES));
	buf_drop(&g->text, part.len);
	return r ?: message_parse(reply, &part, &unused);
}
