/* The input is tried as text, and as changes to the DER of a real certificate. */
#include <assert.h>

#include "lib/config/check.h"
#include "lib/tls/pki_parse.h"

static void read_text(struct span text)
{
	static struct node_config config;
	cleanup_buf struct buf tidy = BUF_INIT(MIB);
	struct config_mistakes mistakes = {};
	struct pki_info info, again;
	struct error err;

	node_config_check(text, &config, &mistakes);
	pki_fingerprint(text, again.fingerprint, &err);
	if (pki_read(text, 0, &info, &err) < 0)
		return;
	assert(pki_tidy(text, &tidy, &err) > 0);
	assert(pki_read(buf_span(&tidy), 0, &again, &err) == 0);
	assert(strcmp(info.fingerprint, again.fingerprint) == 0);
	assert(pki_serial(info.peer.serial, &again.peer, &err) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct buf real = { .max = PKI_DER_MAX };
	cleanup_buf struct buf der = BUF_INIT(MIB);
	cleanup_buf struct buf pem = BUF_INIT(MIB);
	cleanup_free char *text = strndup((const char *)data, size);
	struct peer peer, again;
	struct error err;

	if (real.len == 0) {
		struct pki_request request = {
			PKI_SERVER, "O=a,OU=b,CN=c", { "d", "::1" }, 1e9, 2e9
		};
		struct pki_pair pair;

		assert(pki_issue(&request, NULL, &pair, &err) == 0);

		struct span rest = span_text(pair.cert);

		assert(pki_next_block(&rest, "CERTIFICATE", &real, &err) == 1);
	}
	if (pki_serial(text, &peer, &err) == 0)
		assert(pki_serial(peer.serial, &again, &err) == 0 &&
		       strcmp(peer.serial, again.serial) == 0);
	if (size == 0 || data[0] != 0) {
		read_text(span_of(data, size));
		return 0;
	}
	assert(buf_put(&der, real.data, real.len) == 0);
	for (size_t i = 1; i + 2 < size; i += 3)
		der.data[(data[i] << 8 | data[i + 1]) % der.len] = data[i + 2];
	assert(pki_put_block(&pem, "CERTIFICATE", buf_span(&der), &err) == 0);
	read_text(buf_span(&pem));
	return 0;
}
