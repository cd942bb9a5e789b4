/* The input is a file's text as it is, and also a script for one that is nearly a Dockerfile. */
#include "tests/cli/dockerfile_laws.h"

#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf text = BUF_INIT(MIB);

	dockerfile_laws_check(span_of(data, size));
	dockerfile_laws_compose(span_of(data, MIN(size, 64)), &text);
	dockerfile_laws_check(buf_span(&text));
	return 0;
}
