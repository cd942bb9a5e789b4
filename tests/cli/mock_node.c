#include "tests/cli/mock_node.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>

#include "lib/file.h"
#include "lib/tls/tls.h"
#include "lib/util.h"
#include "tests/support/test.h"

#define DEADLINE_S 60
#define LENGTH_HEADER "Content-Length: "

static int listener = -1, client = -1;
static struct tls_config *config;
static struct tls *session;
static struct buf in = { .max = 16 * MIB };
static json_t *line;
static struct error err;

void mock_load(const char *dir)
{
	cleanup_buf struct buf ca = BUF_INIT(TLS_PEM_MAX), cert = ca, key = ca;
	cleanup_close int files = open(dir, O_RDONLY | O_CLOEXEC);

	assert_int_equal(file_read(files, "ca.pem", &ca), 0);
	assert_int_equal(file_read(files, "node.pem", &cert), 0);
	assert_int_equal(file_read(files, "node.key", &key), 0);

	struct tls_files pems = { buf_span(&ca), buf_span(&cert), buf_span(&key) };

	tls_config_free(config);
	assert_int_equal(tls_config_new(TLS_SERVER, &pems, &config, &err), 0);
}

int mock_listen(const char *dir, int port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct timeval deadline = { .tv_sec = DEADLINE_S };
	socklen_t len = sizeof(address);
	int on = 1;

	mock_load(dir);
	listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	/* Connections inherit these. */
	setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof(deadline));
	setsockopt(listener, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline));
	assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &len), 0);
	return ntohs(address.sin_port);
}

void mock_hang_up(void)
{
	tls_free(session);
	session = NULL;
	close_fd(&client);
	buf_done(&in);
	json_decref(line);
	line = NULL;
}

void mock_close(void)
{
	mock_hang_up();
	mock_switch();
	mock_hang_up();
	close_fd(&listener);
	tls_config_free(config);
	config = NULL;
}

static void read_more(void)
{
	assert_int_equal(buf_reserve(&in, TLS_RECORD_BYTES), 0);

	ssize_t n = tls_read(session, in.data + in.len, TLS_RECORD_BYTES, &err);

	assert_true(n > 0);
	in.len += n;
}

/* Takes the text before the mark, and the mark. */
static const char *take_until(const char *mark)
{
	uint8_t *end;

	while (in.len == 0 || !(end = memmem(in.data, in.len, mark, strlen(mark))))
		read_more();

	const char *text = (const char *)in.data;

	*end = '\0';
	buf_drop(&in, end - in.data + strlen(mark));
	return text;
}

static bool shake_hands(void)
{
	mock_hang_up();
	client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	assert_true(client >= 0);
	assert_int_equal(tls_new(config, client, NULL, &session, &err), 0);
	return tls_handshake(session, &err) == 0;
}

const char *mock_accept(void)
{
	return shake_hands() ? take_until("\r\n\r\n") : NULL;
}

bool mock_is_asked_nothing(void)
{
	char byte;

	return !shake_hands() || tls_read(session, &byte, 1, &err) <= 0;
}

bool mock_has_caller(void)
{
	return poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, 0) == 1;
}

void mock_switch(void)
{
	static struct tls *other_session;
	static struct buf other_in = { .max = 16 * MIB };
	static int other_client = -1;
	struct tls *was_session = session;
	struct buf was_in = in;
	int was_client = client;

	session = other_session, in = other_in, client = other_client;
	other_session = was_session, other_in = was_in, other_client = was_client;
}

struct span mock_body(const char *head)
{
	size_t len = strtoul(strstr(head, LENGTH_HEADER) + strlen(LENGTH_HEADER), NULL, 10);

	while (in.len < len)
		read_more();

	struct span body = span_of(in.data, len);

	buf_drop(&in, len);
	return body;
}

static const json_t *take_request(const char *head, const char *start)
{
	assert_non_null(head);
	if (strncmp(head, start, strlen(start)) != 0 || head[strlen(start)] != ' ')
		fail_msg("the request is \"%s\", not \"%s\"", head, start);
	if (!strstr(head, LENGTH_HEADER))
		return NULL;

	struct span body = mock_body(head);

	json_decref(line);
	line = json_loadb((const char *)body.data, body.len, 0, NULL);
	assert_non_null(line);
	return line;
}

const json_t *mock_request(const char *start)
{
	return take_request(mock_accept(), start);
}

const json_t *mock_next(const char *start)
{
	return take_request(take_until("\r\n\r\n"), start);
}

const char *mock_next_head(void)
{
	char first;

	if (tls_read(session, &first, 1, &err) <= 0)
		return NULL;
	assert_int_equal(buf_put(&in, &first, 1), 0);
	return take_until("\r\n\r\n");
}

const char *mock_chunk(void)
{
	size_t size = strtoul(take_until("\r\n"), NULL, 16);
	const char *text = take_until("\r\n");

	assert_int_equal(strlen(text), size);
	return text;
}

const json_t *mock_line(void)
{
	const char *text = mock_chunk();
	size_t size = strlen(text);

	if (size == 0)
		return NULL;
	assert_int_equal(text[size - 1], '\n');
	json_decref(line);
	line = json_loads(text, 0, NULL);
	assert_non_null(line);
	return line;
}

bool mock_sees_hangup(void)
{
	struct pollfd watched = { .fd = client, .events = POLLRDHUP };

	return poll(&watched, 1, DEADLINE_S * 1000) == 1;
}

void mock_send(const char *text)
{
	assert_int_equal(tls_write(session, span_text(text), &err), 0);
	assert_int_equal(tls_flush(session, &err), 0);
	assert_int_equal(tls_unsent(session), 0);
}

void mock_start(void)
{
	mock_send("HTTP/1.1 200 OK\r\n\r\n{\"type\":\"start\"}\n");
}

static void send_reply(int status, struct span body)
{
	char head[96];

	snprintf(head, sizeof(head), "HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n", status,
		 body.len);
	assert_int_equal(tls_write(session, span_text(head), &err), 0);
	assert_int_equal(tls_write(session, body, &err), 0);
	mock_send("");
}

void mock_bytes(struct span body)
{
	send_reply(200, body);
}

void mock_document(int status, const char *body)
{
	send_reply(status, span_text(body));
}

void mock_json(json_t *body)
{
	cleanup_free char *text = json_dumps(body, 0);

	json_decref(body);
	assert_non_null(text);
	mock_document(200, text);
}

void mock_answer(const char *start, int status, const char *body)
{
	mock_request(start);
	mock_document(status, body);
}

void mock_answer_next(const char *start, int status, const char *body)
{
	mock_next(start);
	mock_document(status, body);
}

void assert_json(const json_t *value, const char *text)
{
	cleanup_json json_t *wanted = json_loads(text, JSON_DECODE_ANY, NULL);

	if (!json_equal(value, wanted))
		fail_msg("%s is not %s", value ? json_dumps(value, JSON_ENCODE_ANY) : "nothing",
			 text);
}
