#include "cli/terminal/escape.h"

size_t escape_filter(struct escape *escape, struct span keys, uint8_t *out)
{
	size_t len = 0;

	for (size_t i = 0; i < keys.len && !escape->leaves; i++) {
		uint8_t key = keys.data[i];
		bool held = escape->held;

		escape->held = key == '~' && !escape->within_line;
		escape->leaves = held && key == '.';
		escape->within_line = key != '\r' && key != '\n';
		if (escape->held || escape->leaves)
			continue;
		if (held && key != '~')
			out[len++] = '~';
		out[len++] = key;
	}
	return len;
}
