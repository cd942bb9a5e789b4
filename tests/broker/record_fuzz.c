/* The input is an archive's record. */
#include "tests/broker/record_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_record(span_of(data, size));
	return 0;
}
