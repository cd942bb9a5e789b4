#include "tests/gateway/port_play.h"

#include <poll.h>
#include <sys/socket.h>

#define FULL_MS 500
#define FLOOD_MAX (64 * MIB)
#define FLOOD_PIECE (8 * KIB)

const struct agent_msg *port_next_frame(struct sandbox *s)
{
	static struct agent_msg m;
	int len;

	while ((len = agent_take(buf_span(&s->in), &m)) == 0) {
		assert_true(comes_within(s->agent, POLLIN, RIG_WAIT_MS));
		assert_true(buf_read(&s->in, s->agent, MIB) > 0);
	}
	assert_true(len > 0);
	buf_drop(&s->in, len);
	return &m;
}

struct port_msg port_expect_open(struct sandbox *s)
{
	const struct agent_msg *m = port_next_frame(s);
	struct port_msg open;

	assert_int_equal(m->type, AGENT_PORT_MSG);
	assert_int_equal(wire_decode(port_msg_fields, &open, m->data), 0);
	assert_int_equal(open.type, PORT_OPEN);
	return open;
}

struct port_msg port_accept(struct sandbox *s)
{
	broker_allow(s);
	port_say_news(s, PORT_CONNECTED);
	return port_expect_open(s);
}

static void assert_text(struct buf *got, const char *text)
{
	buf_put_string(got, "");
	assert_string_equal((const char *)got->data, text);
}

void port_expect(struct sandbox *s, const char *text)
{
	cleanup_buf struct buf got = TEST_BUF;

	for (size_t len = strlen(text); got.len < len;) {
		const struct agent_msg *m = port_next_frame(s);

		assert_int_equal(m->type, AGENT_DATA);
		buf_put(&got, m->data.data, m->data.len);
		if (memcmp(got.data, text, MIN(got.len, len)) != 0)
			break;
	}
	assert_text(&got, text);
}

void port_expect_closed(const struct sandbox *s)
{
	assert_true(comes_within(s->agent, POLLRDHUP, RIG_WAIT_MS));
}

void port_say(struct sandbox *s, const char *text)
{
	cleanup_buf struct buf frames = TEST_BUF;

	agent_put_data(&frames, AGENT_DATA, span_text(text));
	sandbox_say(s, &frames);
}

void port_say_mark(struct sandbox *s, enum agent_msg_type type)
{
	cleanup_buf struct buf frames = TEST_BUF;

	agent_put_mark(&frames, type);
	sandbox_say(s, &frames);
}

void port_say_news(struct sandbox *s, enum port_msg_type type)
{
	cleanup_buf struct buf frames = TEST_BUF;

	agent_put_family(&frames, AGENT_PORT_MSG, port_msg_fields,
			 &(struct port_msg){ .type = type });
	sandbox_say(s, &frames);
}

size_t port_flood(struct sandbox *s, char letter)
{
	char piece[FLOOD_PIECE + 1] = "";
	size_t total = 0;

	memset(piece, letter, FLOOD_PIECE);
	for (; comes_within(s->agent, POLLOUT, FULL_MS); total += FLOOD_PIECE) {
		assert_true(total < FLOOD_MAX);
		port_say(s, piece);
	}
	return total;
}

void port_forward(struct client *c, const struct pki_pair *identity, struct sandbox *s)
{
	client_open(c, identity);
	client_send(c, "GET " FORWARD_PATH " HTTP/1.1\r\n" TCP_UPGRADE);
	assert_true(port_accept(s).reset_if_cut);
	client_expect_text(c, "HTTP/1.1 101 Switching Protocols\r\n" TCP_UPGRADE);
}

static ssize_t read_some(struct client *c, void *data, size_t len)
{
	struct error err;
	ssize_t n;

	while ((n = tls_read(c->tls, data, len, &err)) == -EAGAIN)
		assert_true(comes_within(c->fd, POLLIN, RIG_WAIT_MS));
	return n;
}

void client_expect_text(struct client *c, const char *text)
{
	cleanup_buf struct buf got = TEST_BUF;
	size_t len = strlen(text);
	ssize_t n;

	buf_reserve(&got, len);
	while (got.len < len && (n = read_some(c, got.data + got.len, len - got.len)) > 0) {
		got.len += n;
		if (memcmp(got.data + got.len - n, text + got.len - n, n) != 0)
			break;
	}
	assert_text(&got, text);
}

void client_expect_last(struct client *c, bool announced)
{
	char byte;

	assert_int_equal(read_some(c, &byte, 1), 0);
	assert_int_equal(tls_end_announced(c->tls), announced);
}

void client_half_close(struct client *c)
{
	tls_end(c->tls);
	client_send(c, "");
}
