/* The input is a script for the start of a tree stream, and then the rest of that stream. */
#include "tests/cli/pull_laws.h"

#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf stream = BUF_INIT(MIB);

	pull_laws_compose(span_of(data, MIN(size, 256)), &stream);
	buf_put(&stream, data, size);
	pull_laws_check(buf_span(&stream), 1 + size % 97);
	return 0;
}
