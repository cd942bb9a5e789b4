/* TLS sessions. The peer is not trusted. */
#include "lib/tls/tls.h"

#include <mbedtls/oid.h>
#include <mbedtls/pem.h>
#include <sys/socket.h>

#include "lib/text/hex.h"
#include "lib/text/json_bytes.h"
#include "lib/tls/pki.h"
#include "lib/tls/pki_parse.h"
#include "lib/tls/tls_vet.h"
#include "lib/tls/tls_web.h"
#include "lib/util.h"

/* One read takes a whole record, where mbedtls would ask for its header and then its body. */
#define READ_AHEAD_BYTES (TLS_RECORD_BYTES + 512)
#define UNSENT_MAX (1 * GIB)
#define RECORD_HEADER_BYTES 5
#define ALERT_BYTES 2

struct tls {
	mbedtls_ssl_context ssl;
	struct tls_config *config; /* NULL for a plain one */
	bool uses_key, end_announced;
	bool shuts; /* a plain one, once its queue is empty */
	bool heard, insists_on_chacha;
	union {
		struct tls_path path;
		struct tls_vetting vetting; /* for TLS_WEB_CLIENT */
	};
	int fd;
	int transport_error;
	struct buf in, out;
	struct buf *from, *to; /* those two, or what is lent */
	bool from_ended;
};

static int send_queued(struct tls *t)
{
	while (t->out.len > 0) {
		ssize_t n = send(t->fd, t->out.data, t->out.len, MSG_NOSIGNAL);

		if (n >= 0)
			buf_drop(&t->out, n);
		else if (errno != EINTR)
			return errno == EAGAIN ? 0 : -errno;
	}
	if (t->shuts)
		shutdown(t->fd, SHUT_WR);
	t->shuts = false;
	return 0;
}

static int transport_send(void *context, const unsigned char *data, size_t len)
{
	struct tls *t = context;

	t->transport_error = buf_put(t->to, data, len);
	return t->transport_error ? MBEDTLS_ERR_SSL_INTERNAL_ERROR : (int)len;
}

static int transport_receive(void *context, unsigned char *data, size_t len)
{
	struct tls *t = context;

	if (t->from->len == 0 && t->fd < 0)
		return t->from_ended ? 0 : MBEDTLS_ERR_SSL_WANT_READ;
	if (t->from->len == 0) {
		/* The peer answers a flight of the handshake only once it has it. */
		int r = mbedtls_ssl_is_handshake_over(&t->ssl) ? 0 : send_queued(t);

		if (r == 0)
			r = buf_read(&t->in, t->fd, READ_AHEAD_BYTES);
		if (r == -EAGAIN || r == -EINTR)
			return MBEDTLS_ERR_SSL_WANT_READ;
		t->transport_error = MIN(r, 0);
		t->from_ended = r == 0;
		if (r <= 0)
			return r == 0 ? 0 : MBEDTLS_ERR_SSL_INTERNAL_ERROR;
	}
	len = MIN(len, t->from->len);
	memcpy(data, t->from->data, len);
	buf_drop(t->from, len);
	return (int)len;
}

/* An address is no server name (RFC 6066, section 3), and only an address in a certificate fits it. */
static int expect_web_server(struct tls *t, const char *host)
{
	t->vetting = (struct tls_vetting){ .config = t->config };
	strncpy(t->vetting.name, host, sizeof(t->vetting.name) - 1);
	mbedtls_ssl_set_verify(&t->ssl, tls_vet, &t->vetting);
	return mbedtls_ssl_set_hostname(&t->ssl,
					ip_parse(host, &t->vetting.address) == 0 ? NULL : host);
}

int tls_new(struct tls_config *config, int fd, const char *host, struct tls **out,
	    struct error *err)
{
	struct tls *t = malloc(sizeof(*t));

	if (!t)
		return fail(err, -ENOMEM, "start a TLS session: %m");
	config->users++;
	config->key_users++;
	*t = (struct tls){ .config = config,
			   .uses_key = true,
			   .path.authorities = &config->authorities,
			   .fd = fd,
			   .in = BUF_INIT(READ_AHEAD_BYTES),
			   .out = BUF_INIT(UNSENT_MAX),
			   .from = &t->in,
			   .to = &t->out };
	mbedtls_ssl_init(&t->ssl);

	/* A client with no host fails its handshake, rather than accept any name. */
	int r = mbedtls_ssl_setup(&t->ssl, &config->ssl);

	mbedtls_ssl_set_verify(&t->ssl, tls_path_follow, &t->path);
	if (r == 0 && host)
		r = config->role == TLS_WEB_CLIENT ? expect_web_server(t, host) :
						     mbedtls_ssl_set_hostname(&t->ssl, host);
	if (r != 0) {
		tls_free(t);
		return tls_fail(err, -EINVAL, "start a TLS session", r);
	}
	mbedtls_ssl_set_bio(&t->ssl, t, transport_send, transport_receive, NULL);
	*out = t;
	return 0;
}

int tls_new_plain(int fd, struct tls **out, struct error *err)
{
	struct tls *t = malloc(sizeof(*t));

	if (!t)
		return fail(err, -ENOMEM, "start a session: %m");
	*t = (struct tls){ .fd = fd, .out = BUF_INIT(UNSENT_MAX) };
	mbedtls_ssl_init(&t->ssl);
	*out = t;
	return 0;
}

void tls_lend_buffers(struct tls *t, struct buf *in, bool in_ended, struct buf *out)
{
	t->from = in;
	t->from_ended = in_ended;
	t->to = out;
}

static void finish_with_key(struct tls *t)
{
	if (t->uses_key)
		tls_config_drop_key(t->config);
	t->uses_key = false;
}

void tls_free(struct tls *t)
{
	if (!t)
		return;
	mbedtls_ssl_free(&t->ssl);
	finish_with_key(t);
	if (t->config)
		tls_config_drop(t->config);
	buf_done(&t->in);
	buf_done(&t->out);
	free(t);
}

static const char *verify_problem(uint32_t flags)
{
	if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
		return "is not signed by the trusted CA";
	if (flags & MBEDTLS_X509_BADCERT_REVOKED)
		return "has been revoked";
	if (flags & MBEDTLS_X509_BADCERT_EXPIRED)
		return "has expired";
	if (flags & MBEDTLS_X509_BADCERT_FUTURE)
		return "is not valid yet";
	if (flags & MBEDTLS_X509_BADCERT_CN_MISMATCH)
		return "is for another name or address";
	if (flags & (MBEDTLS_X509_BADCERT_KEY_USAGE | MBEDTLS_X509_BADCERT_EXT_KEY_USAGE))
		return "is not meant for this use";
	return "uses a key or signature that is too weak";
}

static const char *alert_problem(int alert)
{
	switch (alert) {
	case MBEDTLS_SSL_ALERT_MSG_CERT_EXPIRED:
		return "it has expired";
	case MBEDTLS_SSL_ALERT_MSG_CERT_REVOKED:
		return "it has been revoked";
	case MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA:
		return "it is not signed by the CA that the peer trusts";
	case MBEDTLS_SSL_ALERT_MSG_NO_CERT:
	case MBEDTLS_SSL_ALERT_MSG_CERT_REQUIRED:
		return "none that it can use was sent";
	case MBEDTLS_SSL_ALERT_MSG_UNSUPPORTED_CERT:
		return "it is not meant for this use";
	case MBEDTLS_SSL_ALERT_MSG_BAD_CERT:
	case MBEDTLS_SSL_ALERT_MSG_CERT_UNKNOWN:
		return "its name or dates do not fit";
	default:
		return NULL;
	}
}

static int fail_alert(int alert, struct error *err)
{
	if (alert_problem(alert))
		return fail(err, -EACCES, "the peer refused our certificate: %s",
			    alert_problem(alert));
	if (alert == MBEDTLS_SSL_ALERT_MSG_NO_APPLICATION_PROTOCOL)
		return fail(err, -EPROTO, "the peer does not speak HTTP/1.1");
	if (alert == MBEDTLS_SSL_ALERT_MSG_PROTOCOL_VERSION ||
	    alert == MBEDTLS_SSL_ALERT_MSG_HANDSHAKE_FAILURE)
		return fail(
			err, -EPROTO,
			"the peer sent TLS alert %d: it takes none of the versions or algorithms on offer, or wants a certificate",
			alert);
	return fail(err, -EPROTO, "the peer sent TLS alert %d", alert);
}

static int fail_session(struct tls *t, int code, struct error *err)
{
	const uint8_t *record = t->ssl.MBEDTLS_PRIVATE(in_hdr);

	/* A client that gives up has no keys to write with yet, and mbedtls tries to decrypt that. */
	if (code == MBEDTLS_ERR_SSL_INVALID_MAC && !mbedtls_ssl_is_handshake_over(&t->ssl) &&
	    record[0] == MBEDTLS_SSL_MSG_ALERT && record[3] == 0 && record[4] == ALERT_BYTES)
		return fail_alert(record[RECORD_HEADER_BYTES + 1], err);
	if (t->transport_error)
		return fail(err, t->transport_error, "%s", strerror(-t->transport_error));
	switch (code) {
	case MBEDTLS_ERR_SSL_WANT_READ:
		return -EAGAIN;
	case MBEDTLS_ERR_SSL_CONN_EOF:
	case MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY:
		return fail(err, -ECONNRESET, "the peer closed the connection");
	case MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE:
		return fail(err, -EACCES, "the peer sent no certificate");
	case MBEDTLS_ERR_X509_CERT_VERIFY_FAILED:
	case MBEDTLS_ERR_SSL_BAD_CERTIFICATE:
		if (t->config->role == TLS_WEB_CLIENT)
			return fail(err, -EACCES, "%s",
				    t->vetting.problem.text[0] ?
					    t->vetting.problem.text :
					    "the server's certificate is not meant for this use");
		if (t->config->authorities.ca.raw.len == 0)
			return fail(err, -EACCES, "no CA is trusted, so nobody gets in");
		return fail(err, -EACCES, "the peer's certificate %s",
			    verify_problem(mbedtls_ssl_get_verify_result(&t->ssl)));
	case MBEDTLS_ERR_SSL_NO_APPLICATION_PROTOCOL:
		return fail_alert(MBEDTLS_SSL_ALERT_MSG_NO_APPLICATION_PROTOCOL, err);
	case MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE:
		/* mbedtls 3.6 has no call that tells which alert came. */
		return fail_alert(t->ssl.MBEDTLS_PRIVATE(in_msg)[1], err);
	default:
		if (t->config->role == TLS_WEB_CLIENT &&
		    t->ssl.MBEDTLS_PRIVATE(state) == MBEDTLS_SSL_SERVER_CERTIFICATE)
			return tls_fail(err, -EACCES, "the server's certificates cannot be read",
					code);
		return tls_fail(err, -EPROTO, "TLS failed", code);
	}
}

/*
 * A server writes with its application keys from its Finished on (RFC 8446, appendix A.2). mbedtls
 * changes over only after the client's, so no client could read why its certificate was refused.
 */
static void change_keys_in_time(mbedtls_ssl_context *ssl)
{
	mbedtls_ssl_transform *keys = ssl->MBEDTLS_PRIVATE(transform_application);

	if (mbedtls_ssl_conf_get_endpoint(mbedtls_ssl_context_get_config(ssl)) !=
		    MBEDTLS_SSL_IS_SERVER ||
	    !keys || ssl->MBEDTLS_PRIVATE(transform_out) == keys)
		return;
	ssl->MBEDTLS_PRIVATE(transform_out) = keys;
	memset(ssl->MBEDTLS_PRIVATE(cur_out_ctr), 0, sizeof(ssl->MBEDTLS_PRIVATE(cur_out_ctr)));
}

int tls_handshake(struct tls *t, struct error *err)
{
	int r = 0;

	if (t->config->role == TLS_WEB_SERVER && t->config->prefers_chacha) {
		t->insists_on_chacha |= !t->heard && tls_web_offers_chacha(buf_span(t->from));
		t->heard |= t->from->len > 0;
		tls_web_insist_on_chacha(t->config, t->insists_on_chacha);
	}
	while (r == 0 && !mbedtls_ssl_is_handshake_over(&t->ssl)) {
		change_keys_in_time(&t->ssl);
		r = mbedtls_ssl_handshake_step(&t->ssl);
	}
	if (r == 0) {
		finish_with_key(t);
		return tls_flush(t, err);
	}
	if (r != MBEDTLS_ERR_SSL_WANT_READ)
		send_queued(t); /* the alert; the handshake's own failure is the one to report */
	return fail_session(t, r, err);
}

static int take_attribute(char *text, size_t size, const mbedtls_x509_buf *value, const char *label,
			  struct error *err)
{
	if (text[0])
		return fail(err, -EINVAL, "the certificate's subject has more than one %s", label);
	if (value->len >= size)
		return fail(err, -EINVAL, "the certificate's %s is over %zu bytes", label,
			    size - 1);
	if (memchr(value->p, '\0', value->len) || !utf8_valid(span_of(value->p, value->len)))
		return fail(err, -EINVAL, "the certificate's %s is not UTF-8 text", label);
	memcpy(text, value->p, value->len);
	return 0;
}

int tls_peer(const struct tls *t, struct peer *peer, struct error *err)
{
	const mbedtls_x509_crt *cert = mbedtls_ssl_get_peer_cert(&t->ssl);
	struct peer p = { 0 };
	int r = 0;

	if (!cert)
		return fail(err, -EINVAL, "the peer sent no certificate");
	for (const mbedtls_x509_name *n = &cert->subject; n && r == 0; n = n->next) {
		if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_CN, &n->oid) == 0)
			r = take_attribute(p.name, sizeof(p.name), &n->val, "CN", err);
		else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_ORGANIZATION, &n->oid) == 0)
			r = take_attribute(p.tenant, sizeof(p.tenant), &n->val, "O", err);
		else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_ORG_UNIT, &n->oid) == 0)
			r = take_attribute(p.role, sizeof(p.role), &n->val, "OU", err);
	}
	if (r < 0)
		return r;

	struct revocation id;

	if (!tls_identify(cert, &id))
		return fail(err, -EINVAL, "the certificate's serial number is over %zu bytes",
			    sizeof(p.serial) / 2);
	memcpy(p.serial, id.serial, sizeof(p.serial));
	memcpy(p.issuer, id.issuer, sizeof(p.issuer));
	p.not_after_s = pki_unix_time(&cert->valid_to);
	*peer = p;
	return 0;
}

void tls_peer_fingerprint(const struct tls *t, char fingerprint[FINGERPRINT_SIZE])
{
	pki_digest(&mbedtls_ssl_get_peer_cert(&t->ssl)->pk_raw, stpcpy(fingerprint, "SHA256:"));
}

int tls_peer_certificate(const struct tls *t, struct buf *pem)
{
	const mbedtls_x509_buf *der = &mbedtls_ssl_get_peer_cert(&t->ssl)->raw;
	const char *begin = "-----BEGIN CERTIFICATE-----\n", *end = "-----END CERTIFICATE-----\n";
	size_t size = 0;

	mbedtls_pem_write_buffer(begin, end, der->p, der->len, NULL, 0, &size);

	int r = buf_reserve(pem, size);

	if (r < 0)
		return r;
	if (mbedtls_pem_write_buffer(begin, end, der->p, der->len, pem->data + pem->len, size,
				     &size) != 0)
		return -ENOMEM;
	pem->len += size - 1;
	return 0;
}

int tls_recheck(struct tls *t, struct tls_config *config)
{
	return tls_path_recheck(&t->path, mbedtls_ssl_get_peer_cert(&t->ssl), &config->authorities);
}

static ssize_t read_plain(struct tls *t, void *data, size_t len, struct error *err)
{
	ssize_t n = read(t->fd, data, len);

	t->end_announced |= n == 0;
	if (n >= 0)
		return n;
	return errno == EAGAIN || errno == EINTR ? -EAGAIN : fail(err, -errno, "%m");
}

ssize_t tls_read(struct tls *t, void *data, size_t len, struct error *err)
{
	int r;

	if (!t->config)
		return read_plain(t, data, len, err);
	/* After a record that held nothing for us, mbedtls wants a read, or returns 0. */
	do
		r = mbedtls_ssl_read(&t->ssl, data, len);
	while (t->from->len > 0 ? r == MBEDTLS_ERR_SSL_WANT_READ || r == 0 :
				  r == 0 && !t->from_ended);
	t->end_announced |= r == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY;
	if (r == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY || r == MBEDTLS_ERR_SSL_CONN_EOF)
		return 0;
	return r >= 0 ? r : fail_session(t, r, err);
}

bool tls_end_announced(const struct tls *t)
{
	return t->end_announced;
}

bool tls_pending(const struct tls *t)
{
	return t->in.len > 0 || mbedtls_ssl_get_bytes_avail(&t->ssl) > 0;
}

int tls_write(struct tls *t, struct span bytes, struct error *err)
{
	if (!t->config) {
		int r = buf_put(&t->out, bytes.data, bytes.len);

		return r < 0 ? fail(err, r, "%s", strerror(-r)) : 0;
	}
	for (size_t done = 0; done < bytes.len;) {
		int r = mbedtls_ssl_write(&t->ssl, bytes.data + done, bytes.len - done);

		if (r < 0)
			return fail_session(t, r, err);
		done += r;
	}
	return 0;
}

void tls_end(struct tls *t)
{
	t->shuts = !t->config;
	/* If it cannot be queued, the peer still sees the socket close. */
	if (t->config)
		mbedtls_ssl_close_notify(&t->ssl);
}

int tls_flush(struct tls *t, struct error *err)
{
	int r = send_queued(t);

	return r < 0 ? fail(err, r, "%s", strerror(-r)) : 0;
}

size_t tls_unsent(const struct tls *t)
{
	return t->out.len;
}

size_t tls_unsent_memory(const struct tls *t)
{
	return t->out.len > 0 ? t->out.capacity : 0;
}

void tls_trim(struct tls *t)
{
	if (t->in.len == 0)
		buf_done(&t->in);
	if (t->out.len == 0)
		buf_done(&t->out);
}
