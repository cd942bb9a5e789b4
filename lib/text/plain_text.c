#include "lib/text/plain_text.h"

#include <stdio.h>

#define CUT "..."

size_t plain_text(char *out, size_t size, struct span raw)
{
	size_t len = 0, cut_at = 0;

	for (size_t i = 0; i < raw.len; i++) {
		uint8_t byte = raw.data[i] == '\t' ? ' ' : raw.data[i];
		size_t width = byte >= ' ' && byte <= '~' ? 1 : strlen("\\x00");

		if (width >= size - len)
			return stpcpy(out + cut_at, CUT) - out;
		if (width == 1)
			out[len] = (char)byte;
		else
			snprintf(out + len, size - len, "\\x%02x", byte);
		len += width;
		if (sizeof(CUT) <= size - len)
			cut_at = len;
	}
	out[len] = '\0';
	return len;
}
