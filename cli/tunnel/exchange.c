#include "cli/tunnel/exchange.h"

#include "cli/api/reply.h"
#include "cli/tunnel/heads.h"
#include "cli/tunnel/limits.h"
#include "lib/text/http_text.h"

#define PIECE_MAX (256 * KIB)
#define REPEAT_MAX (4 * MESSAGE_HEAD_MAX)

/* What is being put together for one leg. */
static struct buf piece = { .max = PIECE_MAX };

static void cut(struct exchange *x)
{
	x->outcome = x->framing == FRAMING_CLOSE ? EXCHANGE_CUT : EXCHANGE_CLOSE;
}

/* made is the result of making the piece. */
static void send_to_client(struct exchange *x, int made)
{
	if (made < 0) {
		x->outcome = EXCHANGE_CUT;
	} else if (piece.len > 0) {
		buf_drop(&piece, x->probes);
		x->probes = 0;
		leg_put(x->client, buf_span(&piece));
	}
	buf_drop(&piece, piece.len);
}

static void send_to_node(struct exchange *x, int made)
{
	if (made < 0)
		x->outcome = EXCHANGE_CUT;
	if (x->node)
		leg_put(x->node, buf_span(&piece));

	struct journey *j = x->guide ? &x->guide->journey : NULL;

	if (!(j ? !j->spent : x->repeatable) || buf_put(&x->sent, piece.data, piece.len) < 0) {
		x->repeatable = false;
		buf_done(&x->sent);
		if (j)
			j->spent = true;
	}
	x->replayed = x->sent.len;
	buf_drop(&piece, piece.len);
}

/* What is left of a request that is answered early could not be told from the next one. */
static bool may_keep(const struct exchange *x)
{
	return x->request->keep_alive && x->request->complete && !x->last;
}

static void answer(struct exchange *x, const struct refusal *refusal)
{
	bool is_head = x->request->has_head && strcmp(x->request->method, "HEAD") == 0;

	x->status = refusal ? refusal->status : HTTP_STATUS_OK;
	x->outcome = may_keep(x) ? EXCHANGE_KEEP : EXCHANGE_CLOSE;
	send_to_client(x,
		       heads_put_own(&piece, refusal, x->verdict.wording, !is_head, may_keep(x)));
}

static void answer_with_page(struct exchange *x)
{
	const struct asset *page = x->verdict.page;

	x->status = HTTP_STATUS_OK;
	x->outcome = may_keep(x) ? EXCHANGE_KEEP : EXCHANGE_CLOSE;
	send_to_client(x, heads_put_page(&piece, page, may_keep(x)));
	if (strcmp(x->request->method, "HEAD") != 0)
		leg_put(x->client, span_of(page->start, page->end - page->start));
}

void exchange_refuse(struct exchange *x, const struct refusal *refusal)
{
	if (x->status)
		cut(x);
	else
		answer(x, refusal);
}

struct refusal exchange_bad_request(int code, const struct error *err)
{
	struct refusal refusal;

	refuse(&refusal, code == -EMSGSIZE ? 431 : 400,
	       code == -EMSGSIZE ? "headers_too_large" : "bad_http",
	       "the request is not valid HTTP: %s", err->text);
	return refusal;
}

/* To the SDKs, 502 says that a sandbox is dead, and 503 that nothing happened and they may try again. */
static void give_up(struct exchange *x, bool maybe_acted, const char *cause)
{
	bool trusted = judge_may_hear_causes(x->rules, &x->verdict);
	struct refusal refusal;

	if (maybe_acted && !x->verdict.harmless)
		refuse(&refusal, 500, "node_lost",
		       "kiln tunnel lost its node before the answer, so the request may or may not "
		       "have taken effect: %s",
		       cause);
	else
		refuse(&refusal, 503, "node_unreachable", "kiln tunnel cannot use its node: %s",
		       trusted ? cause : "the tunnel's log says why");
	exchange_refuse(x, &refusal);
}

void exchange_begin(struct exchange *x)
{
	struct refusal refusal;

	x->begun_ms = task_now_ms();
	x->sent = BUF_INIT(REPEAT_MAX);
	x->repeatable = true;
	message_init(&x->reply, HTTP_RESPONSE);
	if (judge(x->request, x->rules, &x->verdict, &refusal) < 0) {
		answer(x, &refusal);
		return;
	}
	if (x->verdict.to == TO_PAGE) {
		answer_with_page(x);
		return;
	}
	x->request_sent = x->verdict.to == TO_HEALTH;
	if (x->rules->fleet) {
		if (guide_new(x->rules, x->request, &x->verdict, x->client->task, &x->guide,
			      &refusal) < 0)
			answer(x, &refusal);
		else
			x->sent = BUF_INIT(x->guide->keep_bytes);
		return;
	}
	send_to_node(x, heads_put_request(&piece, x->request, &x->verdict, x->rules, x->address));
	if (x->repeatable)
		pool_ask(&x->wish, 0, x->client->task);
	else
		x->outcome = EXCHANGE_CUT;
}

static void ask_for_node(struct exchange *x)
{
	pool_ask(&x->wish, x->guide ? x->guide->journey.node : 0, x->client->task);
}

static bool is_replayed(const struct exchange *x)
{
	return x->replayed == x->sent.len;
}

static void replay(struct exchange *x)
{
	size_t len = MIN(x->sent.len - x->replayed, REPEAT_MAX);

	if (len > 0)
		leg_put(x->node, span_of(x->sent.data + x->replayed, len));
	x->replayed += len;
}

static void leave_node(struct exchange *x)
{
	if (x->node && x->request_sent && is_replayed(x) && x->reply.complete &&
	    x->reply.keep_alive && x->reply.status >= HTTP_STATUS_OK)
		pool_return(&x->node);
	leg_reset(&x->node);
	pool_withdraw(&x->wish);
	message_restart(&x->reply);
	x->continued = false;
}

/* A fleet may have another node for it. */
static void miss_node(struct exchange *x, bool maybe_acted, const char *cause)
{
	if (!x->guide || x->status) {
		give_up(x, maybe_acted, cause);
		return;
	}
	journey_sent(&x->guide->journey,
		     &(struct heard){ .why = cause,
				      .unread = !maybe_acted || x->verdict.harmless });
	leave_node(x);
}

static bool take_node(struct exchange *x)
{
	if (x->wish.failed) {
		miss_node(x, false, x->wish.why.text);
		return true;
	}
	if (!x->wish.leg)
		return false;
	x->node = x->wish.leg;
	x->wish = (struct wish){};
	if (x->guide) {
		if (heads_put_request(&piece, x->request, &x->verdict, x->rules, x->address) < 0 ||
		    guide_amend_head(x->guide, &piece) < 0)
			x->outcome = EXCHANGE_CUT;
		else
			leg_put(x->node, buf_span(&piece));
		buf_drop(&piece, piece.len);
	}
	x->replayed = 0;
	replay(x);
	x->repeatable = x->node->reused;
	return true;
}

static bool move_request(struct exchange *x)
{
	struct message *request = x->request;
	size_t before = x->client->in.len;
	struct error err;

	if (x->node && (leg_congested(x->node) || x->node->error))
		return false;
	if (x->node && !is_replayed(x)) {
		replay(x);
		return true;
	}
	if (x->request_sent)
		return false;

	int r = message_parse(request, &x->client->in, &err);

	if (r < 0) {
		struct refusal refusal = exchange_bad_request(r, &err);

		exchange_refuse(x, &refusal);
		return true;
	}

	bool moved = x->client->in.len < before || request->body.len > 0 || request->complete;

	x->request_sent = request->complete;
	send_to_node(x, heads_put_body(&piece, request->framing, buf_span(&request->body),
				       request->complete));
	if (!x->node) {
		/* It must be on its way while all that came is still kept. */
		x->guide->journey.bulky |= !request->has_length &&
					   x->sent.len + PIECE_MAX / 2 > x->sent.max;
		guide_read(x->guide, buf_span(&request->body), request->complete);
	}
	buf_drop(&request->body, request->body.len);
	return moved;
}

/*
 * A kept connection can be closed just as it is used. The node announces that end only between
 * requests, or after a reply; after any other, it may have acted.
 */
static void lose_node(struct exchange *x, const char *cause)
{
	bool unread = !x->continued && !x->reply.started && x->node->ended && !leg_cut(x->node);

	if (x->repeatable && (unread || x->verdict.harmless)) {
		leg_reset(&x->node);
		ask_for_node(x);
	} else {
		miss_node(x, !unread, cause);
	}
}

/* The node also sends 100 unasked, to see whether we are there. Some clients take that badly. */
static bool awaits_invitation(const struct exchange *x)
{
	return !x->invited && !x->request->legacy &&
	       message_lists(x->request, "Expect", "100-continue");
}

static void take_interim(struct exchange *x)
{
	if (x->reply.status == HTTP_STATUS_CONTINUE && awaits_invitation(x))
		send_to_client(x, heads_put_reply(&piece, &x->reply, FRAMING_NONE, true));
	x->invited |= x->reply.status == HTTP_STATUS_CONTINUE;
	x->continued |= x->reply.status == HTTP_STATUS_CONTINUE;
	message_restart(&x->reply);
}

static void take_health(struct exchange *x)
{
	cleanup_json json_t *body = json_loadb((const char *)x->reply.body.data, x->reply.body.len,
					       0, NULL);
	bool ok = x->reply.status == HTTP_STATUS_OK;

	if (ok && json_flag(body, "ready"))
		answer(x, NULL);
	else if (ok)
		give_up(x, false, "it is not ready; `kiln status` says why");
	else
		give_up(x, false, json_text(body, "message"));
}

static void relay_reply(struct exchange *x)
{
	struct message *reply = &x->reply;
	int r = 0;

	if (!x->status) {
		bool open_ended = reply->framing == FRAMING_CHUNKS ||
				  reply->framing == FRAMING_CLOSE;

		x->status = reply->status;
		x->token_worked = judge_token_worked(&x->verdict, reply);
		x->keep_alive = may_keep(x);
		x->framing = reply->framing;
		if (open_ended)
			x->framing = x->request->legacy ? FRAMING_CLOSE : FRAMING_CHUNKS;
		r = heads_put_reply(&piece, reply, x->framing, x->keep_alive);
	}
	if (reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
		x->outcome = EXCHANGE_UPGRADED;
	else if (reply->complete)
		x->outcome = x->keep_alive ? EXCHANGE_KEEP : EXCHANGE_CLOSE;
	send_to_client(x, r	?:
				  heads_put_body(&piece, x->framing, buf_span(&reply->body),
						 reply->complete));
	buf_drop(&reply->body, reply->body.len);
}

static void take_reply(struct exchange *x)
{
	struct journey *j = x->guide ? &x->guide->journey : NULL;

	if (j && j->step == JOURNEY_SEND && !guide_hear(x->guide, &x->reply))
		return;
	if (j && j->step != JOURNEY_RELAY) {
		leave_node(x);
		return;
	}
	if (j)
		j->spent = true;
	relay_reply(x);
}

static bool move_reply(struct exchange *x)
{
	struct message *reply = &x->reply;
	struct leg *node = x->node;
	struct error err;

	if (leg_congested(x->client) || (node->in.len == 0 && !node->ended))
		return false;
	if (node->in.len == 0 && (reply->framing != FRAMING_CLOSE || leg_cut(node))) {
		lose_node(x, node->error ? node->why.text : "it closed the connection");
		return true;
	}
	x->repeatable = false;
	reply->complete = node->in.len == 0;
	reply->answers_head = x->verdict.to != TO_HEALTH && strcmp(x->request->method, "HEAD") == 0;

	int r = message_parse(reply, &node->in, &err);
	bool switches = reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS;

	if (r < 0 || (switches && !x->verdict.upgrade))
		give_up(x, true, r < 0 ? err.text : "it changed the protocol unasked");
	else if (reply->has_head && reply->status < HTTP_STATUS_OK && !switches)
		take_interim(x);
	else if (reply->has_head && x->verdict.to != TO_HEALTH)
		take_reply(x);
	else if (reply->complete)
		take_health(x);
	return true;
}

static void give_answer(struct exchange *x)
{
	struct refusal refusal;

	x->reply.answers_head = strcmp(x->request->method, "HEAD") == 0;
	if (x->guide->journey.code) {
		refusal = guide_refusal(x->guide);
	} else if (guide_answer(x->guide, &x->reply) < 0) {
		refuse(&refusal, 503, "overloaded",
		       "the nodes' answers are too long for the tunnel");
	} else {
		relay_reply(x);
		return;
	}
	exchange_refuse(x, &refusal);
}

/* While it is at no node, and waits for none. */
static bool follow_guide(struct exchange *x)
{
	switch (x->guide->journey.step) {
	case JOURNEY_READ:
		if (awaits_invitation(x))
			send_to_client(x, line_put(&piece, REPLY_START "100 Continue\r\n"));
		x->invited = true;
		return move_request(x);
	case JOURNEY_SEND:
		ask_for_node(x);
		return true;
	case JOURNEY_ANSWER:
		if (leg_congested(x->client))
			return false;
		give_answer(x);
		return true;
	default:
		return guide_move(x->guide);
	}
}

/*
 * A client's close waits behind the body that we are not reading, but its system answers any byte
 * with a reset. The only bytes that every client puts up with are the start of its reply, so these
 * go ahead one by one, at doubling intervals. Later, TCP's keep-alive does the job.
 */
static uint64_t probe_due_ms(const struct exchange *x)
{
	if (x->status || !leg_full(x->client) || x->probes == strlen(REPLY_START))
		return NEVER;
	return MAX(x->client->read_ms, x->probed_ms) +
	       ((uint64_t)tunnel_limits.probe_ms << x->probes);
}

static uint64_t health_due_ms(const struct exchange *x)
{
	return x->verdict.to == TO_HEALTH ? x->begun_ms + tunnel_limits.health_ms : NEVER;
}

/* Until it is at a node, nobody else minds a body that has stalled. */
static uint64_t body_due_ms(const struct exchange *x)
{
	return x->guide && x->guide->journey.step == JOURNEY_READ ?
		       MAX(x->begun_ms, x->client->read_ms) + tunnel_limits.stranger_ms :
		       NEVER;
}

uint64_t exchange_due_ms(const struct exchange *x)
{
	return MIN(MIN(probe_due_ms(x), health_due_ms(x)), body_due_ms(x));
}

bool exchange_move(struct exchange *x)
{
	if (task_now_ms() >= health_due_ms(x)) {
		give_up(x, false, "it did not answer in time");
		return true;
	}
	if (task_now_ms() >= body_due_ms(x)) {
		struct refusal refusal;

		refuse(&refusal, 408, "request_timeout", "the body paused for over %u ms",
		       tunnel_limits.stranger_ms);
		answer(x, &refusal);
		return true;
	}
	if (task_now_ms() >= probe_due_ms(x)) {
		leg_put(x->client, span_of(&REPLY_START[x->probes++], 1));
		x->probed_ms = task_now_ms();
		return true;
	}

	if (x->guide && !x->node && !x->wish.task)
		return follow_guide(x);

	bool moved = !x->node && take_node(x);

	if (x->node && !x->outcome)
		moved |= move_request(x);
	if (x->node && !x->outcome)
		moved |= move_reply(x);
	return moved;
}

void exchange_done(struct exchange *x)
{
	leave_node(x);
	guide_free(x->guide);
	x->guide = NULL;
	message_done(&x->reply);
	buf_done(&x->sent);
}
