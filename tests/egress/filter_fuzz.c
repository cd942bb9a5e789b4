/* The first byte picks the size of the pieces and how it starts. The server's bytes follow a 0xff. */
#include "tests/egress/bench.h"
#include "tests/support/lead_in.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"",
		"GET /ok HTTP/1.1\r\nHost: a.test\r\n",
		"GET /ok HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n",
		"PUT /ok HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n",
	};
	cleanup_buf struct buf guest = BUF_INIT(MIB);

	if (size < 1)
		return 0;

	const uint8_t *end = data + size, *mark = memchr(data + 1, 0xff, size - 1) ?: end;
	const uint8_t *rest = MIN(mark + 1, end);

	lead_in(&guest, starts, span_of(data, mark - data));
	bench_check_any(buf_span(&guest), span_of(rest, end - rest), 1 + data[0] / 4);
	return 0;
}
