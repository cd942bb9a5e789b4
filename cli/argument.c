#include "cli/argument.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/api/route.h"
#include "cli/api/short_id.h"
#include "cli/command.h"
#include "lib/config/units.h"
#include "lib/msg/secret_msg.h"
#include "lib/storage/volume.h"

const char *argument_id(const char *text)
{
	if (!route_is_id(span_text(text)))
		usage_error("\"%s\" is not a sandbox's id; `kiln ls` lists them", text);
	return short_id_expand(text);
}

const char *argument_name(const char *text)
{
	size_t len = 0;

	while (isalnum((uint8_t)text[len]) || (text[len] && strchr("-._", text[len])))
		len++;
	if (len == 0 || text[len] || len >= ITEM_NAME_SIZE)
		usage_error(
			"a name is 1 to %d letters, digits, dots, dashes and underscores, not \"%.100s\"",
			ITEM_NAME_SIZE - 1, text);
	return text;
}

void argument_tenant(struct route *route, const char *tenant)
{
	if (tenant && (!tenant_name_is_sound(tenant) || route_add(route, "tenant", tenant) < 0))
		usage_error("\"%s\" is not a tenant's name", tenant);
}

json_t *argument_text(const char *text)
{
	if (!utf8_valid(span_text(text)))
		usage_error("the argument \"%s\" is not UTF-8", text);
	return json_string(text);
}

int argument_pair(const char *option, const char *text, json_t *object)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text)
		usage_error("%s takes NAME=VALUE, not \"%s\"", option, text);
	json_decref(argument_text(text));
	return json_object_setn_new(object, text, equals - text, json_string(equals + 1));
}

uint64_t argument_ms(const char *option, const char *text, bool may_be_zero, uint64_t max_ms)
{
	char seconds[64];
	uint64_t ms;
	int r = units_parse(UNITS_MS, text, &ms);

	if (r == -ENODATA && snprintf(seconds, sizeof(seconds), "%ss", text) < (int)sizeof(seconds))
		r = units_parse(UNITS_MS, seconds, &ms);
	if (r < 0 || (ms == 0 && !may_be_zero) || ms > max_ms)
		usage_error(
			"%s takes seconds, or a time such as 500ms or 5m, %sup to %s, not \"%s\"",
			option, may_be_zero ? "" : "above 0 and ",
			units_text(UNITS_MS, max_ms).text, text);
	return ms;
}
