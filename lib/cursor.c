#include "lib/cursor.h"

#include <assert.h>
#include <errno.h>

int cursor_take(struct cursor *c, size_t len, struct span *out)
{
	if (len > c->left)
		return -EBADMSG;
	*out = span_of(c->at, len);
	if (len > 0)
		*c = (struct cursor){ .at = c->at + len, .left = c->left - len };
	return 0;
}

int cursor_uint(struct cursor *c, size_t size, uint64_t *out)
{
	struct span bytes;
	uint64_t value = 0;

	assert(size <= sizeof(value));
	if (cursor_take(c, size, &bytes) < 0)
		return -EBADMSG;
	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)bytes.data[i] << (8 * i);
	*out = value;
	return 0;
}

int cursor_be(struct cursor *c, size_t size, uint32_t *out)
{
	struct span bytes;
	uint32_t value = 0;

	assert(size <= sizeof(value));
	if (cursor_take(c, size, &bytes) < 0)
		return -EBADMSG;
	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes.data[i];
	*out = value;
	return 0;
}

int cursor_string(struct cursor *c, const char **out)
{
	struct span text;

	if (c->left == 0 || cursor_take(c, strnlen((const char *)c->at, c->left) + 1, &text) < 0)
		return -EBADMSG;
	*out = (const char *)text.data;
	return 0;
}

bool strings_have(struct span strings, struct span string)
{
	struct cursor rest = cursor_of(strings);
	const char *each;

	while (cursor_string(&rest, &each) == 0)
		if (span_equal(span_text(each), string))
			return true;
	return false;
}
