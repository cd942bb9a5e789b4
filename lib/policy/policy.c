/* Checks a compiled policy that has come from another process or the disk. */
#include "lib/policy/policy.h"

#include "lib/egress/rule.h"
#include "lib/policy/clause.h"
#include "lib/policy/pattern.h"
#include "lib/policy/place.h"

static bool is_string(struct span value)
{
	return value.len > 1 && memchr(value.data, '\0', value.len) == value.data + value.len - 1;
}

static bool number_is_sound(const struct clause *clause)
{
	const struct clause_kind *kind = &clause_kinds[clause->key];
	uint64_t number = clause_number(clause);

	return clause->value.len == sizeof(number) && number >= kind->min && number <= kind->max &&
	       (!kind->choices || kind->choices[number]);
}

static bool item_is_sound(const struct clause *item)
{
	struct rules_walk walk = rules_walk(item->value);
	char place[PATH_MAX];
	struct rule rule;

	switch (clause_kinds[item->key].shape) {
	case SHAPE_PORTS:
		return number_is_sound(item);
	case SHAPE_VECTORS:
		return pattern_is_sound(item->value);
	case SHAPE_NAMES:
		return is_string(item->value) && pattern_is_sound(item->value);
	case SHAPE_PATHS:
		return is_string(item->value) && place_parse(clause_text(item), place) &&
		       strcmp(place, clause_text(item)) == 0;
	case SHAPE_RULES:
		return is_string(item->value) && rules_next(&walk, &rule);
	default:
		return is_string(item->value);
	}
}

static bool list_is_sound(const struct clause *list)
{
	struct cursor c = cursor_of(list->value);
	struct clause item;

	for (size_t count = 0; clause_next(&c, &item); count++)
		if (count == clause_items_max(list->key) || item.key != list->key ||
		    !item_is_sound(&item))
			return false;
	return c.left == 0;
}

static bool value_is_sound(const struct clause *clause)
{
	switch (clause_kinds[clause->key].shape) {
	case SHAPE_MAP:
	case SHAPE_MARK:
		return clause->value.len == 0;
	case SHAPE_PRESET:
		return clause->value.len > 0 && memchr(clause->value.data, '\0', clause->value.len);
	case SHAPE_NUMBER:
	case SHAPE_CHOICE:
		return number_is_sound(clause);
	default:
		return list_is_sound(clause);
	}
}

static bool clauses_are_sound(struct span policy)
{
	bool seen[CLAUSE_KEYS] = { [CLAUSE_ROOT] = true };
	struct cursor c = cursor_of(policy);
	struct clause clause;

	for (enum clause_key last = CLAUSE_ROOT; clause_next(&c, &clause); last = clause.key) {
		if (clause.key <= last || !seen[clause_kinds[clause.key].parent] ||
		    !value_is_sound(&clause))
			return false;
		seen[clause.key] = true;
	}
	return c.left == 0 && seen[CLAUSE_CHILDREN] == seen[CLAUSE_CHILDREN_MAX];
}

bool policy_is_sound(struct span policy)
{
	if (policy.len > POLICY_BYTES_MAX || !clauses_are_sound(policy))
		return false;

	struct clause preset = clause_find(policy, CLAUSE_PRESET);

	return clauses_are_sound(clause_preset(&preset)) &&
	       !clause_find(clause_preset(&preset), CLAUSE_PRESET).key;
}

void policy_field(struct wire *w, struct span *policy)
{
	wire_span(w, policy, POLICY_BYTES_MAX);
	if (!w->out && !w->error)
		wire_check(w, policy_is_sound(*policy));
}

void level_fields(struct wire *w, struct level *level)
{
	wire_count(w, &level->kind, LEVEL_KINDS - 1);
	WIRE_TEXT(w, level->name);
	policy_field(w, &level->policy);
}
