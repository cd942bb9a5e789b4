#include "cli/api/connection.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/tls/pki.h"
#include "lib/util.h"

#define PROBE_GAP_S 15
#define PROBES 4
#define DEV_ENV "for a dev node, eval \"$(kiln dev env)\" sets them"

/* For a message that names one of the three files. */
static const char *origin(const struct endpoint *endpoint, const char *variable)
{
	return endpoint->from_dir ? "in your directory" : variable;
}

static const char *check_node(const struct endpoint *endpoint)
{
	static struct error words;

	if (endpoint->inward)
		return "only a sandbox whose policy has `children` reaches it";
	fail(&words, 0, "check %s and that the node is up%s", endpoint->url_from ?: "KILN_URL",
	     endpoint->from_dir || endpoint->via ? "" : " (`kiln dev up` starts a dev node)");
	return words.text;
}

static int read_pem(const char *variable, const char *path, struct buf *pem, struct error *err)
{
	int r = file_read(AT_FDCWD, path, pem);

	return r < 0 ? fail(err, r, "cannot read %s (%s): %s", path, variable, strerror(-r)) : 0;
}

static int load_credentials(struct connection *c, struct error *err)
{
	const struct endpoint *to = c->endpoint;
	cleanup_buf struct buf ca = BUF_INIT(TLS_PEM_MAX), cert = BUF_INIT(TLS_PEM_MAX),
			       key = BUF_INIT(TLS_PEM_MAX);
	int r = read_pem(origin(to, "KILN_CA"), to->ca, &ca, err);

	r = r ?: read_pem(origin(to, "KILN_CERT"), to->cert, &cert, err);
	r = r ?: read_pem(origin(to, "KILN_KEY"), to->key, &key, err);
	if (r < 0)
		return -EKEYREJECTED;

	struct tls_files files = { buf_span(&ca), buf_span(&cert), buf_span(&key) };

	r = tls_config_new(to->key_only ? TLS_CLIENT_UNCHECKED : TLS_CLIENT, &files, &c->config,
			   err);
	if (r < 0 && to->from_dir)
		return fail(err, -EKEYREJECTED, "%s; check %s, its key and the CA beside it",
			    err->text, to->cert);
	if (r < 0)
		return fail(err, -EKEYREJECTED, "%s; check KILN_CA, KILN_CERT and KILN_KEY",
			    err->text);
	if (buf_put(&cert, "", 1) == 0)
		pki_validity((const char *)cert.data, &c->not_before, &c->not_after);
	return 0;
}

static int wait_until(int fd, short events, uint64_t end_ms)
{
	struct pollfd watched = { .fd = fd, .events = events };
	int ready;

	do {
		uint64_t now_ms = monotonic_ms();

		ready = now_ms < end_ms ? poll(&watched, 1, (int)(end_ms - now_ms)) : 0;
	} while (ready < 0 && errno == EINTR);
	if (ready < 0)
		return -errno;
	return ready > 0 ? 0 : -ETIMEDOUT;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int connect_to(const struct addrinfo *address, uint64_t end_ms)
{
	cleanup_close int fd = socket(address->ai_family,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* However we end, the node hears at once, and not after input that it has yet to take. */
	struct linger reset = { .l_onoff = 1 };
	socklen_t len = sizeof(int);
	int problem;

	/* A command may be silent for days, so only probes can tell that its node has gone. */
	if (fd < 0 || set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_GAP_S) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_GAP_S) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
		return -errno;

	int r = wait_until(fd, POLLOUT, end_ms);

	if (r < 0)
		return r;
	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &len) < 0)
		return -errno;
	return problem ? -problem : take_fd(&fd);
}

static int open_socket(struct connection *c, uint64_t end_ms, struct error *err)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	const char *host = c->endpoint->via ?: c->endpoint->host;
	int r = getaddrinfo(host, c->endpoint->port, &hints, &found);

	if (r != 0)
		return fail(err, -EHOSTUNREACH, "cannot find the host %s: %s; check %s", host,
			    gai_strerror(r), c->endpoint->url_from ?: "KILN_URL");
	r = -EHOSTUNREACH;
	for (const struct addrinfo *address = found; address && r < 0; address = address->ai_next)
		r = connect_to(address, end_ms);
	freeaddrinfo(found);
	if (r < 0 && c->endpoint->via)
		return fail(err, -ENETDOWN,
			    "cannot connect to HAProxy at %s, port %s: %s; check the fleet file",
			    host, c->endpoint->port, strerror(-r));
	if (r < 0)
		return fail(err, r, "cannot connect to %s: %s; %s", c->endpoint->url, strerror(-r),
			    check_node(c->endpoint));
	c->fd = r;
	return 0;
}

int connection_explain(const struct connection *c, int code, struct error *err)
{
	const struct endpoint *to = c->endpoint;
	time_t now = time(NULL);

	if (to->inward)
		return fail(err, code, "%s did not answer: %s", to->url, err->text);
	if (c->not_after && (now > c->not_after || now < c->not_before)) {
		bool expired = now > c->not_after;

		return fail(
			err, -EKEYREJECTED,
			"the certificate %s (%s) %s %s; get a new one (`kiln pki renew`), or set "
			"the clock",
			to->cert, origin(to, "KILN_CERT"),
			expired ? "expired on" : "is not valid until",
			text_date(expired ? c->not_after : c->not_before).text);
	}
	if (code == -EACCES && strstr(err->text, "revoked"))
		return fail(err, -EKEYREJECTED,
			    "%s: %s; get another in place of %s (`kiln pki renew NAME --new-key`)",
			    to->url, err->text, to->cert);
	if (code == -EACCES && to->from_dir)
		return fail(err, -EKEYREJECTED,
			    "%s: %s; the `ca` of the node's configuration must hold the CA of %s",
			    to->url, err->text, to->cert);
	if (code == -EACCES)
		return fail(err, -EKEYREJECTED,
			    "%s: %s; KILN_CERT and KILN_KEY must come from the node's CA (" DEV_ENV
			    ")",
			    to->url, err->text);
	return fail(
		err, code,
		"%s did not answer: %s; check that the node is up, and that %s comes from its CA",
		to->url, err->text, to->from_dir ? to->cert : "KILN_CERT");
}

short connection_events(const struct connection *c)
{
	return POLLIN | (tls_unsent(c->tls) > 0 && !c->send_failed ? POLLOUT : 0);
}

static int shake_hands(struct connection *c, uint64_t end_ms, struct error *err)
{
	int r;

	while ((r = tls_handshake(c->tls, err)) == -EAGAIN) {
		r = wait_until(c->fd, connection_events(c), end_ms);
		if (r < 0)
			return fail(err, r,
				    "%s accepts connections but does not answer; the node may be "
				    "booting (see `kiln dev logs` for a dev node)",
				    c->endpoint->url);
	}
	if (r == -EACCES && c->endpoint->via)
		return fail(
			err, -EKEYREJECTED,
			"cannot trust %s: %s; `kiln enroll --fleet FILE --node NAME` gives a node a "
			"certificate for the fleet's names, and %s must be its CA",
			c->endpoint->url, err->text, c->endpoint->ca);
	if (r == -EACCES && c->endpoint->from_dir)
		return fail(
			err, -EKEYREJECTED,
			"cannot trust %s: %s; `kiln enroll %s` gives the node a certificate for "
			"that name, from the CA in %s",
			c->endpoint->url, err->text, c->endpoint->url + strlen("https://"),
			c->endpoint->ca);
	if (r == -EACCES)
		return fail(err, -EKEYREJECTED,
			    "cannot trust %s: %s; KILN_CA (%s) must be the node's CA, and KILN_URL "
			    "a name in its certificate (" DEV_ENV
			    "; a new node needs `kiln enroll`)",
			    c->endpoint->url, err->text, c->endpoint->ca);
	return r < 0 ? fail(err, r, "no TLS 1.3 session with %s: %s; %s", c->endpoint->url,
			    err->text, check_node(c->endpoint)) :
		       0;
}

/* Before a byte of the request is sent. */
static int check_key(struct connection *c, struct error *err)
{
	const struct endpoint *to = c->endpoint;
	char fingerprint[FINGERPRINT_SIZE];

	tls_peer_fingerprint(c->tls, fingerprint);
	if (to->pin[0] && strcmp(to->pin, fingerprint) != 0)
		return fail(
			err, -EKEYREJECTED,
			"%s has the key %s, not %s. It is another machine, or somebody is between "
			"you and the node: check the address and the console",
			to->url, fingerprint, to->pin);
	return 0;
}

int connection_open(struct connection *c, const struct endpoint *endpoint, uint64_t end_ms,
		    struct error *err)
{
	c->endpoint = endpoint;
	if (endpoint->inward)
		return open_socket(c, end_ms, err) ?: tls_new_plain(c->fd, &c->tls, err);

	int r = load_credentials(c, err);

	r = r ?: open_socket(c, end_ms, err);
	r = r ?: tls_new(c->config, c->fd, endpoint->host, &c->tls, err);
	r = r ?: shake_hands(c, end_ms, err);
	return r ?: check_key(c, err);
}

void connection_close(struct connection *c, bool orderly)
{
	if (orderly && c->tls) {
		struct linger off = {};
		struct error ignored;

		tls_end(c->tls);
		tls_flush(c->tls, &ignored);
		setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &off, sizeof(off));
	}
	tls_free(c->tls);
	tls_config_free(c->config);
	close_fd(&c->fd);
	*c = CONNECTION_INIT;
}
