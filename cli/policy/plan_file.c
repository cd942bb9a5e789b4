#include "cli/policy/plan_file.h"

#include "lib/config/value.h"
#include "lib/policy/step.h"

static int add_text(json_t *list, const struct config_value *value, struct error *err)
{
	const char *text;

	if (config_text(value, &text, err) < 0)
		return -EINVAL;
	return json_array_append_new(list, json_string(text)) < 0 ?
		       fail(err, -ENOMEM, "out of memory") :
		       0;
}

static int add_member(json_t *step, const char *key, const struct config_value *value,
		      struct error *err)
{
	bool is_vector = strcmp(key, step_name(STEP_COMMAND)) == 0 &&
			 value->node->type == YAML_SEQUENCE_NODE;
	cleanup_json json_t *words = json_array();
	int r = is_vector ? 0 : add_text(words, value, err);

	for (size_t i = 0; r == 0 && is_vector && i < config_count(value); i++) {
		struct config_value word = config_item(value, i);

		r = add_text(words, &word, err);
	}
	if (r == 0 && json_object_set(step, key, is_vector ? words : json_array_get(words, 0)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return r;
}

static int add_step(json_t *steps, const struct config_value *item, struct error *err)
{
	const char *keys[STEP_KINDS + 3] = { [STEP_KINDS] = "cwd", "user" }, *key;
	json_t *step = json_object();

	for (enum step_kind kind = 0; kind < STEP_KINDS; kind++)
		keys[kind] = step_name(kind);
	if (json_array_append_new(steps, step) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = config_map(item, keys, err);

	for (size_t i = 0; r == 0 && i < config_count(item); i++) {
		struct config_value value = config_member_at(item, i, &key);

		r = add_member(step, key, &value, err);
	}
	return r;
}

int plan_file_parse(struct span text, json_t **steps, struct error *err)
{
	cleanup_document yaml_document_t document = {};
	cleanup_json json_t *all = json_array();
	int r = config_document_load(text, &document, err);

	if (r < 0)
		return r;

	struct config_value root = config_root(&document);

	if (config_map(&root, (const char *[]){ "steps", NULL }, err) < 0)
		return -EINVAL;

	struct config_value list = config_member(&root, "steps");

	r = config_list(&list, "[{command: git status}]", err);
	if (r == 0 && (config_count(&list) == 0 || config_count(&list) > PLAN_STEPS_MAX))
		return fail(err, -EINVAL, "line %u: a plan has `steps`, a list of 1 to %d",
			    MAX(list.line, 1), PLAN_STEPS_MAX);
	for (size_t i = 0; r == 0 && i < config_count(&list); i++) {
		struct config_value item = config_item(&list, i);

		r = add_step(all, &item, err);
	}
	if (r == 0)
		*steps = json_incref(all);
	return r;
}
