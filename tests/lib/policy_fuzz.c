#include "tests/lib/policy_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = { "commands:\n allow:\n  - ", "files:\n read:\n  - ",
					      "network:\n deny:\n  - ", "templates:\n - " };
	cleanup_buf struct buf text = BUF_INIT(size + KIB);
	const char *start = starts[size % ARRAY_LEN(starts)];

	check_policy(span_of(data, size));
	/* Few random bytes would get as far as an item. */
	if (buf_put(&text, start, strlen(start)) == 0 && buf_put(&text, data, size) == 0)
		check_policy(buf_span(&text));
	return 0;
}
