/* What the tunnel reads: as it stands, and set into each part of a request that could pass. */
#include "tests/cli/tunnel_laws.h"

#define KEYED "X-API-Key: " LAWS_KEY "\r\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const frames[][2] = {
		{ "", "" },
		{ "GET /", " HTTP/1.1\r\nHost: localhost\r\n" KEYED "\r\n" },
		{ "GET /v1/run HTTP/1.1\r\nHost: ", ".sb.example\r\n\r\n" },
		{ "GET /v1/node HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: a\r\n", "\r\n\r\n" },
		{ "GET /v1/node HTTP/1.1\r\nHost: 80-a.sb.example\r\n" KEYED, "\r\n\r\n" },
		{ "PUT /files HTTP/1.1\r\nHost: [::1]\r\nTransfer-Encoding: chunked\r\n\r\n",
		  "\r\n0\r\n\r\n" },
		{ "HTTP/1.1 ", "\r\n\r\n" },
	};

	for (size_t i = 0; i < ARRAY_LEN(frames); i++) {
		cleanup_buf struct buf text = BUF_INIT(1 * MIB);

		buf_put(&text, frames[i][0], strlen(frames[i][0]));
		buf_put(&text, data, size);
		buf_put(&text, frames[i][1], strlen(frames[i][1]));
		laws_of_request(buf_span(&text), 1 + size % 61);
		laws_of_reply(buf_span(&text), 1 + size % 61);
	}
	laws_of_settings(span_of(data, size));
	return 0;
}
