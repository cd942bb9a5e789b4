#include "tests/vmm/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_working_set(span_of(data, size));
	return 0;
}
