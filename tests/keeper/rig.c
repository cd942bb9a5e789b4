#include "tests/keeper/rig.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/keeper/start.h"

struct rig rig;

/* In place of lib/log.c. */
void log_line(const char *format, ...)
{
	size_t len = strlen(rig.log);
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	snprintf(rig.log + len, sizeof(rig.log) - len, "%s\n", line);
}

struct pki_pair rig_issue(enum pki_use use, const char *subject, const struct pki_pair *issuer,
			  time_t lasts_s)
{
	struct pki_request request = {
		use, subject, { NULL }, time(NULL) - 9 * DAY_S, time(NULL) + lasts_s
	};
	struct pki_pair pair;
	struct error err;

	assert_int_equal(pki_issue(&request, issuer, &pair, &err), 0);
	return pair;
}

struct peer rig_peer(const char *cert)
{
	struct pki_info info;
	struct error err;

	assert_int_equal(pki_read(span_text(cert), 0, &info, &err), 0);
	return info.peer;
}

const char *rig_config(const char *lines, const char *ca)
{
	static char texts[8][16 * KIB];
	static size_t calls;
	char *text = texts[calls++ % ARRAY_LEN(texts)];
	size_t len = snprintf(text, sizeof(texts[0]), "%s\nca: |\n", lines);

	for (const char *end; (end = strchr(ca, '\n')); ca = end + 1)
		len += snprintf(text + len, sizeof(texts[0]) - len, "  %.*s\n", (int)(end - ca),
				ca);
	return text;
}

int rig_set_up(void **state)
{
	static struct pki_pair ca, other_ca, olga;
	static char first[16 * KIB];

	(void)state;
	if (!first[0]) {
		ca = rig_issue(PKI_AUTHORITY, "CN=ca", NULL, 100 * DAY_S);
		other_ca = rig_issue(PKI_AUTHORITY, "CN=other", NULL, 200 * DAY_S);
		olga = rig_issue(PKI_CLIENT, "OU=operator,CN=olga", &ca, DAY_S);
		snprintf(first, sizeof(first), "%s", rig_config("name: first", ca.cert));
	}
	memset(&rig, 0, sizeof(rig));
	rig.ca = ca;
	rig.other_ca = other_ca;
	rig.caller = rig_peer(olga.cert);
	rig.boot_config = first;
	rig.source = SOURCE_CIDATA;
	rig.core = -1;
	disk_reset();
	return 0;
}

int rig_tear_down(void **state)
{
	(void)state;
	if (rig.core >= 0) {
		keeper_done(&rig.keeper);
		close(rig.keeper.core_fd);
	}
	close_fd(&rig.core);
	return 0;
}

static void take_text(char *text, size_t size, struct span bytes)
{
	assert_true(bytes.len < size);
	snprintf(text, size, "%.*s", (int)bytes.len, bytes.len ? (const char *)bytes.data : "");
}

static void take_files(const struct core_msg *m, const struct channel_fds *fds)
{
	cleanup_buf struct buf first = BUF_INIT(TRUST_ENCODED_MAX);
	cleanup_buf struct buf second = BUF_INIT(TRUST_ENCODED_MAX);
	struct credentials credentials;

	assert_int_equal(fds->count, m->type == CORE_TRUST ? 2 : 1);
	assert_int_equal(sealed_read(fds->fd[0], &first), 0);
	if (m->type == CORE_CONFIG) {
		assert_false(rig.order_open);
		rig.order_open = true;
		rig.order = m->config;
		take_text(rig.ordered, sizeof(rig.ordered), buf_span(&first));
		return;
	}
	assert_int_equal(sealed_read(fds->fd[1], &second), 0);
	assert_int_equal(wire_decode(trust_fields, &rig.trust, buf_span(&first)), 0);
	assert_int_equal(wire_decode(credentials_fields, &credentials, buf_span(&second)), 0);
	take_text(rig.trusted, sizeof(rig.trusted), rig.trust.ca);
	take_text(rig.cert, sizeof(rig.cert), credentials.cert);
	take_text(rig.key, sizeof(rig.key), credentials.key);
}

void rig_pass(uint64_t ms)
{
	static struct core_msg m;

	rig.now_ms += ms;
	keeper_work(&rig.keeper, rig.now_ms);
	assert_false(rig.keeper.broken);
	for (;;) {
		cleanup_fds struct channel_fds fds = { .count = 0 };
		int r = channel_receive(rig.core, core_msg_fields, &m, &fds);

		if (r == -EAGAIN)
			return;
		assert_int_equal(r, 0);
		rig.heard[m.type]++;
		assert_int_equal(rig.heard[CORE_SERVING], 1);
		if (m.type == CORE_IDENTITY)
			rig.identity = m.identity;
		if (m.type == CORE_TRUST || m.type == CORE_CONFIG)
			take_files(&m, &fds);
		if (m.type == CORE_TRUST && !rig.slow_trust)
			rig_answer(CORE_TRUST, "");
	}
}

void rig_answer(enum core_msg_type type, const char *problem)
{
	static struct core_msg m = { .type = CORE_DONE };

	if (type == CORE_CONFIG) {
		assert_true(rig.order_open);
		rig.order_open = false;
	}
	m.done.type = type;
	m.done.reboot_needed = rig.reboot_needed;
	snprintf(m.done.problem, sizeof(m.done.problem), "%s", problem);
	assert_int_equal(channel_send(rig.core, core_msg_fields, &m, NULL), 0);
	rig_pass(0);
}

static int file_of(const char *text)
{
	return text ? sealed_new(span_text(text)) : -1;
}

void rig_start(void)
{
	cleanup_close int config = file_of(rig.boot_config);
	cleanup_close int ca = file_of(rig.given_ca);
	cleanup_close int cert = file_of(rig.given_cert);
	cleanup_close int key = file_of(rig.given_key);
	struct start_files files = { config, config < 0 ? SOURCE_NONE : rig.source, ca, cert, key };
	struct error err;
	int ends[2];

	rig_tear_down(NULL);
	memset(&rig.keeper, 0, sizeof(rig.keeper));
	memset(rig.heard, 0, sizeof(rig.heard));
	rig.log[0] = rig.trusted[0] = rig.cert[0] = rig.key[0] = '\0';
	rig.order_open = false;
	assert_int_equal(channel_pair(ends), 0);
	rig.core = ends[0];
	keeper_init(&rig.keeper, ends[1], rig.no_partition ? -1 : disk.fd);
	assert_int_equal(keeper_start(&rig.keeper, &files, &err), 0);
	rig_pass(1);
}

void rig_boot(void)
{
	rig_start();
	rig_answer(CORE_CONFIG, "");
}

int rig_open(enum admin_action action)
{
	static struct core_msg m = { .type = CORE_ADMIN };
	int ends[2];

	m.admin.action = action;
	m.admin.peer = rig.caller;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	assert_int_equal(channel_send(rig.core, core_msg_fields, &m,
				      &(struct channel_fds){ { ends[1] }, 1 }),
			 0);
	close(ends[1]);
	rig_pass(0);
	return ends[0];
}

int rig_send(enum admin_action action, struct span body)
{
	int stream = rig_open(action);

	for (ssize_t n; body.len > 0; body = span_of(body.data + n, body.len - n)) {
		if ((n = send(stream, body.data, body.len, MSG_DONTWAIT | MSG_NOSIGNAL)) < 0)
			break;
		rig_pass(0);
	}
	shutdown(stream, SHUT_WR);
	rig_pass(0);
	return stream;
}

int rig_reply(int stream)
{
	static uint8_t bytes[sizeof(rig.reply)];
	struct admin_reply reply;
	size_t len = 0;
	ssize_t n;

	for (; (n = recv(stream, bytes + len, sizeof(bytes) - len, MSG_DONTWAIT)) > 0; len += n)
		rig_pass(0);
	if (n < 0 && errno == EAGAIN) {
		assert_int_equal(len, 0);
		return NO_REPLY;
	}
	close(stream);
	if (len == 0)
		return CLOSED;
	assert_int_equal(wire_decode(admin_reply_fields, &reply, span_of(bytes, len)), 0);
	assert_true(reply.body.len > 0 && utf8_valid(reply.body));
	take_text(rig.reply, sizeof(rig.reply), reply.body);
	return (int)reply.outcome;
}

int rig_call(enum admin_action action, const char *format, ...)
{
	cleanup_buf struct buf text = BUF_INIT(2 * ADMIN_REQUEST_MAX);
	va_list args;

	va_start(args, format);

	cleanup_json json_t *body = format ? json_vpack_ex(NULL, 0, format, args) : NULL;

	va_end(args);
	assert_true(!format || json_put(&text, body) == 0);

	int stream = rig_send(action, buf_span(&text));

	if (rig.order_open && rig.order.mode == CONFIG_TRY)
		rig_answer(CORE_CONFIG, "");

	int outcome = rig_reply(stream);

	if (action == ADMIN_CONFIG_CONFIRM && outcome == ADMIN_DONE && rig.order_open)
		rig_answer(CORE_CONFIG, "");
	return outcome;
}

const char *rig_member(const char *name)
{
	static char text[sizeof(rig.reply)];
	cleanup_json json_t *object = json_loads(rig.reply, 0, NULL);

	if (!json_is_string(json_object_get(object, name)))
		fail_msg("no %s in %s", name, rig.reply);
	take_text(text, sizeof(text), json_span(json_object_get(object, name)));
	return text;
}

const char *rig_try(const char *config)
{
	static char id[DIGEST_SIZE];

	assert_int_equal(rig_call(ADMIN_CONFIG_APPLY, "{ss}", "config", config), ADMIN_DONE);
	snprintf(id, sizeof(id), "%s", rig_member("id"));
	rig_pass(REPLY_LEAD_MS);
	assert_string_equal(rig.ordered, config);
	rig_answer(CORE_CONFIG, "");
	return id;
}
