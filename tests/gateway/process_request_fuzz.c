/* The first byte picks a method and a start that leads into its fields; the second, the pieces. */
#include "supervisor/gateway/conn/connect.h"
#include "tests/gateway/process_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		int method;
		const char *text;
	} starts[] = {
		{ METHOD_START, "{\"process\":{\"cmd\":\"a\",\"args\":" },
		{ METHOD_START, "{\"process\":{\"cmd\":\"a\"},\"pty\":" },
		{ METHOD_CONNECT, "{\"process\":" },
		{ METHOD_SEND_INPUT, "{\"process\":{\"pid\":1},\"input\":{\"pty\":" },
		{ METHOD_UPDATE, "{\"process\":{\"pid\":1},\"pty\":{\"size\":" },
		{ METHOD_SEND_SIGNAL, "{\"process\":{\"tag\":\"a\"},\"signal\":" },
		{ METHOD_V1_INPUT, "{\"stdin\":" },
		{ METHOD_EXEC, "{\"argv\":[\"a\"],\"terminal\":" },
		{ METHOD_EXEC, "{\"argv\":[\"a\"]}\n{\"signal\":" },
		{ METHOD_STREAM_INPUT, "{\"start\":{\"process\":{\"pid\":1}}}" },
	};
	cleanup_buf struct buf input = TEST_BUF;

	if (size < 2)
		return 0;

	int method = starts[data[0] % ARRAY_LEN(starts)].method;
	const char *start = starts[data[0] % ARRAY_LEN(starts)].text;

	if (method == METHOD_STREAM_INPUT)
		buf_put(&input, (uint8_t[]){ 0, 0, 0, 0, strlen(start) }, CONNECT_HEAD_BYTES);
	buf_put(&input, start, strlen(start));
	buf_put(&input, data + 2, size - 2);
	check_process_request(method, buf_span(&input), 1 + data[1] % 32);
	return 0;
}
