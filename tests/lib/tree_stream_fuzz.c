/* The first byte picks the form, and a start that leads into a field. */
#include "tests/lib/tree_stream_check.h"
#include "tests/support/lead_in.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"",
		"{\"type\":\"end\",\"entries\":",
		"{\"type\":\"removed\",\"path\":\"",
		"{\"type\":\"directory\",\"path\":{\"base64\":\"",
		"{\"type\":\"symlink\",\"path\":\"a\",\"target\":\"",
		"{\"type\":\"file\",\"path\":\"a\",\"size\":",
		"{\"type\":\"file\",\"path\":\"a\",\"size\":1,\"mtime_ns\":",
	};
	static const char end[] = "\n{\"type\":\"end\",\"entries\":1}\n";
	cleanup_buf struct buf input = BUF_INIT(GIB);

	if (!lead_in(&input, starts, span_of(data, size)))
		return 0;
	buf_put(&input, end, data[0] < 128 ? strlen(end) : 0);
	check_tree_stream(data[0] / ARRAY_LEN(starts) % 3, buf_span(&input), 1 + size % 7);
	return 0;
}
