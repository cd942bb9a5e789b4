/* The first byte picks the API, and a start that leads into a field or a parameter. */
#include "tests/gateway/life_checks.h"
#include "tests/support/lead_in.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"{",
		"{\"metadata\":{\"",
		"{\"envVars\":{\"",
		"{\"timeout\":",
		"{\"network\":{\"",
		"{\"network\":{\"maskRequestHost\":\"",
		"metadata=",
		"state=",
		"nextToken=1",
		"after=",
		"startedAfter=2030-01-",
		"2030-01-31T12:00:0",
	};
	cleanup_buf struct buf input = BUF_INIT(GIB);

	if (!lead_in(&input, starts, span_of(data, size)))
		return 0;

	size_t api = data[0] / ARRAY_LEN(starts) % 3;

	check_create(api, buf_span(&input));
	check_list_query(api, buf_span(&input));
	check_time(buf_span(&input));
	return 0;
}
