#include "lib/text/url.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/text/scan.h"
#include "lib/util.h"

int url_encode(struct buf *out, struct span bytes)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < bytes.len; i++) {
		uint8_t byte = bytes.data[i];
		char escape[4];

		if (isalnum(byte) || (byte && strchr("-._~/", byte)))
			r = buf_put(out, &byte, 1);
		else
			r = buf_put(out, escape, snprintf(escape, sizeof(escape), "%%%02X", byte));
	}
	return r;
}

int url_decode(struct span bytes, char *text, size_t size)
{
	struct cursor rest = cursor_of(bytes);
	struct span digits;
	uint64_t byte;
	size_t len = 0;

	while (cursor_uint(&rest, 1, &byte) == 0) {
		if (byte == '+') {
			byte = ' ';
		} else if (byte == '%') {
			if (cursor_take(&rest, 2, &digits) < 0 || !isxdigit(digits.data[0]) ||
			    !isxdigit(digits.data[1]))
				return -EILSEQ;
			byte = strtoul((char[]){ (char)digits.data[0], (char)digits.data[1], 0 },
				       NULL, 16);
		}
		if (byte == 0)
			return -EILSEQ;
		if (len + 1 >= size)
			return -EMSGSIZE;
		text[len++] = (char)byte;
	}
	text[len] = '\0';
	return 0;
}

bool url_next_pair(struct cursor *query, struct span *name, struct span *value)
{
	while (query->left > 0) {
		struct cursor pair = cursor_of(cursor_until(query, '&'));

		if (pair.left == 0)
			continue;
		*name = cursor_until(&pair, '=');
		*value = span_of(pair.at, pair.left);
		return true;
	}
	return false;
}
