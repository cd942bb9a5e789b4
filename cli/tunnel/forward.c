#include "cli/tunnel/forward.h"

#include "cli/api/asking.h"
#include "cli/api/reply.h"
#include "cli/terminal/text.h"
#include "cli/tunnel/limits.h"
#include "cli/tunnel/message.h"
#include "cli/tunnel/pool.h"
#include "cli/tunnel/splice.h"

#define REQUEST_SIZE 512

struct carrier {
	struct task task;
	const struct forward *forward;
	struct leg *client, *node;
	struct wish wish;
	struct message reply;
	bool upgraded;
};

static uint32_t carrier_count;
static struct task reloader;
static struct error ending;

int forward_parse(struct forward *forward, const char *text)
{
	size_t len = strcspn(text, ":");
	const char *port = text[len] ? text + len + 1 : text;

	*forward = (struct forward){};
	if (listener_parse_port(text, len, &forward->listener.port) < 0 ||
	    listener_parse_port(port, strlen(port), &forward->port) < 0 || forward->port == 0)
		return -EINVAL;
	return 0;
}

static void give_up(struct carrier *c, const char *why)
{
	if (why)
		say("port %u of %s: %s", c->forward->port, c->forward->sandbox, why);
	leg_reset(&c->client);
}

static void take_refusal(struct carrier *c)
{
	cleanup_json json_t *body = json_loadb((const char *)c->reply.body.data, c->reply.body.len,
					       0, NULL);
	bool gone = strcmp(json_text(body, "code"), "sandbox_not_found") == 0;
	struct error why;

	reply_refusal(body, &why);
	if (gone) {
		ending = why;
		uv_stop(uv_default_loop());
	}
	give_up(c, gone ? NULL : why.text);
	if (c->reply.keep_alive)
		pool_return(&c->node);
}

static bool ask(struct carrier *c)
{
	char request[REQUEST_SIZE];
	struct error unused; /* the command has already made a request with the same */

	if (c->wish.failed)
		give_up(c, NULL); /* the pool has said why */
	if (!c->wish.leg)
		return false;
	c->node = c->wish.leg;
	c->wish = (struct wish){};
	snprintf(request, sizeof(request),
		 "GET /v1/sandboxes/%s/forward/%u HTTP/1.1\r\nHost: kiln\r\n"
		 "Connection: Upgrade\r\nUpgrade: tcp\r\n%s\r\n",
		 c->forward->sandbox, c->forward->port, asking_headers(&unused) ?: "");
	leg_put(c->node, span_text(request));
	return true;
}

static bool hear(struct carrier *c)
{
	struct error err;

	if (message_parse(&c->reply, &c->node->in, &err) < 0) {
		give_up(c, err.text);
	} else if (c->reply.status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
		c->upgraded = true;
	} else if (c->reply.complete) {
		take_refusal(c);
	} else if (c->node->ended && c->node->reused && !c->reply.started) {
		/* None of the client's bytes have gone yet. */
		leg_reset(&c->node);
		pool_ask(&c->wish, 0, &c->task);
		return true;
	} else if (c->node->ended) {
		give_up(c, "the node closed the connection");
	}
	return c->upgraded;
}

static bool move(struct carrier *c)
{
	bool moved = leg_move(c->client);

	moved |= leg_move(c->node);
	if (c->upgraded) {
		moved |= splice_move(c->client, c->node);
		return !splice_ended(&c->client, &c->node) && moved;
	}
	if (c->client->error) {
		give_up(c, NULL);
		return false;
	}
	return (c->node ? hear(c) : ask(c)) || moved;
}

static void run(struct task *task)
{
	struct carrier *c = container_of(task, struct carrier, task);
	bool moved = true;

	for (int round = 0; round < TASK_ROUNDS && moved && c->client; round++)
		moved = move(c);
	if (c->client) {
		leg_watch(c->client);
		leg_watch(c->node);
		task_due(task, moved ? 0 : NEVER);
		return;
	}
	leg_reset(&c->node);
	pool_withdraw(&c->wish);
	message_done(&c->reply);
	task_free(task, c);
	carrier_count--;
}

static void on_client(struct listener *listener, int fd, const char *address)
{
	struct error err = { "out of memory" };
	struct carrier *c = NULL;

	(void)address;
	if (carrier_count < tunnel_limits.clients)
		c = calloc(1, sizeof(*c));
	else
		fail(&err, 0, "%u are open already", carrier_count);
	if (!c)
		close(fd);
	if (!c || leg_new(fd, NULL, NULL, &c->task, &c->client, &err) < 0) {
		say("refused a connection: %s", err.text);
		free(c);
		return;
	}
	c->forward = container_of(listener, struct forward, listener);
	carrier_count++;
	message_init(&c->reply, HTTP_RESPONSE);
	task_init(&c->task, run);
	task_due(&c->task, 0);
	pool_ask(&c->wish, 0, &c->task);
}

int forward_open(struct forward *forward, const char *sandbox, struct error *err)
{
	forward->sandbox = sandbox;
	return listener_open(&forward->listener, on_client, err);
}

static void on_reload_due(struct task *task)
{
	pool_refresh(false);
	task_due(task, task_now_ms() + tunnel_limits.reload_ms);
}

int forward_run(struct error *err)
{
	tunnel_limits_fit();
	task_init(&reloader, on_reload_due);
	task_due(&reloader, 0);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	return fail(err, -ENOENT, "%s", ending.text);
}
