#include "tests/gateway/rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/channel.h"
#include "lib/core_msg.h"
#include "lib/sealed.h"
#include "supervisor/gateway/gateway.h"

#define DAY_S (24L * 60 * 60)
/* A socket that takes nothing for this long is taken to be full. */
#define FULL_MS 500
#define FLOOD_MAX (64 * MIB)

static struct {
	struct pki_pair ca, node, user;
	struct sockaddr_in address;
	pid_t pid;
	int core, broker, listener;
	struct limits defaults;
	json_t *value;
} rig;

struct trust rig_trust;
struct pki_pair rig_node;

__attribute__((constructor)) static void remember_limits(void)
{
	/* Few tests have the broker say why a stream has closed. */
	limits.fate_ms = 0;
	rig.defaults = limits;
}

bool comes_within(int fd, short events, int ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = events }, 1, ms) == 1;
}

static void await(int fd, short events)
{
	assert_true(comes_within(fd, events, RIG_WAIT_MS));
}

static struct pki_pair issue(const struct pki_pair *issuer, enum pki_use use, const char *subject,
			     time_t not_after)
{
	struct pki_request request = { .use = use,
				       .subject = subject,
				       .hosts = { use == PKI_SERVER ? "127.0.0.1" : NULL },
				       .not_before = time(NULL) - 2 * DAY_S,
				       .not_after = not_after ?: time(NULL) + DAY_S };
	struct pki_pair pair;
	struct error err;

	if (pki_issue(&request, issuer ?: use == PKI_AUTHORITY ? NULL : &rig.ca, &pair, &err) < 0)
		fail_msg("%s", err.text);
	return pair;
}

struct pki_pair rig_issue(const char *subject, time_t not_after)
{
	return issue(NULL, PKI_CLIENT, subject, not_after);
}

struct pki_pair rig_issue_by(const struct pki_pair *issuer, enum pki_use use, const char *subject)
{
	return issue(issuer, use, subject, 0);
}

static int seal(wire_fn *fields, const void *message)
{
	cleanup_buf struct buf bytes = TEST_BUF;

	assert_int_equal(wire_encode(fields, message, &bytes), 0);
	return sealed_new(buf_span(&bytes));
}

void rig_send_trust(void)
{
	static const struct core_msg m = { .type = CORE_TRUST };
	struct credentials own = { span_text(rig_node.cert), span_text(rig_node.key) };
	cleanup_fds struct channel_fds fds = {
		{ seal(trust_fields, &rig_trust), seal(credentials_fields, &own) }, 2
	};
	int unread = 1;

	assert_int_equal(channel_send(rig.core, core_msg_fields, &m, &fds), 0);
	for (int ms = 0; ioctl(rig.core, TIOCOUTQ, &unread) == 0 && unread > 0; ms++)
		assert_true(ms < RIG_WAIT_MS && usleep(1000) == 0);
	assert_int_equal(unread, 0);
}

void rig_revoke(const struct pki_pair *pair)
{
	struct revocation *r = &rig_trust.revoked[rig_trust.revoked_count++];
	struct pki_info info;
	struct error err;

	assert_int_equal(pki_read(span_text(pair->cert), 0, &info, &err), 0);
	strcpy(r->issuer, info.peer.issuer);
	strcpy(r->serial, info.peer.serial);
	rig_send_trust();
}

static struct tls_config *client_config(const struct pki_pair *own)
{
	struct tls_files files = { span_text(rig.ca.cert), span_text(own->cert),
				   span_text(own->key) };
	struct tls_config *config = NULL;
	struct error err;

	if (tls_config_new(TLS_CLIENT, &files, &config, &err) < 0)
		fail_msg("%s", err.text);
	return config;
}

static void be_the_gateway(int core, int listener)
{
	struct error err;

	/* cmocka's handler would carry on with the other tests in this process. */
	signal(SIGSEGV, SIG_DFL);

	int r = gateway_init(core, listener, &err) ?: gateway_serve(&err);

	exit(r < 0 || memory_held() > 0);
}

void rig_start_untrusting(void)
{
	cleanup_close int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(rig.address);
	static struct core_msg m;
	int ends[2];

	if (!rig.ca.cert[0]) {
		rig.ca = issue(NULL, PKI_AUTHORITY, "CN=ca", 0);
		rig.node = issue(NULL, PKI_SERVER, "CN=node", 0);
		rig.user = rig_issue("O=dev,OU=operator,CN=me", 0);
	}
	rig_node = rig.node;
	rig_trust.ca = span_text(rig.ca.cert);
	rig_trust.revoked_count = 0;
	rig.address = (struct sockaddr_in){ .sin_family = AF_INET,
					    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	assert_int_equal(bind(listener, (struct sockaddr *)&rig.address, len), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&rig.address, &len), 0);
	assert_int_equal(listen(listener, SOMAXCONN), 0);
	assert_int_equal(channel_pair(ends), 0);
	fflush(NULL);
	rig.pid = fork();
	assert_true(rig.pid >= 0);
	close(ends[rig.pid == 0 ? 0 : 1]);
	if (rig.pid == 0)
		be_the_gateway(ends[1], listener);
	rig.core = ends[0];
	rig.listener = take_fd(&listener);
	rig.broker = -1;
	await(rig.core, POLLIN);
	assert_int_equal(channel_receive(rig.core, core_msg_fields, &m, NULL), 0);
	assert_int_equal(m.type, CORE_SERVING);
	rig_relink(false);
}

void rig_start(void)
{
	rig_start_untrusting();
	rig_send_trust();
}

int rig_stop(void **state)
{
	int status = -1;

	(void)state;
	close_fd(&rig.core);
	waitpid(rig.pid, &status, 0);
	close_fd(&rig.broker);
	close_fd(&rig.listener);
	limits = rig.defaults;
	return status;
}

void rig_relink(bool keep_old)
{
	static const struct core_msg m = { .type = CORE_LINK };
	cleanup_close int old = take_fd(&rig.broker);
	int ends[2];

	if (!keep_old)
		close_fd(&old);
	assert_int_equal(channel_pair(ends), 0);

	cleanup_fds struct channel_fds fds = { .fd = { ends[1] }, .count = 1 };

	rig.broker = ends[0];
	assert_int_equal(channel_send(rig.core, core_msg_fields, &m, &fds), 0);
	if (keep_old)
		await(old, POLLHUP);
}

void rig_freeze(bool frozen)
{
	assert_int_equal(kill(rig.pid, frozen ? SIGSTOP : SIGCONT), 0);
	if (frozen)
		assert_int_equal(waitpid(rig.pid, NULL, WUNTRACED), rig.pid);
}

int rig_socket_option(int level, int name)
{
	int value = 0;

	assert_int_equal(
		getsockopt(rig.listener, level, name, &value, &(socklen_t){ sizeof(value) }), 0);
	return value;
}

size_t rig_descriptors(void)
{
	char path[64];
	size_t count = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", rig.pid);

	DIR *dir = opendir(path);

	assert_non_null(dir);
	while (dir && readdir(dir))
		count++;
	if (dir)
		closedir(dir);
	return count;
}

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

int rig_connect(void)
{
	return rig_connect_from(1);
}

int rig_connect_from(uint32_t host)
{
	const struct sockaddr_in own = { AF_INET,
					 .sin_addr = { htonl(INADDR_LOOPBACK - 1 + host) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	assert_int_equal(bind(fd, (const struct sockaddr *)&own, sizeof(own)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&rig.address, sizeof(rig.address)), 0);
	assert_int_equal(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), 0);
	assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
	return fd;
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
	c->config = client_config(identity ?: &rig.user);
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
	await(c->fd, POLLIN);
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
		await(c->fd, POLLIN);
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
		await(c->fd, POLLIN);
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
	json_decref(rig.value);
	rig.value = json_loadb((const char *)c->body.data, len, JSON_ALLOW_NUL, NULL);
	buf_drop(&c->body, len);
	assert_non_null(rig.value);
	assert_members(rig.value, members);
	return rig.value;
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
	await(c->fd, POLLIN);
	assert_int_equal(read(c->fd, &byte, 1), 0);
}

const struct broker_msg *broker_expect_with(enum broker_msg_type type, struct channel_fds *fds)
{
	static struct broker_msg m;

	/* Outcomes and tallies come when they will, so only a test that expects one hears of it. */
	do {
		await(rig.broker, POLLIN);
		assert_int_equal(channel_receive(rig.broker, broker_msg_fields, &m, fds), 0);
	} while ((m.type == BROKER_OUTCOME || m.type == BROKER_TALLY) && type != m.type);
	assert_int_equal(m.type, type);
	return &m;
}

const struct broker_msg *broker_expect(enum broker_msg_type type)
{
	return broker_expect_with(type, NULL);
}

bool broker_has_news(int within_ms)
{
	uint8_t type = 0;

	while (comes_within(rig.broker, POLLIN, within_ms)) {
		if (recv(rig.broker, &type, 1, MSG_PEEK) != 1 ||
		    (type != BROKER_OUTCOME && type != BROKER_TALLY))
			return true;
		broker_expect(type);
	}
	return false;
}

void broker_send_with(const struct broker_msg *m, const struct channel_fds *fds)
{
	await(rig.broker, POLLOUT);
	assert_int_equal(channel_send(rig.broker, broker_msg_fields, m, fds), 0);
}

void broker_send(const struct broker_msg *m)
{
	broker_send_with(m, NULL);
}

void broker_send_with_stream(const struct broker_msg *m, struct sandbox *s)
{
	int agent[2], lease[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, agent), 0);
	assert_int_equal(pipe(lease), 0);

	cleanup_fds struct channel_fds fds = { .fd = { agent[1], lease[1] }, .count = GRANT_FDS };

	if (m->type == BROKER_SANDBOX) {
		close_fd(&fds.fd[GRANT_FD_LEASE]);
		fds.count = 1;
	}
	*s = (struct sandbox){ .agent = agent[0], .lease = lease[0], .in = TEST_BUF };
	assert_int_equal(channel_send(rig.broker, broker_msg_fields, m, &fds), 0);
}

void broker_open_transfer(enum broker_msg_type type, uint64_t id, struct sandbox *s)
{
	const struct broker_msg m = { .type = type, .id = id };
	int stream[2], outcome[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
	assert_int_equal(channel_pair(outcome), 0);

	cleanup_fds struct channel_fds fds = { .fd = { stream[1], outcome[1] }, .count = 2 };

	*s = (struct sandbox){ .agent = stream[0], .lease = outcome[0], .in = TEST_BUF };
	assert_int_equal(channel_send(rig.broker, broker_msg_fields, &m, &fds), 0);
}

void broker_grant(uint64_t id, struct sandbox *s)
{
	broker_send_with_stream(&(struct broker_msg){ BROKER_GRANT, id,
						      .grant = { "dev1", "tiny", START_WARM, 0 } },
				s);
}

const struct broker_msg *broker_admit(struct sandbox *s)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_ADMIN);

	broker_send_with_stream(&(struct broker_msg){ .type = BROKER_ADMIN, .id = ask->id }, s);
	return ask;
}

const struct broker_msg *broker_allow_as(struct sandbox *s, const struct sandbox_record *record)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_USE);

	broker_send_with_stream(&(struct broker_msg){ BROKER_SANDBOX, ask->id, .sandbox = *record },
				s);
	return ask;
}

const struct broker_msg *broker_allow(struct sandbox *s)
{
	return broker_allow_as(s, &(struct sandbox_record){
					  .id = "dev1", .template = "tiny", .cpus = 2 });
}

void broker_serve(struct sandbox *s)
{
	broker_grant(broker_expect(BROKER_ASK_RUN)->id, s);
}

void rig_ping(struct client *c)
{
	client_send(c, "GET /v1/node HTTP/1.1\r\n\r\n");
	broker_send(&(struct broker_msg){ .type = BROKER_NODE,
					  .id = broker_expect(BROKER_ASK_NODE)->id });
	client_expect(c, 200, "{'ready':false}");
}

void sandbox_close(struct sandbox *s)
{
	if (s->in.max == 0)
		return;
	close_fd(&s->agent);
	close_fd(&s->lease);
	buf_done(&s->in);
}

void sandbox_expect(struct sandbox *s, const char *description)
{
	s->in.len = 0;
	await(s->agent, POLLIN);
	assert_true(buf_read(&s->in, s->agent, MIB) > 0);
	assert_string_equal(describe(buf_span(&s->in)), description);
}

void sandbox_say(struct sandbox *s, struct buf *frames)
{
	while (frames->len > 0) {
		await(s->agent, POLLOUT);

		ssize_t n = send(s->agent, frames->data, frames->len, MSG_DONTWAIT | MSG_NOSIGNAL);

		assert_true(n > 0);
		buf_drop(frames, n);
	}
}

void sandbox_finish(struct sandbox *s, const char *output)
{
	cleanup_buf struct buf frames = TEST_BUF;

	await(s->agent, s->in.base ? POLLOUT : POLLIN); /* the command has arrived */
	say(&frames, AGENT_STDOUT, output);
	say_exit(&frames, 0, 0);
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(s, &frames);
}

const char *server_read(struct sandbox *s)
{
	int n;

	s->in.len = 0;
	do
		await(s->agent, POLLIN);
	while ((n = buf_read(&s->in, s->agent, MIB)) > 0);
	assert_int_equal(n, 0);
	assert_int_equal(buf_put(&s->in, "", 1), 0);
	return (const char *)s->in.data;
}

void server_reply(struct sandbox *s, enum admin_outcome outcome, struct span body)
{
	cleanup_buf struct buf bytes = TEST_BUF;

	assert_int_equal(
		wire_encode(admin_reply_fields, &(struct admin_reply){ outcome, body }, &bytes), 0);
	sandbox_say(s, &bytes);
	close_fd(&s->agent);
}

bool sandbox_leased(const struct sandbox *s)
{
	return !comes_within(s->lease, POLLIN, 0);
}

void sandbox_expect_release(const struct sandbox *s)
{
	await(s->lease, POLLIN);
}
