/* The first byte picks the request and how the reply starts, and the second the size of the pieces. */
#include "tests/gateway/proxy_reply_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"",
		"HTTP/1.1 ",
		"HTTP/1.0 200 OK\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: ",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 101 OK\r\nUpgrade: x\r\n",
	};
	cleanup_buf struct buf said = TEST_BUF;

	if (size < 2)
		return 0;

	const char *start = starts[data[0] / ASKED_KINDS % ARRAY_LEN(starts)];

	buf_put(&said, start, strlen(start));
	buf_put(&said, data + 2, size - 2);
	check_proxy_reply(data[0] % ASKED_KINDS, buf_span(&said), 1 + data[1]);
	return 0;
}
