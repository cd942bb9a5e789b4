/* The first byte picks a start that leads into a field. */
#include "tests/gateway/save_checks.h"
#include "tests/support/lead_in.h"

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

	if (!lead_in(&input, starts, span_of(data, size)))
		return 0;
	check_save_request(buf_span(&input));
	return 0;
}
