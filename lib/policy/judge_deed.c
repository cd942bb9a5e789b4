/* What `commands` and `files` say to a deed. */
#include "lib/policy/connection.h"
#include "lib/policy/layer.h"
#include "lib/policy/pattern.h"
#include "lib/policy/place.h"

/* Each is held against every rule. The rest are left to the guest's confinement, as links are. */
#define PATHS_JUDGED_MAX 64
#define TOO_LONG "cannot judge what has over 16 KiB of arguments, variables and paths"
_Static_assert(DEED_BYTES_MAX / KIB == 16, "TOO_LONG names it");

static bool grants_command(const struct clause *item, const void *question)
{
	const struct deed *deed = question;

	return !deed->cut && pattern_grants(item->value, deed->words);
}

static bool catches_command(const struct clause *item, const void *question)
{
	const struct deed *deed = question;

	return pattern_catches(item->value, deed->words);
}

/* A wildcard in a shell's arguments would stand for any command at all. */
static bool grants_script(const struct clause *item, const void *deed)
{
	return pattern_is_literal(item->value) && grants_command(item, deed);
}

static bool is_port(const struct clause *item, const void *question)
{
	const struct deed *deed = question;

	return clause_number(item) == deed->port;
}

static struct answer judge_command(const struct layer *layer, const struct deed *deed)
{
	const struct rule_test test = { grants_command, catches_command, deed };

	/* What was cut off could have been what a rule denies. */
	if (deed->cut)
		return answer_denial(layer_find(layer, CLAUSE_COMMANDS), TOO_LONG);
	return layer_judge_rules(layer, CLAUSE_COMMANDS, &test,
				 layer_choice(layer, CLAUSE_COMMANDS_OTHERWISE,
					      "has no rule for it"));
}

static struct answer judge_input(const struct layer *layer)
{
	return layer_choice(layer, CLAUSE_STDIN, "has no `stdin: allow`");
}

static struct answer judge_way_in(const struct layer *layer, const struct deed *deed)
{
	const struct rule_test script = { grants_script, catches_command, deed };
	struct clause port;

	switch (deed->kind) {
	case DEED_COMMAND:
		return judge_command(layer, deed);
	case DEED_SCRIPT:
		return layer_judge_rules(
			layer, CLAUSE_COMMANDS, &script,
			layer_choice(
				layer, CLAUSE_SCRIPTS,
				"has no `scripts: allow`, and this is not one simple command"));
	case DEED_CODE:
		return layer_choice(layer, CLAUSE_CODE, "has no `code: allow`");
	case DEED_TERMINAL:
		return layer_choice(layer, CLAUSE_TERMINALS, "has no `terminals: allow`");
	case DEED_INPUT:
		return judge_input(layer);
	case DEED_PORT:
		port = layer_search(layer, CLAUSE_PORTS, is_port, deed);
		return port.key ? (struct answer){ .clause = port } :
				  answer_denial(layer_find(layer, CLAUSE_COMMANDS),
						"does not list it under ports");
	default:
		return (struct answer){};
	}
}

/* place is NULL if only the guest can tell where it is. */
static bool may_hold(const struct clause *item, const void *place)
{
	return !place || place_may_be_under(place, clause_text(item)) ||
	       (*(const char *)place == '~' && clause_text(item)[0] == '/');
}

static struct answer judge_path(const struct layer *layer, const char *path, bool writes)
{
	char room[PATH_MAX];
	const char *place = place_parse(path, room) ? room : NULL;
	struct clause item = writes ? (struct clause){} :
				      layer_search(layer, CLAUSE_FILES_READ, may_hold, place);

	if (!item.key)
		item = layer_search(layer, CLAUSE_FILES_WRITE, may_hold, place);
	if (!item.key && !writes)
		item = layer_search(layer, CLAUSE_FILES_EXECUTE, may_hold, place);
	if (item.key)
		return (struct answer){ .clause = item };
	return answer_denial(layer_find(layer, CLAUSE_FILES),
			     writes ? "does not have the path under write" :
				      "does not have the path");
}

static struct answer judge_paths(const struct layer *layer, struct span paths, bool writes,
				 struct answer answer)
{
	struct cursor c = cursor_of(paths);
	const char *path;

	for (int i = 0; i < PATHS_JUDGED_MAX && cursor_string(&c, &path) == 0; i++)
		answer = answer_stricter(answer, judge_path(layer, path, writes));
	return answer;
}

static struct answer judge_deed(const struct layer *layer, const void *question)
{
	const struct deed *deed = question;
	struct answer answer = {};

	if (layer_find(layer, CLAUSE_COMMANDS).key) {
		answer = judge_way_in(layer, deed);
		if (deed->has_input && deed->kind != DEED_TERMINAL)
			answer = answer_stricter(answer, judge_input(layer));
		if (deed->cut && answer.verdict == VERDICT_ASK)
			answer = answer_denial(answer.clause, "asks, and an approver " TOO_LONG);
	}
	if (!layer_find(layer, CLAUSE_FILES).key)
		return answer;
	if (deed->kind == DEED_READ || deed->kind == DEED_WRITE)
		answer = judge_paths(layer, deed->words, deed->kind == DEED_WRITE, answer);
	answer = judge_paths(layer, deed->puts, true, answer);
	return judge_paths(layer, deed->collects, false, answer);
}

static struct ruling judge_connection(const struct authority *a, const struct deed *deed)
{
	struct deed_connection c;

	/* No rule grants a host that is empty. */
	deed_connection(deed, &c);
	return policy_judge_target(a, &c.target, c.method, c.path);
}

struct ruling policy_judge_deed(const struct authority *a, const struct deed *deed)
{
	return deed->kind == DEED_CONNECT ? judge_connection(a, deed) :
					    layers_judge(a, judge_deed, deed);
}
