/* The input is an operand of cp, a guest's name, link and entry, typed keys, a log and a time. */
#include "tests/cli/sandbox_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	sandbox_laws_check(span_of(data, size));
	return 0;
}
