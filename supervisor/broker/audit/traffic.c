#include "supervisor/broker/audit/traffic.h"

#include <string.h>

/* Its quotes, its count and what separates them. */
#define NAME_EXTRA_BYTES 10

static bool count(struct traffic_counts *c, const json_t *name, size_t bytes_max)
{
	const char *text = json_string_value(name) ?: "";
	json_t *number = json_object_get(c->by_name, text);
	size_t bytes = c->bytes + strlen(text) + NAME_EXTRA_BYTES;

	if (number)
		return json_integer_set(number, json_integer_value(number) + 1) == 0;
	if (bytes > bytes_max)
		return false;
	c->by_name = c->by_name ?: json_object();
	c->bytes = bytes;
	return json_object_set_new(c->by_name, text, json_integer(1)) == 0;
}

void traffic_add(struct traffic *t, const json_t *record, size_t bytes_max)
{
	static const char *const lists[] = { "secrets", "headers" };
	bool whole = count(&t->actions, json_object_get(record, "action"), bytes_max);
	const json_t *name;
	size_t at;

	whole &= count(&t->hosts, json_object_get(record, "host"), bytes_max);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		json_array_foreach(json_object_get(record, lists[i]), at, name)
			whole &= count(&t->secrets, name, bytes_max);
	t->omitted += !whole;
}

void traffic_take(struct traffic *t, json_t *record)
{
	json_object_set_new(record, "by_action", t->actions.by_name);
	json_object_set_new(record, "by_host", t->hosts.by_name);
	json_object_set_new(record, "by_secret", t->secrets.by_name);
	if (t->omitted > 0)
		json_object_set_new(record, "omitted", json_integer((json_int_t)t->omitted));
	*t = (struct traffic){ .omitted = 0 };
}
