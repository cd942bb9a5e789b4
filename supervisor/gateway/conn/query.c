#include "supervisor/gateway/conn/query.h"

#include "lib/text/url.h"
#include "lib/util.h"

#define NAME_SHOWN_MAX 200
#define WORD_SIZE 32

int query_text(struct span query, const char *name, char *out, size_t size, struct problem *problem)
{
	struct cursor rest = cursor_of(query);
	struct span key, value;
	int found = 0;

	out[0] = '\0';
	while (url_next_pair(&rest, &key, &value)) {
		if (!span_equal(key, span_text(name)))
			continue;
		if (found++)
			return problem_invalid(problem, "the parameter %s is given twice", name);

		int r = url_decode(value, out, size);

		if (r == -EMSGSIZE)
			return problem_invalid(problem, "%s is over %zu bytes", name, size - 1);
		if (r < 0)
			return problem_invalid(problem,
					       "%s has a NUL, or a %% that is not written %%25",
					       name);
	}
	return found;
}

int query_number(struct span query, const char *name, uint64_t min, uint64_t max, uint64_t *out,
		 struct problem *problem)
{
	char text[WORD_SIZE];
	int r = query_text(query, name, text, sizeof(text), problem);

	if (r <= 0)
		return r;
	errno = 0;

	uint64_t number = strtoull(text, NULL, 10);

	if (!text[0] || text[strspn(text, "0123456789")] || errno || number < min || number > max)
		return problem_invalid(problem, "%s must be a whole number from %llu to %llu", name,
				       (unsigned long long)min, (unsigned long long)max);
	*out = number;
	return 1;
}

int query_flag(struct span query, const char *name, bool *out, struct problem *problem)
{
	char text[WORD_SIZE];
	int r = query_text(query, name, text, sizeof(text), problem);

	if (r <= 0)
		return r;
	if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
		return problem_invalid(problem, "%s must be true or false", name);
	*out = text[0] == 't';
	return 1;
}

int query_check(struct span query, const char *const *names, struct problem *problem)
{
	struct cursor rest = cursor_of(query);
	struct span key, value;

	while (url_next_pair(&rest, &key, &value)) {
		const char *const *name = names;

		while (*name && !span_equal(key, span_text(*name)))
			name++;
		if (!*name)
			return problem_set(problem, PROBLEM_UNKNOWN_FIELD,
					   "unknown parameter \"%.*s\"",
					   (int)MIN(key.len, NAME_SHOWN_MAX), key.data);
	}
	return 0;
}

int header_number(const struct http_request *request, const char *name, uint64_t max, uint64_t *out,
		  struct problem *problem)
{
	const char *text = http_header(request, name);

	if (!text)
		return 0;
	*out = strtoull(text, NULL, 10);
	if (!text[0] || text[strspn(text, "0123456789")] || *out > max)
		return problem_invalid(problem, "the header %s must be a number from 0 to %llu",
				       name, (unsigned long long)max);
	return 0;
}
