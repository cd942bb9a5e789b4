#include "cli/template/dockerfile_text.h"

#include <strings.h>

#include "lib/build/expand.h"
#include "lib/text/scan.h"
#include "lib/util.h"

#define DELIMITER_SIZE 256
/* Around a here-document that names its own interpreter. */
#define PROGRAM_BEFORE "kiln_script=$(mktemp) && cat >\"$kiln_script\" <<'"
#define PROGRAM_AFTER                                                                             \
	"' && chmod +x \"$kiln_script\" && \"$kiln_script\"; set -- $?; rm -f \"$kiln_script\"; " \
	"exit $1\n"

struct here_document {
	char delimiter[DELIMITER_SIZE];
	bool strips_tabs;
	struct span mark; /* from "<<" to the delimiter's end */
};

struct word {
	struct cursor *rest;
	int escape;
	struct buf *out;
	struct error *err;
};

/* Both give 0 at the end. The text holds no NUL. */
static int peek(const struct cursor *c)
{
	return c->left > 0 ? c->at[0] : 0;
}

static int take(struct cursor *c)
{
	struct span one;

	return cursor_take(c, 1, &one) < 0 ? 0 : one.data[0];
}

static void skip_blanks(struct cursor *c)
{
	while (isspace(peek(c)))
		take(c);
}

static int put_text(struct buf *out, const char *text)
{
	return buf_put(out, text, strlen(text));
}

static int put_line(struct buf *out, struct span line)
{
	return buf_put(out, line.data, line.len) ?: put_text(out, "\n");
}

struct span dockerfile_text_plain(struct cursor *words)
{
	struct span word = span_of(words->at, 0);

	for (; peek(words) && !isspace(peek(words)); word.len++)
		take(words);
	skip_blanks(words);
	return word;
}

bool dockerfile_text_is(struct span word, const char *keyword)
{
	return word.len == strlen(keyword) &&
	       strncasecmp((const char *)word.data, keyword, word.len) == 0;
}

static struct span take_line(struct dockerfile_text *text)
{
	struct span line = cursor_until(&text->rest, '\n');

	text->lines_read++;
	while (line.len > 0 && line.data[line.len - 1] == '\r')
		line.len--;
	return line;
}

int dockerfile_text_open(struct dockerfile_text *text, struct span all, struct error *err)
{
	*text = (struct dockerfile_text){ .rest = cursor_of(all), .escape = '\\' };
	while (text->rest.left > 0) {
		struct dockerfile_text before = *text;
		struct cursor line = cursor_of(span_trim(take_line(text)));
		bool is_comment = cursor_skip(&line, "#");
		struct span key = span_trim(cursor_until(&line, '='));
		struct span value = span_trim(span_of(line.at, line.left));

		if (is_comment && value.len > 0 && dockerfile_text_is(key, "escape")) {
			if (value.len > 1 || !strchr("\\`", value.data[0]))
				return fail(err, -EINVAL, "the escape character must be \\ or `");
			text->escape = value.data[0];
		} else if (!is_comment || !(dockerfile_text_is(key, "syntax") ||
					    dockerfile_text_is(key, "check"))) {
			*text = before;
			break;
		}
	}
	return 0;
}

int dockerfile_text_next(struct dockerfile_text *text, struct buf *out, uint32_t *line)
{
	*line = 0;
	while (text->rest.left > 0) {
		struct span whole = take_line(text), bare = span_trim(whole);

		if (bare.len == 0 || bare.data[0] == '#')
			continue;

		const uint8_t *last = bare.data + bare.len - 1;
		bool goes_on = *last == text->escape && (bare.len == 1 || last[-1] != text->escape);
		int r = buf_put(out, whole.data, goes_on ? (size_t)(last - whole.data) : whole.len);

		*line = *line ?: text->lines_read;
		if (r < 0 || !goes_on)
			return r;
	}
	return 0;
}

/* After its "<<". Returns 1, or 0 if no delimiter follows. */
static int take_delimiter(struct cursor *c, struct here_document *here)
{
	const uint8_t *start = c->at - strlen("<<");
	size_t len = 0;

	here->strips_tabs = cursor_skip(c, "-");
	skip_blanks(c);
	for (int quote = 0; peek(c) && (quote || !strchr(" \t;|&<>()", peek(c)));) {
		int next = take(c);

		if (next == quote || (!quote && (next == '\'' || next == '"')))
			quote ^= next;
		else if ((quote || next != '\\') && len < DELIMITER_SIZE - 1)
			here->delimiter[len++] = (char)next;
	}
	here->delimiter[len] = '\0';
	here->mark = span_of(start, c->at - start);
	return len > 0;
}

/* Finds the next one that a shell would see. Returns 1 or 0. */
static int find_here_document(struct cursor *c, struct here_document *here)
{
	int quote = 0, sums = 0;

	for (int last = ' ', next; (next = take(c)); last = next) {
		if (next == '\\' && quote != '\'')
			take(c);
		else if (next == quote || (!quote && (next == '\'' || next == '"')))
			quote ^= next;
		else if (quote)
			continue;
		else if (next == '#' && isspace(last))
			break;
		else if (next == '(' && cursor_skip(c, "("))
			sums++;
		else if (next == ')' && sums > 0 && cursor_skip(c, ")"))
			sums--;
		else if (next == '<' && !sums && !cursor_skip(c, "<<") && cursor_skip(c, "<") &&
			 take_delimiter(c, here))
			return 1;
	}
	return 0;
}

static int take_body(struct dockerfile_text *text, const struct here_document *here,
		     struct buf *out, struct error *err)
{
	while (text->rest.left > 0) {
		struct cursor rest = cursor_of(take_line(text));

		while (here->strips_tabs && cursor_skip(&rest, "\t"))
			;

		struct span line = span_of(rest.at, rest.left);

		/* A shell would not allow the blanks after it, but nobody can see those. */
		if (cursor_skip(&rest, here->delimiter) &&
		    span_trim(span_of(rest.at, rest.left)).len == 0)
			return 0;

		int r = put_line(out, line);

		if (r < 0)
			return r;
	}
	return fail(err, -EINVAL, "no later line is just %.100s, so its here-document never ends",
		    here->delimiter);
}

/* For a RUN that is a here-document and nothing else. */
static int take_program(struct dockerfile_text *text, const struct here_document *here,
			struct buf *out, struct error *err)
{
	cleanup_buf struct buf body = BUF_INIT(out->max);
	int r = take_body(text, here, &body, err);
	struct cursor start = cursor_of(buf_span(&body));

	if (r < 0 || !cursor_skip(&start, "#!") || strchr(here->delimiter, '\''))
		return r ?: buf_put(out, body.data, body.len);
	/* To the shell that line is a comment, and in the log it is the step's title. */
	start = cursor_of(buf_span(&body));
	r = put_line(out, cursor_until(&start, '\n'));
	r = r ?: put_text(out, PROGRAM_BEFORE) ?: put_text(out, here->delimiter);
	r = r ?: put_text(out, PROGRAM_AFTER) ?: buf_put(out, body.data, body.len);
	return r ?: put_line(out, span_text(here->delimiter));
}

int dockerfile_text_script(struct dockerfile_text *text, struct span command, struct buf *out,
			   struct error *err)
{
	struct cursor rest = cursor_of(command);
	struct here_document here;
	int r = find_here_document(&rest, &here);

	if (r == 0) {
		r = buf_put(out, command.data, command.len);
	} else if (here.mark.len == command.len) {
		r = take_program(text, &here, out, err);
	} else {
		r = put_line(out, command);
		do {
			r = r ?: take_body(text, &here, out, err);
			r = r ?: put_line(out, span_text(here.delimiter));
		} while (r == 0 && find_here_document(&rest, &here));
	}
	if (r == -EMSGSIZE)
		return fail(err, r, "the command is over %zu bytes; COPY a script instead",
			    out->max);
	return r == -ENOMEM ? fail(err, r, "out of memory") : r;
}

static int put_literal(struct word *w, int c, int depth)
{
	char pair[] = { '\\', (char)c };
	bool is_special = c == '$' || c == '\\' || (c == '}' && depth > 0);

	return buf_put(w->out, pair + !is_special, 1 + is_special);
}

static bool is_in_name(int c)
{
	return isalnum(c) || c == '_';
}

static int take_until(struct word *w, int end, int depth);

/* After its "$". */
// NOLINTNEXTLINE(misc-no-recursion): EXPAND_DEPTH_MAX bounds it
static int take_variable(struct word *w, int depth)
{
	bool has_braces = cursor_skip(w->rest, "{");
	const uint8_t *start = w->rest->at;

	while (is_in_name(peek(w->rest)))
		take(w->rest);

	int name_len = (int)(w->rest->at - start);

	if (!has_braces && name_len == 0)
		return put_literal(w, '$', depth);
	if (depth == EXPAND_DEPTH_MAX)
		return fail(w->err, -EINVAL, "variables are nested over %d deep", EXPAND_DEPTH_MAX);

	bool is_plain = !has_braces || cursor_skip(w->rest, "}");
	bool has_word = !is_plain && (cursor_skip(w->rest, ":-") || cursor_skip(w->rest, ":+") ||
				      cursor_skip(w->rest, "-") || cursor_skip(w->rest, "+"));

	if (name_len == 0 || !(is_plain || has_word))
		return fail(w->err, -EINVAL,
			    "\"${%.*s\" is not one of ${NAME}, ${NAME:-word} and ${NAME:+word}",
			    (int)MIN(w->rest->at - start + MIN(w->rest->left, 1), 64), start);

	int r = put_text(w->out, "${") ?:
			buf_put(w->out, start, has_word ? w->rest->at - start : name_len);

	r = r ?: has_word ? take_until(w, '}', depth + 1) : 0;
	return r ?: put_text(w->out, "}");
}

/* end is a quote, a brace, a space for any blank, or 0 for none. */
// NOLINTNEXTLINE(misc-no-recursion)
static int take_until(struct word *w, int end, int depth)
{
	int r = 0;

	for (int c; r == 0 && (c = take(w->rest));) {
		int after = peek(w->rest);

		if (c == end || (end == ' ' && isspace(c)))
			return 0;
		if (end != '\'' && c == '$')
			r = take_variable(w, depth);
		else if (end != '\'' && end != '"' && (c == '\'' || c == '"'))
			r = take_until(w, c, depth);
		else if (c != w->escape || end == '\'' ||
			 (end == '"' && after != '"' && after != '$' && after != c))
			r = put_literal(w, c, depth);
		else if (after)
			r = put_literal(w, take(w->rest), depth);
	}
	if (r == 0 && end && end != ' ')
		return fail(w->err, -EINVAL, "a closing %c is missing", end);
	return r;
}

int dockerfile_text_word(const struct dockerfile_text *text, struct cursor *words, bool whole,
			 struct buf *out, struct error *err)
{
	struct word w = { words, text->escape, out, err };
	int r = take_until(&w, whole ? 0 : ' ', 0) ?: buf_put(out, "", 1);

	skip_blanks(words);
	if (r == -EMSGSIZE)
		return fail(err, r, "a word is over %zu bytes", out->max - 1);
	return r == -ENOMEM ? fail(err, r, "out of memory") : r;
}
