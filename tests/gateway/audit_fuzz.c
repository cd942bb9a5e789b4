/* The input is a query, a record, and a sandbox's kept log. */
#include "tests/gateway/audit_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_filter(span_of(data, size), span_text("{\"tenant\":\"a\",\"task\":\"b\"}"));
	check_filter(span_text("tenant=a"), span_of(data, size));
	check_kept_log(span_of(data, size));
	return 0;
}
