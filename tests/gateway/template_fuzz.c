/* The first byte picks a start that leads into a field. The rest is also a path and a query. */
#include "tests/gateway/template_check.h"

#define E2B_STEP "{\"fromImage\":\"a\",\"steps\":[{\"filesHash\":\"h\",\"type\":"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const parts[][2] = {
		{ "{", "" },
		{ "{\"name\":\"", "\"}" },
		{ "{\"name\":\"a:b\",\"tags\":[", "]}" },
		{ "{\"name\":\"a\",\"minFreeDiskMb\":", "}" },
		{ "{\"tags\":[\"a\"],\"target\":\"", "\"}" },
		{ "{\"warm\":", "}" },
		{ "{\"name\":\"a\",\"from\":{", "}}" },
		{ "{\"name\":\"a\",\"from\":{\"scratch\":true},\"steps\":[{\"line\":", "}]}" },
		{ "{\"fromTemplate\":\"", "\"}" },
		{ "{\"fromImage\":\"a\",\"fromImageRegistry\":{\"type\":\"registry\"", "}}" },
		{ "{\"fromImage\":\"a\",\"readyCmd\":\"[ -n \\\"$(ss -Htuln sport = :",
		  ")\\\" ]\"}" },
		{ E2B_STEP, "}]}" },
		{ E2B_STEP "\"COPY\",\"args\":[\"", "\",\"b\"]}]}" },
		{ E2B_STEP "\"ENV\",\"args\":[\"a\",\"", "\"]}]}" },
	};
	cleanup_buf struct buf body = BUF_INIT(GIB);
	struct template_form target;
	struct build_form form;
	struct problem problem;

	if (size < 1)
		return 0;

	const char *const *part = parts[data[0] % ARRAY_LEN(parts)];
	struct span rest = span_of(data + 1, size - 1), none = span_text("");

	buf_put(&body, part[0], strlen(part[0]));
	buf_put(&body, rest.data, rest.len);
	buf_put(&body, part[1], strlen(part[1]));
	for (enum template_api api = 0; api < TEMPLATE_APIS; api++) {
		struct span path = span_text("/v1/templates/a/tags/b"), empty = span_text("{}");

		check_template_request(&target, api, path, none, buf_span(&body), &problem);
		check_template_request(&target, api, rest, none, empty, &problem);
		check_template_request(&target, api, path, rest, empty, &problem);
	}
	for (enum dialect dialect = DIALECT_V1; dialect <= DIALECT_E2B; dialect++) {
		check_build_request(&form, &target, dialect, buf_span(&body), &problem);
		build_form_done(&form);
	}
	return 0;
}
