/* The first byte picks a start that leads into a field. */
#include "tests/gateway/save_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"{",
		"{\"name\":\"",
		"{\"checkpoint\":",
		"{\"memory\":false",
		"{\"count\":",
		"{\"timeout\":",
		"{\"timeout_ms\":",
		"{\"pausedRetentionSeconds\":",
		"{\"auto_resume\":true,\"on_timeout\":\"pause",
		"{\"autoPause\":true,\"autoResume\":{\"enabled\":",
	};
	cleanup_buf struct buf input = BUF_INIT(GIB);

	if (size < 1)
		return 0;

	const char *start = starts[data[0] % ARRAY_LEN(starts)];

	buf_put(&input, start, strlen(start));
	buf_put(&input, data + 1, size - 1);
	check_save_request(buf_span(&input));
	return 0;
}
