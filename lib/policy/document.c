/* A compiled policy as a document again. */
#include "lib/policy/clause.h"
#include "lib/policy/pattern.h"
#include "lib/text/json_strings.h"

static json_t *value_json(const struct clause *clause)
{
	const struct clause_kind *kind = &clause_kinds[clause->key];
	size_t size = 2 * clause->value.len + sizeof(struct units_text);

	if (kind->shape == SHAPE_PORTS ||
	    (kind->shape == SHAPE_NUMBER && kind->units == UNITS_COUNT))
		return json_integer((json_int_t)clause_number(clause));

	cleanup_free char *text = malloc(size);

	if (!text)
		return NULL;
	clause_describe(clause, text, size);
	return text_json(text);
}

static json_t *vector_json(const struct clause *item)
{
	cleanup_json json_t *words = json_array();
	struct cursor c = cursor_of(item->value);
	struct clause one = *item;
	const char *word;

	while (cursor_string(&c, &word) == 0) {
		one.value = span_of(word, strlen(word) + 1);
		if (json_array_append_new(words, value_json(&one)) < 0)
			return NULL;
	}
	return json_incref(words);
}

static json_t *list_json(const struct clause *list)
{
	bool of_vectors = clause_kinds[list->key].shape == SHAPE_VECTORS;
	cleanup_json json_t *items = json_array();
	struct cursor c = cursor_of(list->value);
	struct clause item;

	while (clause_next(&c, &item))
		if (json_array_append_new(items, (of_vectors ? vector_json : value_json)(&item)) <
		    0)
			return NULL;
	return json_incref(items);
}

static json_t *clause_json(const struct clause *clause)
{
	switch (clause_kinds[clause->key].shape) {
	case SHAPE_MAP:
		return json_object();
	case SHAPE_MARK:
		return json_true();
	case SHAPE_PRESET:
	case SHAPE_NUMBER:
	case SHAPE_CHOICE:
		return value_json(clause);
	default:
		return list_json(clause);
	}
}

json_t *policy_json(struct span policy)
{
	cleanup_json json_t *root = json_object();
	json_t *values[CLAUSE_KEYS] = { [CLAUSE_ROOT] = root };
	struct cursor c = cursor_of(policy);
	struct clause clause;

	while (clause_next(&c, &clause)) {
		values[clause.key] = clause_json(&clause);
		if (json_object_set_new(values[clause_kinds[clause.key].parent],
					clause_name(clause.key), values[clause.key]) < 0)
			return NULL;
	}
	return json_incref(root);
}
