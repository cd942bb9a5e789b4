#include "cli/sandbox/network_option.h"

#include <stdio.h>
#include <strings.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "lib/secret.h"
#include "lib/text/ascii.h"

#define VARIABLE_CHARACTERS ALPHANUMERIC "_"

static json_t *member(json_t *object, const char *name, json_t *(*make)(void))
{
	if (!json_object_get(object, name))
		json_object_set_new(object, name, make());
	return json_object_get(object, name);
}

int network_allow(json_t *network, const char *text)
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error err;

	if (strcasecmp(text, PRESET_DEFAULT) != 0 && rules_add(&list, text, &err) < 0)
		usage_error("--allow \"%s\": %s", text, err.text);
	return json_array_append_new(member(network, "allow", json_array), argument_text(text));
}

/* No message quotes the text: it may be a value that was given here by mistake. */
static int add_secret(json_t *request, const char *text)
{
	const char *equals = strchrnul(text, '='), *variable = *equals ? equals + 1 : NULL;
	char name[SECRET_NAME_SIZE + 1]; /* one that is cut is still too long */
	struct error err;

	snprintf(name, sizeof(name), "%.*s", (int)(equals - text), text);
	if (secret_name_check(name, &err) < 0)
		usage_error("--secret: %s", err.text);
	if (variable && (!variable[0] || variable[strspn(variable, VARIABLE_CHARACTERS)]))
		usage_error("--secret takes NAME, or NAME=VARIABLE with the name of a variable; "
			    "`kiln secret set` stores a value");
	return json_array_append_new(member(request, "secrets", json_array),
				     json_pack("{s:s,s:s*}", "name", name, "variable", variable));
}

int network_option(json_t *request, int option)
{
	return option == OPTION_SECRET ?
		       add_secret(request, optarg) :
		       network_allow(member(request, "network", json_object), optarg);
}
