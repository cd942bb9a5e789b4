/* The input is tried as the file of roots, a CA's extensions, and as what either kind of peer sends first. */
#include <assert.h>

#include "lib/tls/pki_parse.h"
#include "lib/tls/tls_constraints.h"
#include "lib/tls/tls_vet.h"

static void shake(struct tls_config *config, const char *host, struct span input)
{
	cleanup_buf struct buf in = BUF_INIT(MIB), out = BUF_INIT(MIB);
	struct error err;
	struct tls *t;

	assert(buf_put(&in, input.data, input.len) == 0);
	assert(tls_new(config, -1, host, &t, &err) == 0);
	tls_lend_buffers(t, &in, true, &out);

	int r = tls_handshake(t, &err);

	assert(r < 0 && r != -EAGAIN);
	tls_free(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct tls_config *server, *client;
	static mbedtls_x509_crt child;
	mbedtls_x509_crt *found;
	struct error err;

	if (!server) {
		const struct pki_request request = { PKI_SERVER, "CN=a", { "a" }, 0, INT32_MAX };
		struct pki_pair pair;

		assert(pki_issue(&request, NULL, &pair, &err) == 0);
		assert(pki_parse_chain(span_text(pair.cert), &child, &err) == 1);

		const struct tls_files files = { .cert = span_text(pair.cert),
						 .key = span_text(pair.key) };

		assert(tls_config_new(TLS_WEB_SERVER, &files, &server, &err) == 0);
		assert(tls_config_new(TLS_WEB_CLIENT, &files, &client, &err) == 0);
		tls_config_prefer_chacha(server, true);
	}
	tls_constraints_allow(span_of(data, size), "a.test",
			      &(struct ip){ .family = size % 2 ? AF_INET : 0 });
	tls_config_add_roots(client, span_of(data, size));
	assert(tls_vet_find_cas(client, &child, &found) == 0);
	mbedtls_x509_crt_free(found);
	free(found);
	shake(server, NULL, span_of(data, size));
	/* Its own hello costs a key, so it hears only what starts as a server's would. */
	if (size > 5 && data[0] == MBEDTLS_SSL_MSG_HANDSHAKE &&
	    data[5] == MBEDTLS_SSL_HS_SERVER_HELLO)
		shake(client, "a", span_of(data, size));
	return 0;
}
