#include "supervisor/report/query.h"

#include "lib/text/plain_text.h"

/* Whatever has no more fits in JSON's integers as jansson has them. */
#define DIGITS_MAX 18

static int parse_boot(const char *value, struct logs_query *query, struct error *err)
{
	query->previous = strcmp(value, "previous") == 0;
	if (!query->previous && strcmp(value, "current") != 0)
		return fail(err, -EINVAL, "boot is \"%s\", and must be current or previous", value);
	return 0;
}

static int parse_after(const char *value, struct logs_query *query, struct error *err)
{
	size_t digits = strspn(value, "0123456789");

	if (digits == 0 || digits > DIGITS_MAX || value[digits])
		return fail(err, -EINVAL,
			    "after is \"%s\", and must be 0 or the `next` of an earlier reply",
			    value);
	query->after = strtoull(value, NULL, 10);
	return 0;
}

int logs_query_parse(struct span text, struct logs_query *query, struct error *err)
{
	char plain[4 * QUERY_BYTES_MAX + 1], *rest = plain;
	struct logs_query parsed = { .previous = false };
	bool had_boot = false, had_after = false;
	int r = 0;

	if (text.len > QUERY_BYTES_MAX)
		return fail(err, -EINVAL, "the query is longer than %d bytes", QUERY_BYTES_MAX);
	plain_text(plain, sizeof(plain), text);
	for (char *value; r == 0 && (value = strsep(&rest, "&"));) {
		if (!value[0])
			continue;

		const char *name = strsep(&value, "=");
		bool is_boot = strcmp(name, "boot") == 0;
		bool *had = is_boot ? &had_boot : &had_after;

		if (!is_boot && strcmp(name, "after") != 0)
			return fail(err, -EINVAL,
				    "the parameter \"%s\" is unknown; there are boot and after",
				    name);
		if (*had)
			return fail(err, -EINVAL, "the parameter %s is given twice", name);
		*had = true;
		r = (is_boot ? parse_boot : parse_after)(value ?: "", &parsed, err);
	}
	if (r == 0)
		*query = parsed;
	return r;
}
