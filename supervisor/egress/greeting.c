#include "supervisor/egress/greeting.h"

#include <llhttp.h>

#define RECORD_HANDSHAKE 22
#define RECORD_MAJOR 3
#define RECORD_HEADER_BYTES 5
#define RECORD_BYTES_MAX (16 * KIB)
#define HANDSHAKE_CLIENT_HELLO 1
#define HANDSHAKE_HEADER_BYTES 4
#define VERSION_AND_RANDOM_BYTES 34
#define EXTENSION_SERVER_NAME 0
#define SSH_LINE_MAX 255

/* Takes the text. Returns 1, 0 with nothing taken if the bytes differ, or -EAGAIN if they run out. */
static int take_text(struct cursor *c, const char *text)
{
	size_t len = MIN(c->left, strlen(text));
	struct span taken;

	if (!span_equal(span_of(c->at, len), span_of(text, len)))
		return 0;
	return cursor_take(c, strlen(text), &taken) == 0 ? 1 : -EAGAIN;
}

static int take_any(struct cursor *c, const char *const *texts)
{
	int r = 0;

	while (r == 0 && *texts)
		r = take_text(c, *texts++);
	return r;
}

static int is_http(struct cursor c)
{
#define WITH_SPACE(number, name, text) #text " ",
	static const char *const methods[] = { HTTP_METHOD_MAP(WITH_SPACE) NULL };
	static const char *const starts[] = { "/", "*", "http://", "https://", NULL };
	int r = take_text(&c, "CONNECT ");

	if (r == 0 && (r = take_any(&c, methods)) > 0)
		r = take_any(&c, starts);
	if (r <= 0)
		return r;
	while (c.left > 0 && *c.at > ' ')
		c = (struct cursor){ c.at + 1, c.left - 1 };
	return take_text(&c, " HTTP/1.");
}

static int is_tls(struct span b)
{
	if ((b.len > 0 && b.data[0] != RECORD_HANDSHAKE) ||
	    (b.len > 1 && b.data[1] != RECORD_MAJOR))
		return 0;
	if (b.len <= RECORD_HEADER_BYTES)
		return -EAGAIN;
	return b.data[RECORD_HEADER_BYTES] == HANDSHAKE_CLIENT_HELLO;
}

enum greeting greeting_of(struct span bytes)
{
	bytes.len = MIN(bytes.len, GREETING_BYTES_MAX);

	int tls = is_tls(bytes), http = is_http(cursor_of(bytes));

	if (tls > 0)
		return GREETING_TLS;
	if (http > 0 || (http < 0 && bytes.len == GREETING_BYTES_MAX))
		return GREETING_HTTP;
	return tls < 0 || http < 0 ? GREETING_UNSURE : GREETING_OTHER;
}

int greeting_is_ssh(struct span bytes)
{
	struct cursor c = cursor_of(span_of(bytes.data, MIN(bytes.len, SSH_LINE_MAX)));
	int r = take_any(&c, (const char *const[]){ "SSH-2.0-", "SSH-1.99-", NULL });
	bool in_comment = false;
	uint64_t byte;

	if (r <= 0)
		return r;
	/* "SSH-2.0-x" would do for a method, but a target and a version each need a slash. */
	while (cursor_uint(&c, 1, &byte) == 0) {
		if (byte == '\n')
			return 1;
		if ((byte < ' ' && byte != '\r') || byte > '~' || (in_comment && byte == '/'))
			return 0;
		in_comment |= byte <= ' ';
	}
	return bytes.len < SSH_LINE_MAX ? -EAGAIN : 0;
}

/* A length of size bytes, and that many. */
static bool take_vector(struct cursor *c, size_t size, struct cursor *inside)
{
	struct span bytes;
	uint32_t len;

	if (cursor_be(c, size, &len) < 0 || cursor_take(c, len, &bytes) < 0)
		return false;
	*inside = cursor_of(bytes);
	return true;
}

static int malformed(struct error *err)
{
	return fail(err, -EBADMSG, "its TLS ClientHello is malformed");
}

/* Joins records until they hold the first handshake message, whose body is then in joined. */
static int join_records(struct cursor records, struct buf *joined, struct cursor *hello,
			struct error *err)
{
	for (;;) {
		struct cursor message = cursor_of(buf_span(joined));
		uint32_t type, version, len;
		struct span piece;

		if (cursor_be(&message, 1, &type) == 0 && cursor_be(&message, 3, &len) == 0) {
			if (type != HANDSHAKE_CLIENT_HELLO || message.left > len)
				return malformed(err);
			if (len > HELLO_BYTES_MAX)
				return -EMSGSIZE;
			*hello = message;
			if (message.left == len)
				return 0;
		}
		if (cursor_be(&records, 1, &type) < 0 || cursor_be(&records, 2, &version) < 0 ||
		    cursor_be(&records, 2, &len) < 0)
			return -EAGAIN;
		if (type != RECORD_HANDSHAKE || len == 0 || len > RECORD_BYTES_MAX)
			return malformed(err);
		if (cursor_take(&records, len, &piece) < 0)
			return -EAGAIN;
		if (buf_put(joined, piece.data, piece.len) < 0)
			return fail(err, -ENOMEM, "there is no memory for its TLS ClientHello");
	}
}

static int take_name(struct cursor extension, char name[HOST_NAME_SIZE], struct error *err)
{
	struct cursor list, text;
	uint32_t type;

	if (!take_vector(&extension, 2, &list) || extension.left > 0 ||
	    cursor_be(&list, 1, &type) < 0 || type != 0 || !take_vector(&list, 2, &text))
		return malformed(err);
	if (list.left > 0 || name[0])
		return fail(err, -EBADMSG, "its TLS ClientHello has more than one server name");
	if (host_name_parse(span_of(text.at, text.left), name, err) < 0)
		return fail(err, -EBADMSG, "its TLS server name is no host name");
	return 0;
}

int greeting_server_name(struct span bytes, char name[HOST_NAME_SIZE], struct error *err)
{
	cleanup_buf struct buf joined =
		BUF_INIT(HANDSHAKE_HEADER_BYTES + HELLO_BYTES_MAX + RECORD_BYTES_MAX);
	struct cursor hello = {}, session, suites, compressions, extensions = {}, extension;
	char found[HOST_NAME_SIZE] = "";
	struct span skipped;
	uint32_t type;

	bytes.len = MIN(bytes.len, GREETING_BYTES_MAX);

	int r = join_records(cursor_of(bytes), &joined, &hello, err);

	if (r == -EMSGSIZE || (r == -EAGAIN && bytes.len == GREETING_BYTES_MAX))
		return fail(err, -EMSGSIZE,
			    "its TLS ClientHello is over %llu KiB, or %llu KiB with its records",
			    HELLO_BYTES_MAX / KIB, GREETING_BYTES_MAX / KIB);
	if (r < 0)
		return r;
	if (cursor_take(&hello, VERSION_AND_RANDOM_BYTES, &skipped) < 0 ||
	    !take_vector(&hello, 1, &session) || !take_vector(&hello, 2, &suites) ||
	    !take_vector(&hello, 1, &compressions) ||
	    (hello.left > 0 && !take_vector(&hello, 2, &extensions)) || hello.left > 0)
		return malformed(err);
	while (extensions.left > 0) {
		if (cursor_be(&extensions, 2, &type) < 0 ||
		    !take_vector(&extensions, 2, &extension))
			return malformed(err);
		if (type == EXTENSION_SERVER_NAME && (r = take_name(extension, found, err)) < 0)
			return r;
	}
	memcpy(name, found, sizeof(found));
	return 0;
}
