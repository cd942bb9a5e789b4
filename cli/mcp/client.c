#include "cli/mcp/client.h"

#include "cli/api/reply.h"
#include "cli/mcp/protocol.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/tools.h"
#include "lib/file.h"

#define READ_BYTES (64 * KIB)

struct mcp_client client_new(void)
{
	return (struct mcp_client){ .input = BUF_INIT(RPC_LINE_MAX + 1), .waiting = json_array() };
}

void client_done(struct mcp_client *c)
{
	buf_done(&c->input);
	json_decref(c->waiting);
	json_decref(c->current);
}

/* Takes the reference. A client that has missed an answer would wait for ever, so that ends us. */
static void send_message(struct mcp_client *c, json_t *taken)
{
	cleanup_buf struct buf line = BUF_INIT(2 * RPC_LINE_MAX);
	cleanup_json json_t *message = taken;

	c->gone |= !message || json_put(&line, message) < 0 || buf_put(&line, "\n", 1) < 0 ||
		   write_all(STDOUT_FILENO, line.data, line.len) < 0;
}

static void take_request(struct mcp_client *c, json_t *request)
{
	const char *method = json_text(request, "method");
	const json_t *params = json_object_get(request, "params");
	json_t *refusal = protocol_refusal(request);

	if (refusal)
		send_message(c, refusal);
	else if (strcmp(method, "initialize") == 0)
		send_message(c, protocol_reply(request, protocol_greeting(request)));
	else if (strcmp(method, "server/discover") == 0)
		send_message(c, protocol_reply(request, protocol_discovery()));
	else if (strcmp(method, "ping") == 0)
		send_message(c, protocol_reply(request, json_object()));
	else if (strcmp(method, "tools/list") == 0)
		send_message(c, protocol_reply(request, protocol_tools(request)));
	else if (strcmp(method, "tools/call") != 0)
		send_message(c, rpc_error(request, RPC_NO_METHOD, "this server has only tools"));
	else if (!tool_named(json_text(params, "name")))
		send_message(c, rpc_error(request, RPC_INVALID_PARAMS,
					  "there is no tool of that name; tools/list has them"));
	else if (json_array_size(c->waiting) == CLIENT_CALLS_MAX ||
		 json_array_append(c->waiting, request) < 0)
		send_message(c, rpc_error(request, RPC_BUSY,
					  "64 calls wait already, which is the most"));
}

static void cancel(struct mcp_client *c, const json_t *id)
{
	c->cancelled |= json_equal(json_object_get(c->current, "id"), id);
	for (size_t i = json_array_size(c->waiting); i-- > 0;)
		if (json_equal(json_object_get(json_array_get(c->waiting, i), "id"), id))
			json_array_remove(c->waiting, i);
}

static void take_line(struct mcp_client *c, struct span line)
{
	cleanup_json json_t *message = NULL;
	enum rpc_kind kind = rpc_parse(line, &message);

	if (kind == RPC_FAULT)
		send_message(c, json_incref(message));
	else if (kind == RPC_REQUEST)
		take_request(c, message);
	else if (strcmp(json_text(message, "method"), "notifications/cancelled") == 0)
		cancel(c, json_object_get(json_object_get(message, "params"), "requestId"));
}

/* Once the input has ended, only the output's reader shows that somebody waits for the calls. */
struct pollfd client_poll(const struct mcp_client *c)
{
	if (c->ended)
		return (struct pollfd){ .fd = c->gone ? -1 : STDOUT_FILENO };
	return (struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN };
}

static void read_input(struct mcp_client *c)
{
	struct buf *in = &c->input;
	int n = buf_read(in, STDIN_FILENO, READ_BYTES);
	const uint8_t *end;

	if (n == -EINTR || n == -EAGAIN)
		return;
	c->ended = n <= 0;
	while (c->searched < in->len &&
	       (end = memchr(in->data + c->searched, '\n', in->len - c->searched))) {
		if (!c->skipping)
			take_line(c, span_of(in->data, end - in->data));
		buf_drop(in, end + 1 - in->data);
		c->skipping = false;
		c->searched = 0;
	}
	if (in->len > RPC_LINE_MAX && !c->skipping) {
		send_message(c, rpc_error(NULL, RPC_INVALID_REQUEST, "a message may have 32 MiB"));
		c->skipping = true;
	}
	if (c->skipping)
		buf_drop(in, in->len);
	else if (c->ended)
		take_line(c, buf_span(in));
	c->searched = in->len;
}

void client_hear(struct mcp_client *c)
{
	if (c->ended)
		c->gone = true;
	else
		read_input(c);
}

const json_t *client_next_call(struct mcp_client *c)
{
	c->current = json_incref(json_array_get(c->waiting, 0));
	c->cancelled = false;
	c->progress = 0;
	json_array_remove(c->waiting, 0);
	return json_object_get(c->current, "params");
}

void client_tell_progress(struct mcp_client *c, const char *message)
{
	const json_t *meta = json_object_get(json_object_get(c->current, "params"), "_meta");
	json_t *token = json_object_get(meta, "progressToken");

	if (token && !c->cancelled)
		send_message(c, rpc_notification("notifications/progress",
						 json_pack("{s:O,s:i,s:o}", "progressToken", token,
							   "progress", ++c->progress, "message",
							   json_from_lossy(span_text(message)))));
}

void client_answer(struct mcp_client *c, json_t *result)
{
	if (c->cancelled)
		json_decref(result);
	else
		send_message(c, protocol_reply(c->current, result));
	json_decref(c->current);
	c->current = NULL;
}
