/* The input as a whole answer, and after a start that leads into the headers or the chunks. */
#include <assert.h>

#include "lib/http_ask.h"
#include "lib/util.h"

#define BODY_MAX 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"\r\n",
		"HTTP/1.1 200 OK\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
	};

	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		const struct span parts[] = { span_text(starts[i]), span_of(data, size),
					      span_text("") };
		cleanup_answer struct answer answer;
		struct error err = { "" };
		int r = 0;

		answer_init(&answer, BODY_MAX);
		for (size_t p = 0; p < ARRAY_LEN(parts) && r == 0 && !answer.complete; p++)
			r = answer_feed(&answer, parts[p], &err);
		assert(answer.complete ? r == 0 : r < 0 && err.text[0]);
		assert(answer.body.len <= BODY_MAX);
	}
	return 0;
}
