#include "lib/policy/labels.h"

#include <strings.h>

#include "lib/text/scan.h"
#include "lib/util.h"

static const char *const names[] = { "private", "untrusted" };

static uint32_t label_named(struct span name)
{
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (name.len == strlen(names[i]) &&
		    strncasecmp((const char *)name.data, names[i], name.len) == 0)
			return 1U << i;
	return 0;
}

bool labels_parse(const char *text, uint32_t *labels)
{
	struct cursor c = cursor_of(span_text(text));
	uint32_t found = 0;

	while (c.left > 0) {
		uint32_t label = label_named(span_trim(cursor_until(&c, ',')));

		if (!label)
			return false;
		found |= label;
	}
	*labels |= found;
	return true;
}

json_t *labels_json(uint32_t labels)
{
	json_t *list = json_array();

	for (size_t i = 0; list && i < ARRAY_LEN(names); i++) {
		if (labels & 1U << i && json_array_append_new(list, json_string(names[i])) < 0) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}
