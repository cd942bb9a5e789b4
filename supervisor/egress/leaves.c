#include "supervisor/egress/leaves.h"

#include <stdio.h>

#include "lib/tls/pki.h"

#define LEAVES_MAX 32
/* A leaf is shown for a day, and is valid for a day on either side of that: a guest's clock drifts. */
#define DAY_S (24L * 60 * 60)

struct leaf {
	char host[HOST_NAME_SIZE];
	struct tls_config *config; /* NULL if the place is free */
	time_t made;
	uint64_t last_use;
};

static struct leaf leaves[LEAVES_MAX];
static uint64_t uses;
static char key[PKI_PEM_SIZE];
/* The certificate of the one that signed them all. */
static struct buf issuer = { .max = PKI_PEM_SIZE };

static void forget(struct leaf *leaf)
{
	tls_config_free(leaf->config);
	*leaf = (struct leaf){};
}

/* The host's own, or else the one that has rested longest. */
static struct leaf *place_for(const char *host)
{
	struct leaf *oldest = leaves;

	for (struct leaf *leaf = leaves; leaf < leaves + LEAVES_MAX; leaf++) {
		if (strcmp(leaf->host, host) == 0)
			return leaf;
		if (leaf->last_use < oldest->last_use)
			oldest = leaf;
	}
	return oldest;
}

static int make(struct leaf *leaf, const struct egress_order *order, const char *host, time_t now,
		struct error *err)
{
	/* Clients go by the alternative name, and a common name could not hold a long host. */
	const struct pki_request request = {
		PKI_SERVER, "O=kiln,OU=egress", { host }, now - DAY_S, now + 2 * DAY_S
	};
	cleanup_buf struct buf chain = BUF_INIT(2 * (size_t)PKI_PEM_SIZE);
	int r = key[0] ? 0 : pki_key_new(key, err);

	if (r == 0)
		r = pki_sign(&request, span_text(key), order->issuer_cert, order->issuer_key,
			     &chain, err);
	if (r < 0)
		return r;
	if (buf_put(&chain, issuer.data, issuer.len) < 0)
		return fail(err, -ENOMEM, "out of memory");

	const struct tls_files files = { .cert = buf_span(&chain), .key = span_text(key) };

	r = tls_config_new(TLS_WEB_SERVER, &files, &leaf->config, err);
	if (r < 0)
		return r;
	snprintf(leaf->host, sizeof(leaf->host), "%s", host);
	leaf->made = now;
	return 0;
}

int leaves_get(const struct egress_order *order, const char *host, time_t now,
	       struct tls_config **out, struct error *err)
{
	if (order->issuer_cert.len == 0)
		return fail(err, -ENOKEY, "the node has no egress CA; `kiln node logs` says why");
	if (!span_equal(order->issuer_cert, buf_span(&issuer))) {
		for (size_t i = 0; i < LEAVES_MAX; i++)
			forget(&leaves[i]);
		buf_done(&issuer);

		int r = buf_put(&issuer, order->issuer_cert.data, order->issuer_cert.len);

		if (r < 0)
			return fail(err, r, "keep the issuer's certificate: %s", strerror(-r));
	}

	struct leaf *leaf = place_for(host);

	if (!leaf->config || strcmp(leaf->host, host) != 0 || now < leaf->made ||
	    now - leaf->made >= DAY_S) {
		forget(leaf);

		int r = make(leaf, order, host, now, err);

		if (r < 0)
			return r;
	}
	leaf->last_use = ++uses;
	*out = leaf->config;
	return 0;
}
