#include "supervisor/gateway/conn/identity.h"

#include "lib/linux/sealed.h"
#include "lib/secret.h"

/* All the room is made first, because a buffer that grows leaves copies behind. */
static int read_sealed(int fd, struct buf *bytes, wire_fn *fields, void *message)
{
	return buf_reserve(bytes, bytes->max) ?:
		       sealed_read(fd, bytes) ?:
						wire_decode(fields, message, buf_span(bytes));
}

int identity_load(int trust_fd, int credentials_fd, struct tls_config **config, struct error *err)
{
	cleanup_wipe struct buf secret = BUF_INIT(TRUST_ENCODED_MAX);
	cleanup_buf struct buf public = BUF_INIT(TRUST_ENCODED_MAX);
	static struct trust trust;
	struct credentials own;
	int r = read_sealed(trust_fd, &public, trust_fields, &trust);
	struct span ca = trust.ca;

	trust.ca = span_of(NULL, 0);
	if (r < 0) {
		trust.revoked_count = 0;
		return fail(err, r, "read the CAs and revocations: %s", strerror(-r));
	}
	r = read_sealed(credentials_fd, &secret, credentials_fields, &own);
	if (r < 0)
		return fail(err, r, "read the node's certificate and key: %s", strerror(-r));
	r = tls_config_new(TLS_SERVER, &(struct tls_files){ ca, own.cert, own.key }, config, err);
	if (r == 0)
		tls_config_heed(*config, &trust);
	return r;
}
