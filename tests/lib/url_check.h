/* What must hold for any bytes, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/text/url.h"
#include "lib/util.h"

static inline void check_url(struct span bytes)
{
	cleanup_buf struct buf encoded = BUF_INIT(3 * bytes.len);
	cleanup_free char *text = malloc(bytes.len + 1);
	struct cursor query = cursor_of(bytes);
	struct span name, value;
	int r = url_encode(&encoded, bytes);

	assert(r == 0);
	r = url_decode(buf_span(&encoded), text, bytes.len + 1);
	if (bytes.len > 0 && memchr(bytes.data, 0, bytes.len))
		assert(r == -EILSEQ);
	else
		assert(r == 0 && span_equal(span_text(text), bytes));
	while (url_next_pair(&query, &name, &value)) {
		assert(!memchr(name.data, '=', name.len) && !memchr(name.data, '&', name.len));
		assert(!memchr(value.data, '&', value.len));
		r = url_decode(value, text, value.len + 1);
		assert(r == 0 || r == -EILSEQ);
	}
}
