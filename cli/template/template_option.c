#include "cli/template/template_option.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/command.h"
#include "lib/config/sizing.h"

#define NAME_RULE \
	"1 to %d letters, digits, dots, dashes and underscores, the first a letter or digit"

static bool is_name(struct span text, size_t size)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isalnum(text.data[i]) &&
		    (i == 0 || !strchr(TEMPLATE_NAME_EXTRA, text.data[i])))
			return false;
	return text.len > 0 && text.len < size;
}

bool reference_parse(const char *text, struct reference *reference)
{
	size_t len = strcspn(text, ":");
	const char *tag = text[len] ? text + len + 1 : NULL;

	if (!is_name(span_of(text, len), TEMPLATE_NAME_SIZE) ||
	    (tag && !is_name(span_text(tag), TAG_SIZE)))
		return false;
	*reference = (struct reference){ .tag = tag };
	memcpy(reference->name, text, len);
	return true;
}

struct reference reference_argument(const char *text)
{
	struct reference reference;

	if (!reference_parse(text, &reference))
		usage_error("a template is NAME or NAME:TAG, each " NAME_RULE ", not \"%.200s\"",
			    TEMPLATE_NAME_SIZE - 1, text);
	return reference;
}

const char *tag_argument(const char *text)
{
	if (!is_name(span_text(text), TAG_SIZE))
		usage_error("a tag is " NAME_RULE ", not \"%.200s\"", TAG_SIZE - 1, text);
	return text;
}

static json_t *bytes_option(const char *name, uint64_t min, uint64_t max)
{
	uint64_t bytes;

	if (units_parse(UNITS_BYTES, optarg, &bytes) < 0 || bytes < min || bytes > max)
		usage_error("%s takes from %s to %s, with its unit, not \"%s\"", name,
			    units_text(UNITS_BYTES, min).text, units_text(UNITS_BYTES, max).text,
			    optarg);
	return json_integer((json_int_t)bytes);
}

int size_option(int option, json_t *request)
{
	switch (option) {
	case 'C':
		return json_object_set_new(request, "cpus",
					   json_integer(
						   option_number("--cpus", 1, SANDBOX_CPUS_MAX)));
	case 'M':
		return json_object_set_new(request, "memory_bytes",
					   bytes_option("--memory", SANDBOX_MEMORY_MIN,
							SANDBOX_MEMORY_MAX));
	case 'D':
		return json_object_set_new(request, "disk_bytes",
					   bytes_option("--disk", SANDBOX_DISK_MIN,
							SANDBOX_DISK_MAX));
	case 'W':
		return json_object_set_new(request, "warm",
					   json_integer(option_number("--warm", 0, SLOTS_MAX)));
	default:
		return 0;
	}
}
