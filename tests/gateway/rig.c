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

#include "lib/linux/sealed.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "supervisor/gateway/gateway.h"

#define DAY_S (24L * 60 * 60)

static struct {
	struct pki_pair ca, node, user;
	struct sockaddr_in address;
	pid_t pid;
	int core, listener;
	struct limits defaults;
} rig;

struct trust rig_trust;
struct pki_pair rig_node;
int rig_broker;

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

void rig_await(int fd, short events)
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

struct tls_config *rig_client_config(const struct pki_pair *identity)
{
	const struct pki_pair *own = identity ?: &rig.user;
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
	rig_broker = -1;
	rig_await(rig.core, POLLIN);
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
	close_fd(&rig_broker);
	close_fd(&rig.listener);
	limits = rig.defaults;
	return status;
}

void rig_relink(bool keep_old)
{
	static const struct core_msg m = { .type = CORE_LINK };
	cleanup_close int old = take_fd(&rig_broker);
	int ends[2];

	if (!keep_old)
		close_fd(&old);
	assert_int_equal(channel_pair(ends), 0);

	cleanup_fds struct channel_fds fds = { .fd = { ends[1] }, .count = 1 };

	rig_broker = ends[0];
	assert_int_equal(channel_send(rig.core, core_msg_fields, &m, &fds), 0);
	if (keep_old)
		rig_await(old, POLLHUP);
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

void rig_ping(struct client *c)
{
	client_send(c, "GET /v1/node HTTP/1.1\r\n\r\n");
	broker_send(&(struct broker_msg){ .type = BROKER_NODE,
					  .id = broker_expect(BROKER_ASK_NODE)->id });
	client_expect(c, 200, "{'ready':false}");
}
