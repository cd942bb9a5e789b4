#include <assert.h>

#include "supervisor/broker/network/egress_ca.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pki_pair ca;
	int r = egress_ca_decode(span_of(data, size), &ca);

	assert(r == -EBADMSG || (r == 0 && strlen(ca.cert) + strlen(ca.key) < size));
	return 0;
}
