/* The input is a name and a query, and also what follows the start of a body. */
#include "tests/gateway/secret_check.h"

static const char *const starts[] = {
	"",
	"{\"name\":\"a\",\"value\":\"",
	"{\"value\":\"v\",\"hosts\":[\"",
	"{\"value\":\"v\",\"header\":\"",
	"{\"value\":\"v\",\"expires_at\":\"",
	"{\"aws_role\":\"arn:aws:iam::",
	"{\"value\":\"v\",\"metadata\":{\"",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf body = BUF_INIT(MIB);
	struct problem problem;

	if (size < 2)
		return 0;

	const struct span rest = span_of(data + 2, size - 2);
	const char *start = starts[data[1] % ARRAY_LEN(starts)];
	struct secret_source source = { data[0] & 1 ? DIALECT_V1 : DIALECT_E2B,
					data[0] / 2 % SECRET_ACTIONS, rest, .now_ms = 1 };

	check_secret_source(&source, &problem);
	source.name = span_text("a");
	source.query = rest;
	check_secret_source(&source, &problem);
	buf_put(&body, start, strlen(start));
	buf_put(&body, rest.data, rest.len);
	source.query.len = 0;
	source.body = buf_span(&body);
	check_secret_source(&source, &problem);
	return 0;
}
