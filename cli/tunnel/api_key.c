#include "cli/tunnel/api_key.h"

#include <ctype.h>
#include <mbedtls/constant_time.h>
#include <uv.h>

#include "lib/text/byte_order_mark.h"
#include "lib/text/hex.h"
#include "lib/text/scan.h"
#include "lib/util.h"

#define MAKE_ONE "make one with `echo e2b_$(openssl rand -hex 20)`"

int api_key_random(struct api_key *key, struct error *err)
{
	uint8_t bytes[API_KEY_DIGITS / 2];
	int r = uv_random(NULL, NULL, bytes, sizeof(bytes), 0, NULL);

	if (r < 0)
		return fail(err, r, "cannot make an API key: %s", uv_strerror(r));
	hex_encode(stpcpy(key->text, API_KEY_PREFIX), bytes, sizeof(bytes));
	return 0;
}

static bool fold(struct span text, struct api_key *key)
{
	*key = (struct api_key){};
	for (size_t i = 0; text.len == API_KEY_LEN && i < text.len; i++)
		key->text[i] = (char)tolower(text.data[i]);
	return strncmp(key->text, API_KEY_PREFIX, strlen(API_KEY_PREFIX)) == 0 &&
	       strspn(key->text + strlen(API_KEY_PREFIX), "0123456789abcdef") == API_KEY_DIGITS;
}

/* The next line, without its comment and the blanks around it. It may end in LF, CRLF or CR. */
static struct span take_line(struct cursor *text)
{
	struct span line = span_of(text->at, 0);
	uint64_t byte = 0;
	bool comment = false;

	while (cursor_uint(text, 1, &byte) == 0 && byte != '\n' && byte != '\r') {
		comment |= byte == '#';
		if (comment || (isspace((int)byte) && line.len > 0))
			continue;
		if (isspace((int)byte))
			line.data = text->at;
		else
			line.len = text->at - line.data;
	}
	if (byte == '\r')
		cursor_skip(text, "\n");
	return line;
}

int api_key_parse(struct span text, struct api_key *key, struct error *err)
{
	struct cursor rest = cursor_of(text);
	struct api_key found;
	size_t found_at = 0;

	if (text.len > 0 && memchr(text.data, '\0', text.len))
		return fail(err, -EINVAL,
			    "it is not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
	cursor_skip(&rest, BYTE_ORDER_MARK);
	for (size_t number = 1; rest.left > 0; number++) {
		struct span line = take_line(&rest);

		if (line.len == 0)
			continue;
		if (!fold(line, &found))
			return fail(
				err, -EINVAL,
				"line %zu is not an API key, which is " API_KEY_PREFIX
				" and %d hexadecimal digits with nothing around them; " MAKE_ONE,
				number, API_KEY_DIGITS);
		if (found_at)
			return fail(err, -EINVAL, "lines %zu and %zu both hold a key; keep one",
				    found_at, number);
		found_at = number;
	}
	if (!found_at)
		return fail(err, -EINVAL, "it holds no API key; " MAKE_ONE);
	*key = found;
	return 0;
}

bool api_key_matches(const struct api_key *key, const char *shown)
{
	struct api_key folded;

	return fold(span_text(shown), &folded) &&
	       mbedtls_ct_memcmp(folded.text, key->text, API_KEY_LEN) == 0;
}
