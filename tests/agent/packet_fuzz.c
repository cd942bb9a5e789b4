/* The bytes are a packet, a query, and what follows the valid header of a query and of its reply. */
#include "guest/agent/net/dns_msg.h"
#include "tests/agent/packet_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf query = BUF_INIT(GIB), reply = BUF_INIT(GIB);

	check_syn(span_of(data, size));
	check_dns(span_of(data, size), span_of(data, size));
	buf_put(&query, (uint8_t[NS_HFIXEDSZ]){ 1, 2, [5] = 1 }, NS_HFIXEDSZ);
	buf_put(&reply, (uint8_t[NS_HFIXEDSZ]){ 3, 4, 0x80, [5] = 1 }, NS_HFIXEDSZ);
	buf_put(&query, data, size);
	buf_put(&reply, data, size);
	check_dns(buf_span(&query), buf_span(&reply));
	return 0;
}
