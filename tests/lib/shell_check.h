/* What must hold for any bytes as a shell's text, a deed or terms: for the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/policy/shell.h"
#include "lib/policy/terms.h"
#include "lib/text/json_bytes.h"

static inline void put_quoted(struct buf *text, const char *word)
{
	buf_put(text, " '", 2);
	for (; *word; word++)
		if (*word == '\'')
			buf_put(text, "'\\''", 4);
		else
			buf_put(text, word, 1);
	buf_put(text, "'", 1);
}

static inline void check_split(struct span text)
{
	cleanup_buf struct buf words = BUF_INIT(text.len + 1), again = BUF_INIT(text.len + 1);
	cleanup_buf struct buf quoted = BUF_INIT(8 * text.len + 8);
	int r = shell_split(text, &words);
	struct cursor rest = cursor_of(buf_span(&words));
	const char *word;

	assert(r == 0 || (r == -EINVAL && words.len == 0));
	while (cursor_string(&rest, &word) == 0)
		put_quoted(&quoted, word);
	assert(rest.left == 0);
	r = shell_split(buf_span(&quoted), &again);
	assert(r == 0 && span_equal(buf_span(&words), buf_span(&again)));
}

/* Whatever the vector, its deed can be sent. */
static inline void check_vector(struct span bytes)
{
	cleanup_buf struct buf argv = BUF_INIT(bytes.len + 16), store = BUF_INIT(bytes.len + 16);
	cleanup_buf struct buf encoded = BUF_INIT(DEED_ENCODED_MAX);
	struct deed deed = { 0 };

	buf_put(&argv, "sh\0-lc", sizeof("sh\0-lc"));
	buf_put(&argv, bytes.data, bytes.len);
	buf_put(&argv, "", 1);

	int r = deed_set_command(&deed, buf_span(&argv), &store);

	assert(r == 0 && deed.words.len > 0);
	assert((deed.kind == DEED_SCRIPT) == shell_is_shell((const char *)deed.words.data));
	deed_fit(&deed);
	r = wire_encode(deed_fields, &deed, &encoded);
	assert(r == 0);
}

static inline void check_shell(struct span bytes)
{
	struct terms terms;
	struct deed deed;

	check_split(bytes);
	check_vector(bytes);
	if (wire_decode(deed_fields, &deed, bytes) == 0) {
		cleanup_json json_t *shown = deed_json(&deed);

		assert(json_is_string(json_object_get(shown, "kind")));
	}
	if (wire_decode(terms_fields, &terms, bytes) == 0)
		assert(terms.layer_count <= TERMS_LAYERS_MAX);
}
