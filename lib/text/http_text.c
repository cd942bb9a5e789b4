#include "lib/text/http_text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

const char *headers_next(struct cursor *headers, const char *name)
{
	const char *found, *value;

	while (cursor_string(headers, &found) == 0 && cursor_string(headers, &value) == 0)
		if (strcasecmp(found, name) == 0)
			return value;
	return NULL;
}

bool headers_list(struct span headers, const char *name, const char *item)
{
	struct cursor rest = cursor_of(headers);
	const char *at;

	while ((at = headers_next(&rest, name))) {
		for (; *at; at += strcspn(at, ",")) {
			at += strspn(at, ", \t");
			if (strcspn(at, ",; \t") == strlen(item) &&
			    strncasecmp(at, item, strlen(item)) == 0)
				return true;
		}
	}
	return false;
}

bool header_is_among(const char *name, const char *const *names)
{
	for (; *names; names++) {
		size_t len = strlen(*names);

		if (strncasecmp(name, *names, len) == 0 && (!name[len] || name[len - 1] == '-'))
			return true;
	}
	return false;
}

int line_put(struct buf *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	size_t len = vsnprintf(NULL, 0, format, args);
	va_end(args);

	int r = len > out->max ? -EMSGSIZE : buf_reserve(out, len + 2);

	if (r < 0)
		return r;
	va_start(args, format);
	out->len += vsnprintf((char *)out->data + out->len, len + 1, format, args);
	va_end(args);
	return buf_put(out, "\r\n", 2);
}

int chunk_put(struct buf *out, struct span bytes, bool last)
{
	int r = 0;

	if (bytes.len > 0) {
		r = line_put(out, "%zx", bytes.len);
		r = r ?: buf_put(out, bytes.data, bytes.len);
		r = r ?: buf_put(out, "\r\n", 2);
	}
	return r == 0 && last ? buf_put(out, "0\r\n\r\n", 5) : r;
}
