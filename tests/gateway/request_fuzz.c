#include "tests/gateway/request_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_connect_frame(span_of(data, size));
	check_request_head(span_of(data, size));
	return 0;
}
