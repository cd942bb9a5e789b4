#include "lib/policy/pattern.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/util.h"

#define FOLDED_SIZE 512

int pattern_put(struct buf *out, struct span word)
{
	bool after_star = false;
	int r = 0;

	for (size_t i = 0; r == 0 && i < word.len; i++) {
		char c = (char)word.data[i];
		bool star = c == '*';

		if (c == '\\' && i + 1 < word.len && strchr("*\\", word.data[i + 1]))
			c = (char)word.data[++i];
		if (!star || !after_star)
			r = buf_put(out, star ? &(char){ PATTERN_ANY } : &c, 1);
		after_star = star;
	}
	return r ?: buf_put(out, "", 1);
}

void pattern_text(struct span pattern, char *text, size_t size)
{
	size_t len = 0;

	for (size_t i = 0; i + 1 < pattern.len && len + 2 < size; i++) {
		char c = (char)pattern.data[i];

		if (c == '*' || c == '\\')
			text[len++] = '\\';
		if (c == PATTERN_REST[0])
			text[len++] = '*';
		text[len++] = (char)(c == PATTERN_ANY || c == PATTERN_REST[0] ? '*' : c ?: ' ');
	}
	text[len] = '\0';
}

bool pattern_is_sound(struct span pattern)
{
	struct cursor c = cursor_of(pattern);
	const char *word;

	while (cursor_string(&c, &word) == 0)
		if (strstr(word, (char[]){ PATTERN_ANY, PATTERN_ANY, '\0' }) ||
		    (strstr(word, PATTERN_REST) && (strcmp(word, PATTERN_REST) != 0 || c.left > 0)))
			return false;
	return c.left == 0 && pattern.len > 0 && pattern.data[0];
}

bool pattern_is_literal(struct span pattern)
{
	return !memchr(pattern.data, PATTERN_ANY, pattern.len) &&
	       !memchr(pattern.data, PATTERN_REST[0], pattern.len);
}

/* The first place where a middle part fits leaves the most for the rest, so nothing is tried twice. */
bool pattern_fits(const char *word, const char *text)
{
	const char *star = strchr(word, PATTERN_ANY);

	if (!star)
		return strcmp(word, text) == 0;
	if (strncmp(word, text, star - word) != 0)
		return false;
	text += star - word;

	const char *end = text + strlen(text);

	for (word = star + 1; (star = strchr(word, PATTERN_ANY)); word = star + 1) {
		text = memmem(text, end - text, word, star - word);
		if (!text)
			return false;
		text += star - word;
	}
	return (size_t)(end - text) >= strlen(word) && strcmp(end - strlen(word), word) == 0;
}

static bool fold(const char *text, char folded[FOLDED_SIZE])
{
	for (size_t i = 0; i < FOLDED_SIZE; i++)
		if (!(folded[i] = (char)tolower((unsigned char)text[i])))
			return true;
	return false;
}

bool pattern_fits_any_case(const char *word, const char *text)
{
	char folded_word[FOLDED_SIZE], folded_text[FOLDED_SIZE];

	return fold(word, folded_word) && fold(text, folded_text) &&
	       pattern_fits(folded_word, folded_text);
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static bool grants_program(const char *word, const char *program)
{
	static const char *const directories[] = {
		"",	      "/bin/",		 "/sbin/",	    "/usr/bin/",
		"/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/"
	};
	const char *name = base_name(program);

	if (strcmp(word, program) == 0 || (word[0] == PATTERN_ANY && !word[1]))
		return true;
	if (strchr(word, '/'))
		return !strstr(program, "../") && pattern_fits(word, program);
	for (size_t i = 0; i < ARRAY_LEN(directories); i++)
		if (span_equal(span_text(directories[i]), span_of(program, name - program)))
			return pattern_fits(word, name);
	return false;
}

/* A last part that is only a wildcard, as for all of a directory, says nothing about a bare name. */
static bool catches_program(const char *word, const char *program)
{
	const char *name = base_name(word);

	if (pattern_fits(word, program))
		return true;
	return (name[0] != PATTERN_ANY || name[1]) && pattern_fits(name, base_name(program));
}

static bool fits_vector(struct span pattern, struct span vector,
			bool (*fits)(const char *word, const char *program))
{
	struct cursor words = cursor_of(pattern), arguments = cursor_of(vector);
	const char *word, *argument;

	for (; cursor_string(&words, &word) == 0; fits = pattern_fits) {
		if (strcmp(word, PATTERN_REST) == 0)
			return true;
		if (cursor_string(&arguments, &argument) < 0 || !fits(word, argument))
			return false;
	}
	return arguments.left == 0;
}

bool pattern_grants(struct span pattern, struct span vector)
{
	return fits_vector(pattern, vector, grants_program);
}

bool pattern_catches(struct span pattern, struct span vector)
{
	return fits_vector(pattern, vector, catches_program);
}
