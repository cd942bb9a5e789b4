#include "tests/lib/shell_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_shell(span_of(data, size));
	return 0;
}
