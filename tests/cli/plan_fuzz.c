#include <assert.h>

#include "cli/policy/plan_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_json json_t *steps = NULL;
	struct error err;
	int r = plan_file_parse(span_of(data, size), &steps, &err);

	assert((r == 0) == (json_array_size(steps) > 0));
	return 0;
}
