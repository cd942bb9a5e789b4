#include "lib/policy/step.h"

#include <stdio.h>

#include "lib/policy/connection.h"
#include "lib/policy/place.h"
#include "lib/policy/shell.h"
#include "lib/text/json_strings.h"

#define HTTPS_PORT 443

const char *step_name(enum step_kind kind)
{
	static const char *const names[STEP_KINDS] = {
		[STEP_COMMAND] = "command",
		[STEP_READ] = "read",
		[STEP_WRITE] = "write",
		[STEP_HOST] = "host",
		[STEP_TEMPLATE] = "template",
		[STEP_SECRET] = "secret",
		[STEP_VOLUME_READ] = "read_volume",
		[STEP_VOLUME_WRITE] = "write_volume",
	};

	return names[kind];
}

static const char *first_word(struct span strings)
{
	return strings.len > 0 ? (const char *)strings.data : "";
}

void step_fields(struct wire *w, void *message)
{
	struct step *step = message;

	wire_count(w, &step->kind, STEP_KINDS - 1);
	wire_strings(w, &step->words, DEED_BYTES_MAX);
	WIRE_TEXT(w, step->user);
	wire_strings(w, &step->cwd, PATH_MAX);
	wire_check(w, w->error || first_word(step->words)[0]);
}

bool steps_next(struct cursor *steps, struct step *step)
{
	struct wire w = { .in = *steps };

	step_fields(&w, step);
	if (!w.error)
		*steps = w.in;
	return !w.error;
}

void steps_field(struct wire *w, struct span *steps)
{
	struct step step;
	size_t count = 0;

	wire_span(w, steps, PLAN_BYTES_MAX);
	if (w->error)
		return;

	struct cursor rest = cursor_of(*steps);

	while (steps_next(&rest, &step))
		count++;
	wire_check(w, rest.left == 0 && count <= PLAN_STEPS_MAX);
}

int step_rule_parse(const char *text, struct rule *rule, struct error *err)
{
	if (rule_parse(text, rule, err) < 0)
		return -EINVAL;
	if (!rule->first_port)
		rule->first_port = rule->last_port = HTTPS_PORT;
	if (rule->first_port != rule->last_port ||
	    (rule->kind == RULE_RANGE ? rule->range.prefix != 8 * ip_size(&rule->range) :
					rule->kind != RULE_NAME))
		return fail(err, -EINVAL, "a step has one name or address, and one port");
	if (__builtin_popcount(rule->methods) > 1 || (rule->path[0] && !rule->methods))
		return fail(err, -EINVAL,
			    "a step for requests has one method, as in \"GET example.com/docs\"");
	return 0;
}

json_t *step_json(const struct step *step)
{
	const char *name = step_name(step->kind);
	cleanup_json json_t *object = json_object();
	bool whole = step->kind == STEP_COMMAND ?
			     json_object_set_new(object, name, json_from_strings(step->words)) ==
				     0 :
			     json_set_text(object, name, first_word(step->words));

	whole = whole && json_set_text(object, "user", step->user) &&
		json_set_text(object, "cwd", first_word(step->cwd));
	return whole ? json_incref(object) : NULL;
}

bool step_deed(const struct step *step, struct deed *deed)
{
	*deed = (struct deed){ .words = step->words, .cwd = step->cwd };
	memcpy(deed->user, step->user, sizeof(deed->user));
	if (step->kind == STEP_COMMAND)
		deed->kind = shell_is_shell(first_word(step->words)) ? DEED_SCRIPT : DEED_COMMAND;
	else
		deed->kind = step->kind == STEP_READ ? DEED_READ : DEED_WRITE;
	return step->kind == STEP_COMMAND || step->kind == STEP_READ || step->kind == STEP_WRITE;
}

static struct ruling judge_host(const struct authority *a, const char *text)
{
	struct ruling unsound = { VERDICT_DENY, "the step names no host" };
	struct error unused;
	struct rule rule;

	if (step_rule_parse(text, &rule, &unused) < 0)
		return unsound;

	struct target target = { .port = rule.first_port };
	struct rule_text method = rule_text(&rule);

	method.text[strcspn(method.text, " ")] = '\0';
	if (rule.kind == RULE_NAME)
		memcpy(target.name, rule.name, sizeof(target.name));
	else
		target.address = rule.range;
	if (!rule.methods)
		return policy_judge_target(a, &target, NULL, NULL);
	return policy_judge_target(a, &target, method.text, rule.path[0] ? rule.path : "/");
}

struct ruling step_judge(const struct authority *a, const struct step *step)
{
	static const enum named named[STEP_KINDS] = {
		[STEP_TEMPLATE] = NAMED_TEMPLATE,
		[STEP_SECRET] = NAMED_SECRET,
		[STEP_VOLUME_READ] = NAMED_VOLUME_READ,
		[STEP_VOLUME_WRITE] = NAMED_VOLUME_WRITE,
	};
	struct deed deed;

	if (step_deed(step, &deed))
		return policy_judge_deed(a, &deed);
	if (step->kind == STEP_HOST)
		return judge_host(a, first_word(step->words));
	return policy_judge_name(a, named[step->kind], first_word(step->words));
}

static bool covers_connection(const struct step *step, const struct deed *deed)
{
	struct deed_connection c;

	return deed_connection(deed, &c) && rules_match(step->words, &c.target, c.method, c.path);
}

bool step_covers(const struct step *step, const struct deed *deed)
{
	if (deed->cut)
		return false;
	if (deed->kind == DEED_CONNECT)
		return step->kind == STEP_HOST && covers_connection(step, deed);
	return step->kind == STEP_COMMAND &&
	       (deed->kind == DEED_COMMAND || deed->kind == DEED_SCRIPT) &&
	       span_equal(step->words, deed->words) && strcmp(step->user, deed->user) == 0 &&
	       span_equal(step->cwd, deed->cwd);
}

/* Past a link, ".." leads to somewhere that the text does not show. */
static bool climbs(const char *path)
{
	for (const char *at = path; (at = strstr(at, "..")); at++)
		if ((at == path || at[-1] == '/') && (!at[2] || at[2] == '/'))
			return true;
	return false;
}

static bool allows_path(struct span steps, const char *cwd, const char *path, bool writes)
{
	bool joins = cwd[0] && path[0] != '/' && path[0] != '~';
	char whole[PATH_MAX], place[PATH_MAX];
	int len = snprintf(whole, sizeof(whole), "%s%s%s", joins ? cwd : "", joins ? "/" : "",
			   path);
	struct step step;

	if (len >= PATH_MAX || strcmp(path, DEED_MANY_PATHS) == 0 || climbs(whole) ||
	    !place_parse(whole, place))
		return false;
	/* The host cannot tell whose home a ~ is, so it is only like another. */
	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step);)
		if ((step.kind == STEP_WRITE || (step.kind == STEP_READ && !writes)) &&
		    place[0] == first_word(step.words)[0] &&
		    place_may_be_under(place, first_word(step.words)))
			return true;
	return false;
}

static bool allows_paths(struct span steps, struct span cwd, struct span paths, bool writes)
{
	const char *path;

	for (struct cursor rest = cursor_of(paths); cursor_string(&rest, &path) == 0;)
		if (!allows_path(steps, first_word(cwd), path, writes))
			return false;
	return true;
}

bool steps_allow(struct span steps, const struct deed *deed)
{
	struct step step;

	/* Relative paths start at the home. What collects is a link that leads away. */
	if (deed->kind == DEED_READ || deed->kind == DEED_WRITE)
		return !deed->cut && deed->collects.len == 0 &&
		       allows_paths(steps, span_of("~", 2), deed->words, deed->kind == DEED_WRITE);
	if (deed->kind != DEED_COMMAND && deed->kind != DEED_SCRIPT)
		return true;
	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step);)
		if (step_covers(&step, deed))
			return allows_paths(steps, deed->cwd, deed->puts, true) &&
			       allows_paths(steps, deed->cwd, deed->collects, false);
	return false;
}
