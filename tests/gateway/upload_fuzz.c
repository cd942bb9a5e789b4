/* The first byte picks the size of the pieces, and the second the parser and a likely start. */
#include "tests/gateway/upload_checks.h"

static const char *const starts[] = {
	"",
	"--B\r\n",
	"--B\r\nContent-Disposition: form-data; name=\"file\"; filename",
	"",
	"\x1f\x8b\x08",
	"bytes=",
	"X-Metadata-",
	"a; boundary=",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf input = BUF_INIT(2 * size + 100);

	if (size < 2)
		return 0;

	size_t which = data[1] % (sizeof(starts) / sizeof(starts[0]));

	buf_put(&input, starts[which], strlen(starts[which]));
	buf_put(&input, data + 2, size - 2);
	if (which < 3)
		check_form(buf_span(&input), 1 + data[0]);
	else if (which < 5)
		check_gzip(buf_span(&input), 1 + data[0]);
	else
		check_file_headers(buf_span(&input));
	return 0;
}
