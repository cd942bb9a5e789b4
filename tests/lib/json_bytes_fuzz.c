/* Any bytes come back exactly, lossy text is UTF-8, and any string may be offered as base64. */
#include <assert.h>

#include "lib/text/json_bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_json json_t *exact = json_from_bytes(span_of(data, size));
	cleanup_json json_t *lossy = json_from_lossy(span_of(data, size));
	cleanup_json json_t *checked = json_stringn(json_string_value(lossy),
						    json_string_length(lossy));
	cleanup_buf struct buf back = BUF_INIT(size);
	int r = json_to_bytes(exact, &back);

	assert(checked && r == 0 && back.len == size && memcmp(back.data, data, size) == 0);
	back.len = 0;
	r = json_to_base64(lossy, &back);
	assert(r == 0 || back.len == 0);
	return 0;
}
