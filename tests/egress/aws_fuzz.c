#include "tests/egress/aws_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	role_start_with_keys();
	check_sts_call(span_of(data, size));
	return 0;
}
