#include "tests/gateway/cell_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_json json_t *text = json_from_lossy(span_of(data, size));
	cleanup_json json_t *cell = json_pack("{s:O,s:O,s:{s:O}}", "code", text, "context_id", text,
					      "env_vars", "A", text);
	cleanup_buf struct buf body = BUF_INIT(MIB);

	check_cell(span_of(data, size));
	if (json_put(&body, cell) == 0)
		check_cell(buf_span(&body));
	return 0;
}
