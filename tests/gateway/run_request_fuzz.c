/* The first byte picks the size of the pieces, the form, and a start that leads into a field. */
#include "tests/gateway/checks.h"
#include "tests/support/lead_in.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"",
		"{\"argv\":[\"a\"]}\n{\"stdin\":",
		"{\"argv\":[\"a\"],\"files\":{\"f\":",
		"{\"argv\":[\"a\"],\"env\":",
		"{\"argv\":[\"a\"],\"timeout_ms\":",
		"{\"argv\":[\"a\"],\"stdin\":{\"base64\":\"",
		"{\"language\":\"sh\",\"code\":",
		"{\"argv\":",
	};
	cleanup_buf struct buf input = TEST_BUF;

	if (!lead_in(&input, starts, span_of(data, size)))
		return 0;
	check_run_input(buf_span(&input), 1 + data[0] / 16, data[0] & 8);
	return 0;
}
