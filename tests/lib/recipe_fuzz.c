#include "tests/lib/recipe_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf step = BUF_INIT(size + 64);
	const char *before = "{\"from\":{\"scratch\":true},\"steps\":[{\"type\":";

	buf_put(&step, before, strlen(before));
	buf_put(&step, data, size);
	buf_put(&step, "}]}", 3);
	check_recipe(buf_span(&step));
	check_recipe(span_of(data, size));
	check_expand(span_of(data, size));
	check_log(span_of(data, size));
	check_root(span_of(data, MIN(size, 32)));
	return 0;
}
