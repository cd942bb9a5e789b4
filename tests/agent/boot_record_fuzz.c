#include "tests/agent/record_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_record_body(span_of(data, size));
	return 0;
}
