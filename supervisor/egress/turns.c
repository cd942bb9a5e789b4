#include "supervisor/egress/turns.h"

#include <assert.h>

#define TURNS_BYTES_MAX (64 * KIB)

struct turn {
	const char *method; /* NULL for an answer of ours */
	bool offers_upgrade, approved, last;
	size_t len;
	char text[]; /* the request's path, or the answer */
};

void turns_init(struct turns *t)
{
	*t = (struct turns){};
	reply_init(&t->reply);
}

static void pop(struct turns *t)
{
	t->bytes -= t->queue[0]->len;
	free(t->queue[0]);
	t->count--;
	for (size_t i = 0; i < t->count; i++)
		t->queue[i] = t->queue[i + 1];
}

void turns_done(struct turns *t)
{
	while (t->count > 0)
		pop(t);
}

/* Nothing is sent past an answer of ours: if that were lost, the next reply would pass for it. */
bool turns_are_full(const struct turns *t)
{
	const struct turn *last = t->count > 0 ? t->queue[t->count - 1] : NULL;

	return last && (t->count == TURNS_MAX || t->bytes >= TURNS_BYTES_MAX || !last->method ||
			last->offers_upgrade);
}

/* After an offer the server may be at the other end of a tunnel, where no request must go. */
static bool needs_following(const struct turn *turn)
{
	return !turn->method || turn->offers_upgrade;
}

static int push(struct turns *t, const struct turn *model, struct span text)
{
	if (t->lost) {
		t->owes |= needs_following(model);
		return 0;
	}

	struct turn *turn = malloc(sizeof(*turn) + text.len + 1);

	assert(t->count < TURNS_MAX);
	if (!turn)
		return -ENOMEM;
	*turn = *model;
	turn->len = text.len;
	memcpy(turn->text, text.data, text.len);
	turn->text[text.len] = '\0';
	t->queue[t->count++] = turn;
	t->bytes += text.len;
	return 0;
}

int turns_expect(struct turns *t, const struct head *request, bool approved)
{
	struct turn model = { .method = request->method,
			      .approved = approved,
			      .offers_upgrade = head_get(request, "Upgrade") };

	return push(t, &model, span_text(head_path(request)));
}

int turns_answer(struct turns *t, struct span text, bool last)
{
	return push(t, &(struct turn){ .last = last }, text);
}

static int lose(struct turns *t)
{
	t->lost = true;
	for (; t->count > 0; pop(t))
		t->owes |= needs_following(t->queue[0]);
	return 1;
}

static int give_answer(struct turns *t, struct side *guest)
{
	const struct turn *turn = t->queue[0];
	int r = buf_put(&guest->out, turn->text, turn->len);

	t->finished = turn->last;
	pop(t);
	return r ?: 1;
}

static int follow_reply(struct turns *t, struct side *server, struct side *guest)
{
	const struct turn *turn = t->queue[0];
	struct span bytes = span_of(server->in.data, MIN(server->in.len, SIDE_BACKLOG_BYTES));
	int len = reply_follow(&t->reply, bytes, strcmp(turn->method, "HEAD") == 0);
	int status = t->reply.status;

	if (len < 0 || (status == HTTP_STATUS_SWITCHING_PROTOCOLS && !turn->offers_upgrade))
		return lose(t);
	if (buf_put(&guest->out, bytes.data, len) < 0)
		return -ENOMEM;
	buf_drop(&server->in, len);
	t->upgraded = status == HTTP_STATUS_SWITCHING_PROTOCOLS;
	if (status >= HTTP_STATUS_OK)
		pop(t);
	if (status)
		reply_init(&t->reply);
	return 1;
}

int turns_advance(struct turns *t, struct side *server, struct side *guest)
{
	if (t->finished) {
		bool moved = server->in.len > 0 || !guest->out_ended;

		buf_drop(&server->in, server->in.len);
		guest->out_ended = true;
		return moved;
	}
	if (t->upgraded || t->lost)
		return side_pass(server, guest);
	if (guest->out.len >= SIDE_BACKLOG_BYTES)
		return 0;
	if (t->count > 0 && !t->queue[0]->method)
		return give_answer(t, guest);
	if (t->count > 0 && server->in.len > 0)
		return follow_reply(t, server, guest);
	return server->in.len > 0 || server->in_ended ? lose(t) : 0;
}

bool turn_needs_approval(const struct passage *passage, const char *method, const char *path)
{
	return order_ruling(passage->order, &passage->target, method, path).verdict == VERDICT_ASK;
}

bool turn_still_allowed(const struct passage *passage, const char *method, const char *path,
			bool approved, struct error *why)
{
	struct ruling ruling = order_ruling(passage->order, &passage->target, method, path);

	if (ruling.verdict == VERDICT_ASK && !approved)
		return fail(why, false, "its request now needs approval, so it is " BY_POLICY "%s",
			    ruling.rule);
	return order_allows(passage->order, &passage->target, method, path, why);
}

bool turns_still_allowed(const struct turns *t, const struct passage *passage, struct error *why)
{
	if (t->lost && order_needs_requests(passage->order, &passage->target))
		return fail(why, false,
			    "there is no telling which request the server is answering");
	for (size_t i = 0; i < t->count; i++) {
		const struct turn *turn = t->queue[i];

		if (turn->method &&
		    !turn_still_allowed(passage, turn->method, turn->text, turn->approved, why))
			return false;
	}
	return true;
}
