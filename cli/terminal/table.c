#include "cli/terminal/table.h"

#include "cli/api/reply.h"
#include "lib/util.h"

#define COLUMN_MAX 64

int table_width(const json_t *items, const char *key, const char *title)
{
	size_t width = strlen(title);

	for (size_t i = 0; i < json_array_size(items); i++)
		width = MAX(width, strnlen(json_text(json_array_get(items, i), key), COLUMN_MAX));
	return (int)width;
}

struct date_text table_distance(const json_t *item, const char *key, int sign)
{
	time_t when;

	if (text_parse_time(json_text(item, key), &when) < 0)
		return (struct date_text){ "?" };
	return text_duration(sign * (when - time(NULL)));
}

struct date_text table_amount(const json_t *item, const char *key)
{
	return text_amount((double)json_count(item, key));
}
