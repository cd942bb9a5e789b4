#include "tests/egress/flow_laws.h"

/* The input as a whole reply, and as what follows the right question. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint16_t types[] = { ns_t_a, ns_t_aaaa, ns_t_mx };
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX);

	for (size_t i = 0; size > 0 && i < ARRAY_LEN(types); i++) {
		struct dns_query query = dns_query("a", types[i], 0);

		law_of_dns(&query, span_of(data, size));
		sample_reply(span_of(query.bytes, query.len), &reply);
		reply.data[7] = data[0];
		if (buf_put(&reply, data + 1, size - 1) == 0)
			law_of_dns(&query, buf_span(&reply));
	}
	return 0;
}
