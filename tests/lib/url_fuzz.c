#include "tests/lib/url_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_url(span_of(data, size));
	return 0;
}
