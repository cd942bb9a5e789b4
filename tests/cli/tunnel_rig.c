#include "tests/cli/tunnel_rig.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>

#include "lib/util.h"

#define DEADLINE_MS 60000
#define STALL_MS 300
#define ENDS_MAX 1024
#define FILL_MAX (256 * MIB)
#define REFUSAL "{\"code\":401,\"error_code\":\"bad_token\"}"

pid_t rig_child;
int rig_port;

static struct end ends[ENDS_MAX];
static size_t end_count;
static int listener = -1, node_port;
static struct tunnel_limits usual_limits;
static uint8_t filler[TLS_RECORD_BYTES];
static struct error err;

static int new_socket(int port, struct sockaddr_in *address)
{
	struct timeval deadline = { .tv_sec = DEADLINE_MS / 1000 };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	*address = (struct sockaddr_in){ .sin_family = AF_INET,
					 .sin_port = htons(port),
					 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof(deadline));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline));
	return fd;
}

/* A socket that is bound and does not listen refuses callers, and keeps the port ours. */
void rig_node_stops_listening(void)
{
	struct sockaddr_in address;
	socklen_t len = sizeof(address);

	close_fd(&listener);
	listener = new_socket(node_port, &address);
	assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &len), 0);
	node_port = ntohs(address.sin_port);
}

void rig_node_listens(void)
{
	assert_int_equal(listen(listener, ENDS_MAX), 0);
}

int rig_enter(void **state)
{
	char url[64];

	assert_int_equal(lab_enter(state), 0);
	usual_limits = tunnel_limits;
	memset(filler, 'x', sizeof(filler));
	node_port = 0;
	rig_node_stops_listening();
	rig_node_listens();
	scratch_write("key", KEY "\n", 0600);
	snprintf(url, sizeof(url), "https://127.0.0.1:%d", node_port);
	return setenv("KILN_URL", url, 1);
}

int rig_wait(void)
{
	int status = scratch_wait(rig_child);

	rig_child = 0;
	return status;
}

int rig_leave(void **state)
{
	int status = 0;

	while (end_count > 0)
		end_close(&ends[--end_count]);
	if (rig_child) {
		kill(rig_child, SIGTERM);
		status = rig_wait();
	}
	if (status != 0)
		print_error("the child ended with %d: %s\n", status, scratch_read("err"));
	close_fd(&listener);
	tunnel_limits = usual_limits;
	return lab_leave(state) ?: status;
}

void rig_tunnel(const char *const *words)
{
	const char *all[16] = { "--api-key-file", "key" };

	for (size_t i = 0; words[i]; i++)
		all[2 + i] = words[i];
	rig_child = scratch_start(&command_tunnel, -1, -1, all);
	scratch_await("err", ", for https://");
	rig_port = (int)strtol(scratch_await("err", "listening on 127.0.0.1:"), NULL, 10);
}

static struct end *new_end(int fd)
{
	assert_true(fd >= 0 && end_count < ENDS_MAX);
	ends[end_count] = (struct end){ .fd = fd, .in = BUF_INIT(1 * MIB) };
	return &ends[end_count++];
}

static struct end *secure(struct end *e, const char *stem, const char *host)
{
	struct tls_config *config;
	char path[32];

	snprintf(path, sizeof(path), "%s.pem", stem);
	cleanup_free char *cert = strdup(scratch_read(path));
	snprintf(path, sizeof(path), "%s.key", stem);
	cleanup_free char *key = strdup(scratch_read(path));
	struct tls_files files = { span_text(scratch_read("node/ca.pem")), span_text(cert),
				   span_text(key) };

	assert_int_equal(tls_config_new(host ? TLS_CLIENT : TLS_SERVER, &files, &config, &err), 0);
	assert_int_equal(tls_new(config, e->fd, host, &e->tls, &err), 0);
	tls_config_free(config);
	return tls_handshake(e->tls, &err) == 0 ? e : NULL;
}

int rig_connect(void)
{
	struct sockaddr_in address;
	cleanup_close int fd = new_socket(rig_port, &address);

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -1 : take_fd(&fd);
}

struct end *rig_client(void)
{
	return new_end(rig_connect());
}

struct end *rig_secure_client(const char *host)
{
	return secure(rig_client(), "d/operator", host);
}

struct end *rig_bare_node(void)
{
	return secure(new_end(accept4(listener, NULL, NULL, SOCK_CLOEXEC)), "node/node", NULL);
}

struct end *rig_greet(struct end *node)
{
	assert_non_null(node);
	assert_contains(end_head(node), "\r\nKiln-Caller: anonymous\r\n");
	end_answer(node, 401, REFUSAL);
	return node;
}

struct end *rig_node(void)
{
	return rig_greet(rig_bare_node());
}

bool rig_node_is_called(void)
{
	return poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, 0) == 1;
}

static void send_bytes(struct end *e, struct span bytes)
{
	if (!e->tls) {
		assert_int_equal(send(e->fd, bytes.data, bytes.len, MSG_NOSIGNAL), bytes.len);
		return;
	}
	assert_int_equal(tls_write(e->tls, bytes, &err) ?: tls_flush(e->tls, &err), 0);
	assert_int_equal(tls_unsent(e->tls), 0);
}

void end_send(struct end *e, const char *text)
{
	send_bytes(e, span_text(text));
}

void end_answer(struct end *node, int status, const char *body)
{
	char reply[256];

	snprintf(reply, sizeof(reply), "HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n%s", status,
		 strlen(body), body);
	end_send(node, reply);
}

void end_send_filler(struct end *e, size_t len)
{
	for (; len > 0; len -= MIN(len, sizeof(filler)))
		send_bytes(e, span_of(filler, MIN(len, sizeof(filler))));
}

size_t end_fill(struct end *e)
{
	size_t sent = 0;

	while (poll(&(struct pollfd){ .fd = e->fd, .events = POLLOUT }, 1, STALL_MS) == 1) {
		end_send_filler(e, sizeof(filler));
		sent += sizeof(filler);
		assert_true(sent < FILL_MAX);
	}
	return sent;
}

static ssize_t read_more(struct end *e)
{
	assert_int_equal(buf_reserve(&e->in, TLS_RECORD_BYTES), 0);

	uint8_t *room = e->in.data + e->in.len;
	ssize_t n = e->tls ? tls_read(e->tls, room, TLS_RECORD_BYTES, &err) :
			     read(e->fd, room, TLS_RECORD_BYTES);

	if (n < 0 && !e->tls)
		n = -errno;
	if (n == -EAGAIN)
		fail_msg("nothing came; the child says: %s", scratch_read("err"));
	e->in.len += MAX(n, 0);
	return n;
}

static void need(struct end *e, size_t len)
{
	while (e->in.len < len) {
		if (read_more(e) <= 0)
			fail_msg("it ended early; the child says: %s", scratch_read("err"));
	}
}

static char taken[128 * KIB];

static const char *take(struct end *e, size_t at, size_t len)
{
	assert_true(at + len < sizeof(taken));
	need(e, len);
	for (size_t i = 0; i < len; i++)
		taken[at + i] = (char)(e->in.data[i] ?: '.');
	taken[at + len] = '\0';
	buf_drop(&e->in, len);
	return taken;
}

void end_skip(struct end *e, size_t len)
{
	while (len > 0) {
		size_t part = MIN(len, sizeof(filler));

		need(e, part);
		assert_int_equal(memcmp(e->in.data, filler, part), 0);
		buf_drop(&e->in, part);
		len -= part;
	}
}

const char *end_until(struct end *e, const char *mark)
{
	const uint8_t *found;

	while (e->in.len == 0 || !(found = memmem(e->in.data, e->in.len, mark, strlen(mark))))
		need(e, e->in.len + 1);
	return take(e, 0, found - e->in.data + strlen(mark));
}

const char *end_message(struct end *e)
{
	const char *head = end_head(e), *length = strstr(head, "Content-Length: ");

	return take(e, strlen(head), length ? strtoul(strchr(length, ' '), NULL, 10) : 0);
}

void end_expect(struct end *e, const char *text)
{
	assert_string_equal(take(e, 0, strlen(text)), text);
}

int end_ending(struct end *e)
{
	ssize_t n = read_more(e);

	if (e->in.len > 0)
		fail_msg("more came: %s", take(e, 0, e->in.len));
	return n == 0 && e->tls && !tls_end_announced(e->tls) ? -EPIPE : (int)n;
}

void end_await_hangup(struct end *e)
{
	assert_int_equal(poll(&(struct pollfd){ .fd = e->fd, .events = POLLRDHUP }, 1, DEADLINE_MS),
			 1);
}

void end_finish(struct end *e)
{
	if (e->tls) {
		tls_end(e->tls);
		assert_int_equal(tls_flush(e->tls, &err), 0);
	} else {
		assert_int_equal(shutdown(e->fd, SHUT_WR), 0);
	}
}

void end_close(struct end *e)
{
	tls_free(e->tls);
	e->tls = NULL;
	buf_done(&e->in);
	close_fd(&e->fd);
}
