#include "supervisor/gateway/file/file_headers.h"

#include <ctype.h>
#include <strings.h>

#define RANGE_UNIT "bytes="
#define METADATA_HEADER "X-Metadata-"

/* One that is too large stands for the largest. */
static bool take_number(const char **at, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;
	*number = strtoull(*at, &end, 10);
	*at = end;
	return true;
}

struct byte_range headers_range(const char *value)
{
	struct byte_range range = { .last = UINT64_MAX }, none = { .kind = RANGE_NONE };

	if (!value || strncasecmp(value, RANGE_UNIT, strlen(RANGE_UNIT)) != 0)
		return none;
	value += strlen(RANGE_UNIT);
	range.kind = take_number(&value, &range.first) ? RANGE_BETWEEN : RANGE_TAIL;
	if (*value != '-')
		return none;
	value++;
	if (!take_number(&value, &range.last) && range.kind == RANGE_TAIL)
		return none;
	return *value || range.last < range.first ? none : range;
}

static bool is_printable(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static bool has_name(struct span strings, const char *name)
{
	struct cursor rest = cursor_of(strings);
	const char *key, *value;

	while (cursor_string(&rest, &key) == 0 && cursor_string(&rest, &value) == 0)
		if (strcasecmp(key, name) == 0)
			return true;
	return false;
}

int headers_metadata(struct span headers, struct buf *strings, struct problem *problem)
{
	struct cursor rest = cursor_of(headers);
	const char *name, *value;
	size_t total = 0;

	while (cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0) {
		if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
			continue;

		const char *key = name + strlen(METADATA_HEADER);
		size_t start = strings->len;

		if (!key[0] || strlen(key) > METADATA_NAME_MAX)
			return problem_invalid(problem, "a metadata key must have 1 to %zu bytes",
					       METADATA_NAME_MAX);
		if (!is_printable(key) || !is_printable(value))
			return problem_invalid(problem, "%s must be printable ASCII", name);
		if (has_name(buf_span(strings), key))
			return problem_invalid(problem, "the header %s is given twice", name);
		total += strlen(METADATA_PREFIX) + strlen(key) + strlen(value);
		if (total > FILE_METADATA_MAX)
			return problem_invalid(problem, "the metadata are over %d bytes in all",
					       FILE_METADATA_MAX);
		if (buf_put_string(strings, key) < 0 || buf_put_string(strings, value) < 0)
			return problem_no_memory(problem);
		for (uint8_t *at = strings->data + start; *at; at++)
			*at = tolower(*at);
	}
	return 0;
}
