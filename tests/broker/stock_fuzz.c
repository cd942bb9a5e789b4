/* The input is the record of a template, a layer or an upload. */
#include "tests/broker/stock_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_stock(span_of(data, size));
	return 0;
}
