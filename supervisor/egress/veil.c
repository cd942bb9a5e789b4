#include "supervisor/egress/veil.h"

#include <stdio.h>
#include <time.h>

#include "supervisor/egress/leaves.h"

/* mbedtls's two buffers of a record each, its keys, and a usual chain. */
#define SESSION_BYTES (48 * KIB)

struct veil {
	struct tls *tls;
	bool up, cut;
	char peer[HOST_NAME_SIZE]; /* for messages */
};

static struct span roots;

/* The last configuration for servers with the public CAs, and the last without. */
static struct client {
	struct buf ca;
	struct tls_config *config;
} clients[2];

int veils_init(int roots_fd, struct error *err)
{
	cleanup_close int fd = roots_fd;

	return tls_roots_map(fd, &roots, err);
}

static int begin(struct tls_config *config, const char *host, const char *peer, struct veil **out,
		 struct error *err)
{
	struct veil *v = calloc(1, sizeof(*v));
	int r = v ? tls_new(config, -1, host, &v->tls, err) : fail(err, -ENOMEM, "out of memory");

	if (r < 0) {
		free(v);
		return r;
	}
	snprintf(v->peer, sizeof(v->peer), "%s", peer);
	*out = v;
	return 0;
}

int veil_for_guest(const struct egress_order *order, const char *host, struct veil **out,
		   struct error *err)
{
	struct tls_config *config;
	int r = leaves_get(order, host, time(NULL), &config, err);

	if (r < 0)
		return fail(err, r, "make a certificate for %s: %s", host, err->text);
	return begin(config, NULL, "the program in the sandbox", out, err);
}

static int renew(struct client *c, struct span ca, bool only_ca, struct error *err)
{
	tls_config_free(c->config);
	buf_done(&c->ca);
	*c = (struct client){ .ca = BUF_INIT(TLS_PEM_MAX) };
	if (buf_put(&c->ca, ca.data, ca.len) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = tls_config_new(TLS_WEB_CLIENT, &(struct tls_files){ .ca = ca }, &c->config, err);

	if (r == 0 && !only_ca)
		tls_config_add_roots(c->config, roots);
	return r;
}

int veil_for_server(struct span ca, bool only_ca, const char *host, struct veil **out,
		    struct error *err)
{
	struct client *c = &clients[only_ca];
	int r = c->config && span_equal(ca, buf_span(&c->ca)) ? 0 : renew(c, ca, only_ca, err);

	if (r < 0)
		return fail(err, r, "TLS with %s: %s", host, err->text);
	return begin(c->config, host, host, out, err);
}

void veil_free(struct veil *v)
{
	if (v)
		tls_free(v->tls);
	free(v);
}

/* Each of these returns 1 if it moved anything, 0, or a negative errno. */

static int unseal(struct veil *v, struct side *wire, struct side *plain, struct error *err)
{
	uint8_t record[TLS_RECORD_BYTES];
	int moved = 0;

	while (!plain->in_ended && plain->in.len < SIDE_BACKLOG_BYTES) {
		ssize_t len = tls_read(v->tls, record, sizeof(record), err);

		if (len < 0)
			return len == -EAGAIN ? moved : (int)len;
		if (buf_put(&plain->in, record, len) < 0)
			return fail(err, -ENOMEM, "out of memory");
		plain->in_ended = len == 0;
		v->cut = len == 0 && !tls_end_announced(v->tls);
		moved = 1;
	}
	/* What follows a close_notify is ignored (RFC 8446, section 6.1). */
	if (plain->in_ended)
		buf_drop(&wire->in, wire->in.len);
	return moved;
}

static int seal(struct veil *v, struct side *wire, struct side *plain, struct error *err)
{
	int moved = 0;

	while (!wire->out_ended && wire->out.len < SIDE_BACKLOG_BYTES &&
	       (plain->out.len > 0 || plain->out_ended)) {
		size_t len = MIN(plain->out.len, TLS_RECORD_BYTES);
		int r = tls_write(v->tls, span_of(plain->out.data, len), err);

		if (r < 0)
			return r;
		buf_drop(&plain->out, len);
		if (len == 0) {
			tls_end(v->tls);
			wire->out_ended = true;
		}
		moved = 1;
	}
	return moved;
}

static int advance(struct veil *v, struct side *wire, struct side *plain, struct error *err)
{
	int r = v->up ? 0 : tls_handshake(v->tls, err);

	if (r < 0)
		return r == -EAGAIN ? 0 : r;
	v->up = true;

	int decrypted = unseal(v, wire, plain, err);

	if (decrypted < 0)
		return decrypted;
	return seal(v, wire, plain, err) ?: decrypted;
}

int veil_advance(struct veil *v, struct side *wire, struct side *plain, struct error *err)
{
	size_t in_len = wire->in.len, out_len = wire->out.len;

	tls_lend_buffers(v->tls, &wire->in, wire->in_ended, &wire->out);

	int r = advance(v, wire, plain, err);

	if (r < 0)
		return fail(err, r, "TLS with %s: %s", v->peer, err->text);
	return r || wire->in.len != in_len || wire->out.len != out_len;
}

bool veil_is_up(const struct veil *v)
{
	return v->up;
}

bool veil_was_cut(const struct veil *v)
{
	return v->cut;
}

size_t veil_memory_bytes(const struct veil *v)
{
	return v ? SESSION_BYTES : 0;
}
