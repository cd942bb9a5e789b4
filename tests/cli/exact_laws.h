/* What exact_put() writes fits a terminal, and can be read back into the very text. */
#pragma once

#include <assert.h>
#include <utf8proc.h>

#include "cli/terminal/exact.h"
#include "lib/text/json_bytes.h"
#include "lib/util.h"

#define GUTTER (EXACT_LABEL_WIDTH + 4)

/* Returns the rest. */
static inline char *read_piece(char *at, struct buf *text)
{
	uint8_t bytes[UTF8_CHAR_MAX];
	size_t count = 1;

	if (strncmp(at, "<U+", 3) != 0) {
		buf_put(text, at, 1);
		return at + 1;
	}

	size_t len = utf8proc_encode_char((int32_t)strtol(at + 3, &at, 16), bytes);

	if (*at == ' ')
		count = strtoul(at + 2, &at, 10);
	while (count-- > 0)
		buf_put(text, bytes, len);
	assert(*at == '>');
	return at + 1;
}

static inline void check_exact(struct span text)
{
	cleanup_buf struct buf back = BUF_INIT(GIB);
	cleanup_free char *written = NULL;
	size_t size;
	FILE *out = open_memstream(&written, &size);

	exact_put(out, "label", text);
	fclose(out);
	for (char *line = written, *end; *line; line = end + 1) {
		end = strchr(line, '\n');
		assert(end - line >= GUTTER && end - line <= 80);
		assert((line[GUTTER - 2] == ':') == (line == written));
		for (const char *c = line; c < end; c++)
			assert(*c >= ' ' && *c <= '~');
		buf_put(&back, "\n", line[GUTTER - 2] == '|');
		for (char *at = line + GUTTER; at < end;)
			at = read_piece(at, &back);
	}
	assert(!utf8_valid(text) || span_equal(text, buf_span(&back)));
}
