#include "supervisor/egress/swap.h"

#include <mbedtls/base64.h>
#include <strings.h>

#include "lib/secret.h"
#include "lib/text/ascii.h"

#define SCHEME_CHARACTERS ALPHANUMERIC "-_"
#define SCHEME_MAX 32

/* What follows a first word and its spaces; or all of the value, if it is not made so. */
static const char *after_scheme(const char *value)
{
	size_t len = strspn(value, SCHEME_CHARACTERS);

	return len <= SCHEME_MAX && value[len] == ' ' ? value + len + strspn(value + len, " ") :
							value;
}

static bool has_scheme(const char *value, const char *scheme)
{
	return strncasecmp(value, scheme, strlen(scheme)) == 0 && value[strlen(scheme)] == ' ';
}

/* Leaves pair empty unless the value is Basic's. It may hold a secret that was filled before. */
static void decode_basic(const char *value, struct buf *pair)
{
	struct span text = span_text(after_scheme(value));
	size_t len;

	if (has_scheme(value, "Basic") && buf_reserve(pair, text.len) == 0 &&
	    mbedtls_base64_decode(pair->data, text.len, &len, text.data, text.len) == 0)
		pair->len = len;
}

static bool holds(struct span text, struct span part)
{
	return text.len > 0 && memmem(text.data, text.len, part.data, part.len);
}

bool swap_is_asked(const struct head *request, const struct credential *c)
{
	struct cursor rest = cursor_of(buf_span(&request->headers));
	struct span placeholder = span_text(c->placeholder);
	const char *value;

	while (placeholder.len > 0 && (value = headers_next(&rest, c->header))) {
		cleanup_wipe struct buf pair = BUF_INIT(HEAD_FILLED_MAX);

		decode_basic(value, &pair);
		if (holds(span_text(value), placeholder) || holds(buf_span(&pair), placeholder))
			return true;
	}
	return false;
}

static int join(struct buf *out, struct span first, struct span second, struct span third)
{
	int r = buf_reserve(out, first.len + second.len + third.len);

	r = r ?: buf_put(out, first.data, first.len);
	r = r ?: buf_put(out, second.data, second.len);
	return r ?: buf_put(out, third.data, third.len);
}

static int misplaced(const struct credential *c, struct error *why)
{
	return fail(
		why, -EINVAL,
		"its placeholder must stand once in %s: alone, after a scheme such as Bearer, or "
		"as all of Basic's user or password",
		c->header);
}

static int fill_pair(struct span pair, const struct credential *c, struct buf *out,
		     struct error *why)
{
	const uint8_t *colon = memchr(pair.data, ':', pair.len);
	struct span placeholder = span_text(c->placeholder), none = {};
	struct span user = span_of(pair.data, colon ? (size_t)(colon - pair.data) : pair.len);
	struct span rest = span_of(pair.data + user.len, pair.len - user.len);

	for (size_t i = 0; i < pair.len; i++)
		if (pair.data[i] < ' ')
			return misplaced(c, why);
	if (span_equal(user, placeholder) && !holds(rest, placeholder)) {
		if (colon && holds(c->value, span_text(":")))
			return fail(why, -EINVAL, "it cannot be Basic's user, only its password");
		return join(out, none, c->value, rest);
	}
	if (colon && span_equal(span_of(colon + 1, rest.len - 1), placeholder) &&
	    !holds(user, placeholder))
		return join(out, span_of(user.data, user.len + 1), c->value, none);
	return misplaced(c, why);
}

static int fill_basic(struct span scheme, struct span pair, const struct credential *c,
		      struct buf *out, struct error *why)
{
	cleanup_wipe struct buf filled = BUF_INIT(HEAD_FILLED_MAX);
	int r = fill_pair(pair, c, &filled, why);
	size_t room = ALIGN_UP(filled.len, 3) / 3 * 4 + 1, len;

	r = r ?: buf_reserve(out, scheme.len + room);
	r = r ?: buf_put(out, scheme.data, scheme.len);
	if (r < 0)
		return r;
	if (mbedtls_base64_encode(out->data + out->len, room, &len, filled.data, filled.len) != 0)
		return -EMSGSIZE;
	out->len += len;
	return 0;
}

int swap_fill(struct head *request, const struct credential *c, struct error *why)
{
	cleanup_wipe struct buf pair = BUF_INIT(HEAD_FILLED_MAX);
	cleanup_wipe struct buf made = BUF_INIT(HEAD_FILLED_MAX);
	const char *value = head_get(request, c->header), *rest = after_scheme(value);
	struct span scheme = span_of(value, rest - value), placeholder = span_text(c->placeholder);
	bool scheme_fits = scheme.len == 0 || strcasestr(c->header, "Authorization") ||
			   has_scheme(value, "Bearer") || has_scheme(value, "Token") ||
			   has_scheme(value, "Basic");
	int r;

	if (head_count_alike(request, c->header) > 1)
		return fail(why, -EINVAL, "the request has %s more than once", c->header);
	decode_basic(value, &pair);
	if (span_equal(span_text(rest), placeholder) && scheme_fits && !holds(scheme, placeholder))
		r = join(&made, scheme, c->value, (struct span){});
	else if (pair.len > 0)
		r = fill_basic(scheme, buf_span(&pair), c, &made, why);
	else
		r = misplaced(c, why);
	return r ?: head_set(request, c->header, buf_span(&made));
}
