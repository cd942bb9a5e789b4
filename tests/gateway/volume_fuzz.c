/* The first byte picks a start and an end that lead into a field or a parameter. */
#include "tests/gateway/volume_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const around[][2] = {
		{ "", "" },
		{ "path=", "" },
		{ "path=a&mode=", "" },
		{ "size_bytes=", "" },
		{ "{\"name\":\"a\",\"size_bytes\":", "}" },
		{ "{\"volumes\":[", "]}" },
		{ "{\"volumes\":[{\"name\":\"a\",\"path\":\"/a\"},{\"name\":\"b\",\"path\":\"/",
		  "\"}]}" },
	};
	cleanup_buf struct buf input = BUF_INIT(GIB);

	if (size < 1)
		return 0;

	const char *const *pair = around[data[0] % ARRAY_LEN(around)];

	buf_put(&input, pair[0], strlen(pair[0]));
	buf_put(&input, data + 1, size - 1);
	buf_put(&input, pair[1], strlen(pair[1]));
	check_volume_request(buf_span(&input));
	return 0;
}
