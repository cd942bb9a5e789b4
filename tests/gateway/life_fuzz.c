/* The first byte picks the API, and a start that leads into a field or a parameter. */
#include "tests/gateway/life_checks.h"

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

	if (size < 1)
		return 0;

	const char *start = starts[data[0] % ARRAY_LEN(starts)];
	size_t api = data[0] / ARRAY_LEN(starts) % 3;

	buf_put(&input, start, strlen(start));
	buf_put(&input, data + 1, size - 1);
	check_create(api, buf_span(&input));
	check_list_query(api, buf_span(&input));
	check_time(buf_span(&input));
	return 0;
}
