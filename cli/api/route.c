#include "cli/api/route.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/api/reply.h"
#include "lib/text/url.h"

bool route_is_id(struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		if (!isalnum(text.data[i]))
			return false;
	}
	return text.len > 0 && text.len < SANDBOX_ID_SIZE;
}

int route_take_id(const json_t *sandbox, char id[SANDBOX_ID_SIZE], struct error *err)
{
	const char *text = json_text(sandbox, "id");

	if (!route_is_id(span_text(text)))
		return fail(err, -EBADMSG, "the node gave \"%s\", which is not an id", text);
	snprintf(id, SANDBOX_ID_SIZE, "%s", text);
	return 0;
}

struct route route_of(const char *id, const char *rest)
{
	struct route route;

	snprintf(route.text, sizeof(route.text), ROUTE_SANDBOXES "/%s%s", id, rest);
	return route;
}

struct route route_named(const char *collection, const char *name, const char *rest)
{
	struct route route;
	size_t len = snprintf(route.text, sizeof(route.text), "%s/", collection);

	for (; *name; name++)
		len += snprintf(route.text + len, sizeof(route.text) - len,
				isalnum((uint8_t)*name) || strchr("-._", *name) ? "%c" : "%%%02X",
				(uint8_t)*name);
	snprintf(route.text + len, sizeof(route.text) - len, "%s", rest);
	return route;
}

int route_add(struct route *route, const char *name, const char *value)
{
	size_t len = strlen(route->text);
	cleanup_buf struct buf pair = BUF_INIT(sizeof(route->text) - len);

	if (!value)
		return 0;

	int r = buf_put(&pair, strchr(route->text, '?') ? "&" : "?", 1);

	r = r ?: buf_put(&pair, name, strlen(name));
	r = r ?: buf_put(&pair, "=", 1);
	r = r ?: url_encode(&pair, span_text(value));
	r = r ?: buf_put(&pair, "", 1);
	if (r == 0)
		memcpy(route->text + len, pair.data, pair.len);
	return r;
}

struct span route_query(const char *target)
{
	const char *mark = strchr(target, '?');

	return span_text(mark ? mark + 1 : "");
}

const char *route_parameter(const char *target, const char *name, char *value, size_t size)
{
	struct cursor query = cursor_of(route_query(target));
	struct span key, text;

	while (url_next_pair(&query, &key, &text))
		if (span_equal(key, span_text(name)) && url_decode(text, value, size) == 0)
			return value;
	value[0] = '\0';
	return value;
}
