#include "lib/build/expand.h"

#include "lib/text/scan.h"
#include "lib/util.h"

struct expansion {
	struct cursor rest;
	expand_lookup_fn *lookup;
	void *variables;
	struct buf *out;
	struct error *err;
};

static int take_text(struct expansion *e, int depth, bool wanted);

static int put(struct expansion *e, struct span bytes, bool wanted)
{
	int r = wanted ? buf_put(e->out, bytes.data, bytes.len) : 0;

	if (r == -EMSGSIZE)
		return fail(e->err, r, "with its variables it takes over %zu bytes", e->out->max);
	return r < 0 ? fail(e->err, r, "no memory for its variables") : 0;
}

static struct span take_name(struct cursor *c)
{
	struct span name = span_of(NULL, 0);
	size_t len = 0;

	while (len < c->left && (isalnum(c->at[len]) || c->at[len] == '_'))
		len++;
	cursor_take(c, len, &name);
	return name;
}

static const char *value_of(const struct expansion *e, struct span name)
{
	return e->lookup ? e->lookup(e->variables, name) : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): EXPAND_DEPTH_MAX bounds it. */
static int take_braces(struct expansion *e, int depth, bool wanted)
{
	struct span name = take_name(&e->rest);

	if (name.len == 0)
		return fail(e->err, -EINVAL, "a variable's name must follow ${; write \\$ for a $");
	if (depth == EXPAND_DEPTH_MAX)
		return fail(e->err, -EINVAL, "variables are nested over %d deep", EXPAND_DEPTH_MAX);

	const char *value = value_of(e, name);

	if (cursor_skip(&e->rest, "}"))
		return put(e, span_text(value ?: ""), wanted);

	bool colon = cursor_skip(&e->rest, ":");
	bool set = value && (value[0] || !colon);

	if (cursor_skip(&e->rest, "+"))
		return take_text(e, depth + 1, wanted && set);
	if (cursor_skip(&e->rest, "-"))
		return put(e, span_text(set ? value : ""), wanted) ?:
			       take_text(e, depth + 1, wanted && !set);
	return fail(e->err, -EINVAL, "${%.*s must go on with }, :-word} or :+word}",
		    (int)MIN(name.len, 64), name.data);
}

/* Up to the end, or within a word, to its brace. What is not wanted is only checked. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int take_text(struct expansion *e, int depth, bool wanted)
{
	struct span next;
	int r = 0;

	while (r == 0 && cursor_take(&e->rest, 1, &next) == 0) {
		int c = next.data[0], after = e->rest.left > 0 ? e->rest.at[0] : 0;

		if (c == '}' && depth > 0)
			return 0;
		if (c == '$' && cursor_skip(&e->rest, "{")) {
			r = take_braces(e, depth, wanted);
			continue;
		}
		if (c == '$' && (isalnum(after) || after == '_'))
			next = span_text(value_of(e, take_name(&e->rest)) ?: "");
		else if (c == '\\' &&
			 (after == '$' || after == '\\' || (after == '}' && depth > 0)))
			cursor_take(&e->rest, 1, &next);
		r = put(e, next, wanted);
	}
	return r == 0 && depth > 0 ? fail(e->err, -EINVAL, "a ${ lacks its }") : r;
}

int expand(const char *text, expand_lookup_fn *lookup, void *variables, struct buf *out,
	   struct error *err)
{
	struct expansion e = { cursor_of(span_text(text)), lookup, variables, out, err };
	size_t before = out->len;
	int r = take_text(&e, 0, true) ?: put(&e, span_of("", 1), true);

	if (r < 0)
		out->len = before;
	return r;
}

int expand_quote(struct span literal, struct buf *out)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < literal.len; i++) {
		if (literal.data[i] == '$' || literal.data[i] == '\\')
			r = buf_put(out, "\\", 1);
		r = r ?: buf_put(out, &literal.data[i], 1);
	}
	return r;
}
