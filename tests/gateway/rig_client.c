/* The rig's HTTP clients. */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "tests/gateway/rig.h"

/* A socket that takes nothing for this long is taken to be full. */
#define FULL_MS 500
#define FLOOD_MAX (64 * MIB)

static int on_head_text(llhttp_t *parser, const char *at, size_t len)
{
	return buf_put(&((struct client *)parser->data)->head, at, len);
}

static int on_head_text_end(llhttp_t *parser)
{
	return on_head_text(parser, "|", 1);
}

static bool is_interim(int status)
{
	return status == HTTP_STATUS_CONTINUE || status == HTTP_STATUS_PROCESSING;
}

static int on_head(llhttp_t *parser)
{
	struct client *c = parser->data;

	c->status = parser->status_code;
	c->interim += is_interim(c->status);
	return is_interim(c->status) ? 0 : on_head_text(parser, "", 1);
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	return buf_put(&((struct client *)parser->data)->body, at, len);
}

static int on_complete(llhttp_t *parser)
{
	struct client *c = parser->data;

	c->complete = !is_interim(c->status);
	return HPE_PAUSED;
}

static void client_init(struct client *c)
{
	static const llhttp_settings_t settings = {
		.on_header_field = on_head_text,
		.on_header_field_complete = on_head_text_end,
		.on_header_value = on_head_text,
		.on_header_value_complete = on_head_text_end,
		.on_headers_complete = on_head,
		.on_body = on_body,
		.on_message_complete = on_complete,
	};

	*c = (struct client){ .in = TEST_BUF, .head = TEST_BUF, .body = TEST_BUF };
	llhttp_init(&c->parser, HTTP_RESPONSE, &settings);
	c->parser.data = c;
}

void client_open_guest(struct client *c, const char *tenant, const char *sandbox)
{
	struct broker_msg m = { .type = BROKER_GUEST };
	cleanup_fds struct channel_fds ends = { .count = 1 };
	struct error err;

	client_init(c);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.fd), 0);
	strcpy(m.peer.tenant, tenant);
	strcpy(m.peer.guest, sandbox);
	broker_send_with(&m, &ends);
	c->fd = ends.fd[1];
	assert_int_equal(tls_new_plain(c->fd, &c->tls, &err), 0);
}

static void client_connect(struct client *c, const struct pki_pair *identity)
{
	struct error err;

	client_init(c);
	c->config = rig_client_config(identity);
	c->fd = rig_connect();
	assert_int_equal(tls_new(c->config, c->fd, "127.0.0.1", &c->tls, &err), 0);
}

void client_greet(struct client *c, const struct pki_pair *identity)
{
	int room[2];
	struct error err;

	/* The hello is made on a socket that stays silent, or a quick answer could finish it all. */
	client_connect(c, identity);

	cleanup_close int real = dup(c->fd);
	cleanup_buf struct buf hello = TEST_BUF;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, room), 0);
	dup2(room[0], c->fd);
	assert_int_equal(tls_handshake(c->tls, &err), -EAGAIN);
	assert_true(buf_read(&hello, room[1], MIB) > 0);
	dup2(real, c->fd);
	close(room[0]);
	close(room[1]);
	assert_int_equal(buf_flush(&hello, c->fd), 0);
	rig_await(c->fd, POLLIN);
}

void client_open(struct client *c, const struct pki_pair *identity)
{
	client_connect(c, identity);
	client_finish_handshake(c);
}

void client_finish_handshake(struct client *c)
{
	struct error err;
	int r;

	while ((r = tls_handshake(c->tls, &err)) == -EAGAIN)
		rig_await(c->fd, POLLIN);
	if (r < 0)
		fail_msg("%s", err.text);
}

void client_close(struct client *c)
{
	if (!c->tls)
		return;
	tls_free(c->tls);
	tls_config_free(c->config);
	close(c->fd);
	buf_done(&c->in);
	buf_done(&c->head);
	buf_done(&c->body);
	c->tls = NULL;
	c->config = NULL;
}

static bool send_within(struct client *c, struct span bytes, int ms)
{
	struct error err;

	assert_int_equal(tls_write(c->tls, bytes, &err), 0);
	do
		assert_int_equal(tls_flush(c->tls, &err), 0);
	while (tls_unsent(c->tls) > 0 && comes_within(c->fd, POLLOUT, ms));
	return tls_unsent(c->tls) == 0;
}

void client_send_bytes(struct client *c, struct span bytes)
{
	assert_true(send_within(c, bytes, RIG_WAIT_MS));
}

void client_send(struct client *c, const char *text)
{
	client_send_bytes(c, span_text(text));
}

size_t client_flood(struct client *c, struct span bytes)
{
	size_t times = 1;

	while (send_within(c, bytes, FULL_MS))
		assert_true(++times * bytes.len < FLOOD_MAX);
	return times;
}

void client_post(struct client *c, const char *headers, const char *body)
{
	char text[4096];

	snprintf(text, sizeof(text), "POST /v1/run HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n%s",
		 headers, strlen(body), quoted(body));
	client_send(c, text);
}

void client_send_chunk(struct client *c, const char *text)
{
	char chunk[4096];

	snprintf(chunk, sizeof(chunk), "%zx\r\n%s\r\n", strlen(text), quoted(text));
	client_send(c, chunk);
}

static ssize_t read_more(struct client *c)
{
	struct error err;
	ssize_t n;

	assert_int_equal(buf_reserve(&c->in, TLS_RECORD_BYTES), 0);
	while ((n = tls_read(c->tls, c->in.data + c->in.len, TLS_RECORD_BYTES, &err)) == -EAGAIN)
		rig_await(c->fd, POLLIN);
	if (n < 0)
		fail_msg("%s", err.text);
	c->in.len += n;
	return n;
}

void client_receive(struct client *c)
{
	if (c->complete) {
		c->head.len = c->body.len = 0;
		c->complete = false;
	}
	if (c->in.len == 0)
		assert_true(read_more(c) > 0);

	const char *at = (const char *)c->in.data;
	llhttp_errno_t r = llhttp_execute(&c->parser, at, c->in.len);

	assert_true(r == HPE_OK || r == HPE_PAUSED);
	buf_drop(&c->in, r == HPE_OK ? c->in.len : (size_t)(llhttp_get_error_pos(&c->parser) - at));
	llhttp_resume(&c->parser);
}

static json_t *take_json(struct client *c, size_t len, const char *members)
{
	static json_t *value;

	json_decref(value);
	value = json_loadb((const char *)c->body.data, len, JSON_ALLOW_NUL, NULL);
	buf_drop(&c->body, len);
	assert_non_null(value);
	assert_members(value, members);
	return value;
}

json_t *client_expect(struct client *c, int status, const char *members)
{
	do
		client_receive(c);
	while (!c->complete);

	json_t *value = take_json(c, c->body.len, members);

	assert_int_equal(c->status, status);
	return value;
}

json_t *client_expect_line(struct client *c, const char *members)
{
	const uint8_t *end;

	while (c->body.len == 0 || !(end = memchr(c->body.data, '\n', c->body.len)))
		client_receive(c);
	assert_int_equal(c->status, 200);
	return take_json(c, end + 1 - c->body.data, members);
}

void client_expect_end(struct client *c)
{
	char byte;

	assert_int_equal(c->in.len, 0);
	assert_int_equal(read_more(c), 0);
	rig_await(c->fd, POLLIN);
	assert_int_equal(read(c->fd, &byte, 1), 0);
}
