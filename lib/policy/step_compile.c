/* The policy of a plan's key. */
#include "lib/policy/step.h"
#include "lib/text/json_strings.h"

/* A rule's word that fits this one and no other. */
static json_t *literal_json(const char *word)
{
	cleanup_free char *escaped = malloc(2 * strlen(word) + 1);
	size_t len = 0;

	if (!escaped)
		return NULL;
	for (; *word; word++) {
		if (*word == '*' || *word == '\\')
			escaped[len++] = '\\';
		escaped[len++] = *word;
	}
	return json_from_lossy(span_of(escaped, len));
}

static json_t *item_json(const struct step *step)
{
	cleanup_json json_t *words = json_array();
	const char *word;

	if (step->kind != STEP_COMMAND)
		return text_json((const char *)step->words.data);
	for (struct cursor rest = cursor_of(step->words); cursor_string(&rest, &word) == 0;)
		if (json_array_append_new(words, literal_json(word)) < 0)
			return NULL;
	return json_incref(words);
}

static json_t *list_json(struct span steps, enum step_kind kind)
{
	cleanup_json json_t *list = json_array();
	struct step step;

	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step);)
		if (step.kind == kind && json_array_append_new(list, item_json(&step)) < 0)
			return NULL;
	return json_incref(list);
}

int steps_compile(struct span steps, struct buf *policy, struct error *err)
{
	cleanup_json json_t *document =
		json_pack("{s:o,s:{s:o},s:{s:o},s:o,s:{s:o,s:o},s:{s:i}}", "templates",
			  list_json(steps, STEP_TEMPLATE), "commands", "allow",
			  list_json(steps, STEP_COMMAND), "network", "allow",
			  list_json(steps, STEP_HOST), "secrets", list_json(steps, STEP_SECRET),
			  "volumes", "read", list_json(steps, STEP_VOLUME_READ), "write",
			  list_json(steps, STEP_VOLUME_WRITE), "children", "max", 0);

	if (!document)
		return fail(err, -ENOMEM, "out of memory");
	/* Every command needs some template. */
	if (json_array_size(json_object_get(document, "templates")) == 0)
		json_object_del(document, "templates");
	return policy_compile_json(document, policy, err);
}
