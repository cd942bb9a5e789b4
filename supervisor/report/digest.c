#include "supervisor/report/digest.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/util.h"

/* Takes a line, with its end if it has one. Returns false if nothing is left. */
static bool take_line(struct cursor *c, struct span *line)
{
	const uint8_t *end = c->left > 0 ? memchr(c->at, '\n', c->left) : NULL;

	return c->left > 0 && cursor_take(c, end ? (size_t)(end - c->at) + 1 : c->left, line) == 0;
}

static struct span take_word(struct cursor *c)
{
	struct span word = span_of(NULL, 0);
	size_t len = 0;

	while (c->left > 0 && isspace(*c->at))
		cursor_take(c, 1, &word);
	while (len < c->left && !isspace(c->at[len]))
		len++;
	cursor_take(c, len, &word);
	return word;
}

int digest_cpuinfo(struct span text, struct buf *out)
{
	struct cursor all = cursor_of(text), first = { .left = 0 };
	struct span line, model;
	int r = 0;

	/* Every processor has the same fields in the same order, and a blank line after them. */
	while (r == 0 && take_line(&all, &line)) {
		bool blank = line.data[0] == '\n';

		if (blank || !take_line(&first, &model) || !span_equal(model, line))
			r = buf_put(out, line.data, line.len);
		if (blank)
			first = cursor_of(text);
	}
	return r;
}

static bool take_count(struct cursor *c, uint64_t *total)
{
	struct cursor rest = *c;
	struct span word = take_word(&rest);
	uint64_t count = 0;

	for (size_t i = 0; i < word.len; i++) {
		if (!isdigit(word.data[i]))
			return false;
		count = count * 10 + (word.data[i] - '0');
	}
	if (word.len == 0)
		return false;
	*total += count;
	*c = rest;
	return true;
}

int digest_interrupts(struct span text, struct buf *out)
{
	struct cursor all = cursor_of(text), words;
	struct span line;
	size_t cpus = 0;
	char start[64];

	if (!take_line(&all, &line))
		return 0;
	for (words = cursor_of(line); take_word(&words).len > 0;)
		cpus++;
	snprintf(start, sizeof(start), "totals of %zu CPUs\n", cpus);

	int r = buf_put(out, start, strlen(start));

	while (r == 0 && take_line(&all, &line)) {
		uint64_t total = 0;

		words = cursor_of(line);

		struct span name = take_word(&words);

		for (size_t i = 0; i < cpus && take_count(&words, &total); i++)
			;
		snprintf(start, sizeof(start), "%6.*s %12" PRIu64, (int)MIN(name.len, 16),
			 name.data, total);
		r = buf_put(out, start, strlen(start)) ?: buf_put(out, words.at, words.left);
	}
	return r;
}
