#include "cli/template/dockerignore.h"

#include <fnmatch.h>

#include "cli/terminal/text.h"
#include "lib/text/scan.h"

#define PARTS_MAX 63
#define ANY_DEPTH "**"

/* A rule is stored as strings: "!" or "", each part of its pattern, and an empty one. */
struct rule {
	bool is_exception;
	const char *parts[PARTS_MAX];
	size_t count;
};

bool context_path_clean(char *path)
{
	char *end = path;

	for (const char *part = path; *part;) {
		size_t len = strcspn(part, "/");
		const char *next = part + len + (part[len] == '/');

		if (len == 2 && strncmp(part, "..", 2) == 0) {
			if (end == path)
				return false;
			end = memrchr(path, '/', end - path) ?: path;
		} else if (len > 1 || (len == 1 && part[0] != '.')) {
			if (end > path)
				*end++ = '/';
			end = (char *)memmove(end, part, len) + len;
		}
		part = next;
	}
	*end = '\0';
	return true;
}

static int put_rule(struct buf *rules, bool is_exception, char *pattern)
{
	int r = buf_put_string(rules, is_exception ? "!" : "");
	size_t count = 0;

	for (const char *part; r == 0 && (part = strsep(&pattern, "/")); count++) {
		/* "**.o" reaches any depth too. */
		if (strncmp(part, ANY_DEPTH, 2) == 0 && part[2]) {
			r = buf_put_string(rules, ANY_DEPTH);
			count++;
		}
		r = r ?: buf_put_string(rules, part);
	}
	return r ?: count > PARTS_MAX ? -E2BIG : buf_put_string(rules, "");
}

static int add_line(struct dockerignore *ignore, struct span line)
{
	struct cursor rest = cursor_of(span_trim(line));
	bool is_exception = cursor_skip(&rest, "!");
	struct span text = span_trim(span_of(rest.at, rest.left));

	if (text.len == 0 || line.data[0] == '#')
		return 0;

	cleanup_free char *pattern = strndup((const char *)text.data, text.len);

	if (!pattern)
		return -ENOMEM;
	return context_path_clean(pattern) && pattern[0] ?
		       put_rule(&ignore->rules, is_exception, pattern) :
		       0;
}

int dockerignore_parse(struct dockerignore *ignore, const char *name, struct span text,
		       struct error *err)
{
	int r = text_of_file(name, &text, err);
	struct cursor rest = cursor_of(text);

	ignore->rules = BUF_INIT(4 * DOCKERIGNORE_BYTES_MAX);
	for (size_t number = 1; r == 0 && rest.left > 0; number++) {
		r = add_line(ignore, cursor_until(&rest, '\n'));
		if (r == -E2BIG)
			return fail(err, r, "%.200s, line %zu: a pattern may have up to %d parts",
				    name, number, PARTS_MAX);
		if (r < 0)
			return fail(err, r, "cannot read %.200s: %s", name, strerror(-r));
	}
	return r;
}

void dockerignore_done(struct dockerignore *ignore)
{
	buf_done(&ignore->rules);
}

static bool next_rule(struct cursor *rules, struct rule *rule)
{
	const char *text;

	if (cursor_string(rules, &text) < 0)
		return false;
	rule->is_exception = text[0];
	for (rule->count = 0; cursor_string(rules, &text) == 0 && text[0];)
		rule->parts[rule->count++] = text;
	return true;
}

/* Bit N of a set of places says that the first N parts have matched. Returns those after a name. */
static uint64_t advance(const struct rule *rule, uint64_t places, const char *name)
{
	uint64_t after = 0;

	for (size_t i = 0; i < rule->count; i++) {
		if (!(places >> i & 1))
			continue;
		if (strcmp(rule->parts[i], ANY_DEPTH) == 0) {
			/* It takes the name and stays, or takes nothing. A last one needs a name. */
			after |= (i + 1 == rule->count ? 2ULL : 1ULL) << i;
			places |= 2ULL << i;
		} else if (fnmatch(rule->parts[i], name, 0) == 0) {
			after |= 2ULL << i;
		}
	}
	return after;
}

/* Whether it matches the path or a directory above it. If not, *deeper says if it might below. */
static bool matches(const struct rule *rule, const char *path, bool *deeper)
{
	uint64_t places = 1;

	for (const char *at = path; *at && places;) {
		size_t len = strcspn(at, "/");
		char name[NAME_MAX + 1] = "";

		memcpy(name, at, MIN(len, NAME_MAX));
		places = advance(rule, places, name);
		if (places >> rule->count)
			return true;
		at += len + (at[len] == '/');
	}
	*deeper = places != 0;
	return false;
}

enum ignored dockerignore_check(const struct dockerignore *ignore, const char *path)
{
	struct cursor rules = cursor_of(buf_span(&ignore->rules));
	enum ignored verdict = IGNORED_NOT;

	for (struct rule rule; next_rule(&rules, &rule);) {
		bool deeper = false;

		if (matches(&rule, path, &deeper))
			verdict = rule.is_exception ? IGNORED_NOT : IGNORED_WHOLLY;
		else if (deeper && rule.is_exception && verdict == IGNORED_WHOLLY)
			verdict = IGNORED_ITSELF;
	}
	return verdict;
}
