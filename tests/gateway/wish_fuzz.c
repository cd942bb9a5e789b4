/* The first byte picks a request, and the rest stands in one place of it. */
#include "tests/gateway/wish_checks.h"

#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		enum wish_form form;
		const char *before, *after;
	} places[] = {
		{ FORM_V1, "{\"network\":{", "}}" },
		{ FORM_V1, "{\"secrets\":[", "]}" },
		{ FORM_V1, "{\"secrets\":[{\"name\":\"a\",\"hosts\":[\"a\"],\"value\":\"",
		  "\"}]}" },
		{ FORM_V1_CHANGE, "{\"allow\":[\"", "\"]}" },
		{ FORM_V1_CHANGE, "{\"allow\":[],\"limits\":{\"bytes_out\":", "}}" },
		{ FORM_E2B, "{\"network\":{", "}}" },
		{ FORM_E2B_CHANGE, "{\"allowOut\":[\"", "\"]}" },
		{ FORM_E2B_CHANGE, "{\"denyOut\":[\"10.", "\"]}" },
		{ FORM_E2B_CHANGE, "{\"rules\":{\"",
		  "\":[{\"transform\":{\"headers\":{\"a\":\"b\"}}}]}}" },
		{ FORM_E2B_CHANGE, "{\"rules\":{\"a\":[{\"transform\":{\"headers\":{\"a",
		  "\"}}}]}}" },
		{ FORM_E2B_CHANGE, "{\"egressProxy\":{\"address\":\"", ":1\"}}" },
		{ FORM_E2B_CHANGE, "{\"egressProxy\":{\"address\":\"a:1\",\"tls\":{", "}}}" },
	};
	cleanup_buf struct buf input = BUF_INIT(GIB);

	if (size < 1)
		return 0;

	size_t i = data[0] % ARRAY_LEN(places);

	buf_put(&input, places[i].before, strlen(places[i].before));
	buf_put(&input, data + 1, size - 1);
	buf_put(&input, places[i].after, strlen(places[i].after));
	check_wish(places[i].form, buf_span(&input));
	return 0;
}
