#include "tests/gateway/explain_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const fields[] = { "script", "host", "read", "template" };
	cleanup_json json_t *body = json_pack("{s:o}", fields[size % ARRAY_LEN(fields)],
					      json_from_lossy(span_of(data, size)));
	cleanup_buf struct buf text = BUF_INIT(MIB);
	struct problem problem;

	json_decref(check_explain(span_of(data, size), &problem));
	if (json_put(&text, body) == 0)
		json_decref(check_explain(buf_span(&text), &problem));
	return 0;
}
