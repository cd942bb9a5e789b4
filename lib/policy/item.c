#include "lib/policy/item.h"

#include <ctype.h>

#include "lib/config/egress.h"
#include "lib/policy/pattern.h"
#include "lib/policy/place.h"
#include "lib/policy/shell.h"

#define NAME_PATTERN_MAX 255

const char *policy_list_example(enum clause_shape shape)
{
	static const char *const examples[] = {
		[SHAPE_PORTS] = "[3000]",
		[SHAPE_VECTORS] = "[\"git status\"], also for one rule",
		[SHAPE_NAMES] = "[one, \"app-*\"]",
		[SHAPE_VARIABLES] = "[LANG, CI]",
		[SHAPE_PATHS] = "[/tmp, \"~/work\"]",
		[SHAPE_RULES] = "[\"example.com:443\"], also for one rule",
	};

	return examples[shape];
}

int policy_number_compile(const struct config_value *value, enum clause_key key, struct buf *out)
{
	const struct clause_kind *kind = &clause_kinds[key];
	struct wire w = { .out = out };
	struct setting number;
	struct error err;

	if (config_number(value, kind->units, kind->min, kind->max, &number, &err) < 0)
		return -EINVAL;
	wire_u64(&w, &number.value);
	return w.error;
}

static int put_word(const struct config_value *item, struct span word, bool last, struct buf *out)
{
	struct error err;

	if (out->len == 0 && word.len == 0)
		return config_fail(item, &err,
				   "a rule starts with a program, as in \"git status\"");
	/* That would make a denial that never fits. */
	if (out->len == 0 && memchr(word.data, ' ', word.len) && !memchr(word.data, '/', word.len))
		return config_fail(
			item, &err,
			"the program's name has a space; in a list, put a comma between words");
	if (!span_equal(word, span_text("**")))
		return pattern_put(out, word);
	if (!last)
		return config_fail(
			item, &err,
			"** stands only for the last arguments; for one argument write *");
	return buf_put_string(out, PATTERN_REST);
}

/* Once its quotes are gone, a * that was meant literally would stand for any text. */
static int put_words(const struct config_value *item, const char *text, struct buf *out)
{
	cleanup_buf struct buf words = BUF_INIT(strlen(text) + 1);
	int r = strchr(text, '*') && strpbrk(text, "'\"\\") ?
			-EINVAL :
			shell_split_pattern(span_text(text), &words);
	struct cursor c = cursor_of(buf_span(&words));
	const char *word = "";
	struct error err;

	if (strstr(text, "\xc2\xa0"))
		return config_fail(
			item, &err,
			"it holds a no-break space (U+00A0); type a plain space in its place");
	if (r == -EINVAL)
		return config_fail(
			item, &err,
			"\"%.64s\" is not plain words, and no shell reads a rule; write its "
			"arguments as a list, such as [grep, \"a|b\", \"*\"]",
			text);
	do {
		cursor_string(&c, &word);
		r = r ?: put_word(item, span_text(word), c.left == 0, out);
	} while (r == 0 && c.left > 0);
	return r;
}

static int put_vector(const struct config_value *item, struct buf *out)
{
	size_t count = config_count(item);
	const char *text = "";
	struct error err;
	int r = 0;

	if (item->node->type == YAML_MAPPING_NODE)
		return config_fail(item, &err, "put a rule that has \": \" in quotes");
	if (item->node->type != YAML_SEQUENCE_NODE)
		return config_text(item, &text, &err) ?: put_words(item, text, out);
	if (count == 0)
		return put_word(item, span_text(""), true, out);
	for (size_t i = 0; r == 0 && i < count; i++) {
		struct config_value word = config_item(item, i);

		r = config_text(&word, &text, &err);
		r = r ?: put_word(&word, span_text(text), i + 1 == count, out);
	}
	return r;
}

static bool is_made_of(const char *text, const char *extra)
{
	size_t len = 0;

	while (text[len] && (isalnum((unsigned char)text[len]) || strchr(extra, text[len])))
		len++;
	return len > 0 && len <= NAME_PATTERN_MAX && !text[len];
}

static int put_name(const struct config_value *item, const char *text, struct buf *out)
{
	struct error err;

	if (!is_made_of(text, "-_.:*"))
		return config_fail(
			item, &err,
			"\"%.64s\" is no name; use 1 to %d letters, digits and any of -_.: "
			"with * for any text, and a comma between two names",
			text, NAME_PATTERN_MAX);
	return pattern_put(out, span_text(text));
}

static int put_variable(const struct config_value *item, const char *text, struct buf *out)
{
	struct error err;

	if (!is_made_of(text, "_"))
		return config_fail(
			item, &err,
			"\"%.64s\" is no variable's name; name each in full, with no value", text);
	return buf_put_string(out, text);
}

static int put_path(const struct config_value *item, const char *text, struct buf *out)
{
	char place[PATH_MAX];
	struct error err;

	if (strchr(text, '*'))
		return config_fail(
			item, &err,
			"\"%.64s\": a path has no *; a directory stands for all below it", text);
	if (!place_parse(text, place))
		return config_fail(
			item, &err,
			"\"%.64s\": a path starts with / or ~/, stays below that, and has "
			"under %d bytes",
			text, PATH_MAX);
	return buf_put_string(out, place);
}

int policy_item_compile(const struct config_value *item, enum clause_key key, struct buf *out)
{
	enum clause_shape shape = clause_kinds[key].shape;
	const char *text = "";
	struct error err;

	if (shape == SHAPE_PORTS)
		return policy_number_compile(item, key, out);
	if (shape == SHAPE_VECTORS)
		return put_vector(item, out);
	if (shape == SHAPE_RULES)
		return egress_rule_read(item, out, &err);
	if (config_text(item, &text, &err) < 0)
		return -EINVAL;
	if (shape == SHAPE_NAMES)
		return put_name(item, text, out);
	return shape == SHAPE_PATHS ? put_path(item, text, out) : put_variable(item, text, out);
}
