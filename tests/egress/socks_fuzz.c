#include "tests/egress/flow_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size > 0)
		law_of_socks(span_of(data + 1, size - 1), 1 + data[0] / 2, data[0] % 2);
	return 0;
}
