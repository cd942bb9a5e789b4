#include "cli/common_option.h"

#include "cli/api/asking.h"
#include "cli/api/profile.h"
#include "cli/fleet/fleet.h"
#include "lib/util.h"

const struct common_option common_options[] = {
	{ "task", asking_set_task, false },
	{ "fleet", fleet_set_path, true },
	{ "node", fleet_set_node, true },
	{ "profile", profile_pick, true },
	{},
};

static bool has_own_option(const struct command *command, const char *name)
{
	for (const struct option *o = command->options; o->name; o++)
		if (strcmp(o->name, name) == 0)
			return true;
	return false;
}

static const struct common_option *named_by(const char *word)
{
	if (strncmp(word, "--", 2) != 0)
		return NULL;

	struct span name = span_of(word + 2, strcspn(word + 2, "="));

	for (const struct common_option *o = common_options; o->name; o++)
		if (span_equal(name, span_text(o->name)))
			return o;
	return NULL;
}

const struct common_option *common_option_find(const struct command *command, const char *word)
{
	const struct common_option *option = named_by(word);

	return option && !has_own_option(command, option->name) ? option : NULL;
}

int common_options_span(int count, char *const *words)
{
	int at = 0;

	while (at < count && named_by(words[at]))
		at += strchr(words[at], '=') ? 1 : 2;
	return MIN(at, count);
}
