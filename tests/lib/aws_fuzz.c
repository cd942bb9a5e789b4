#include "tests/lib/aws_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_aws(span_of(data, size));
	return 0;
}
