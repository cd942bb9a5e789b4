#include "cli/crew/items.h"

#include <stdio.h>

#include "lib/storage/item.h"

bool item_is(const json_t *item, const char *kind)
{
	return strcmp(json_text(item, "kind"), kind) == 0;
}

const char *item_stage(const json_t *item)
{
	const char *stage = json_text(json_object_get(item, "transit"), "stage");

	return stage[0] ? stage : "settled";
}

bool item_is_at(const json_t *item, const char *stage)
{
	return strcmp(item_stage(item), stage) == 0;
}

const char *item_other_node(const json_t *item)
{
	return json_text(json_object_get(item, "transit"), "node");
}

unsigned long long item_ticket(const json_t *item)
{
	return json_count(json_object_get(item, "transit"), "ticket");
}

bool item_has_id(const json_t *item)
{
	const char *id = json_text(item, "item");

	return strlen(id) == ITEM_ID_SIZE - 1 && route_is_id(span_text(id));
}

struct error item_words(const json_t *item)
{
	const char *name = json_text(item, "name");
	struct error words;

	fail(&words, 0, "the %.20s %.80s of %.80s", json_text(item, "kind"),
	     name[0] ? name : json_text(item, "id"), json_text(item, "tenant"));
	return words;
}

static bool travels(const json_t *item)
{
	return !item_is(item, "template") && !json_text(item, "problem")[0] && item_has_id(item);
}

static size_t eldest(size_t *elders, size_t index)
{
	while (elders[index] != index)
		index = elders[index] = elders[elders[index]];
	return index;
}

/* All of a tenant's that name the same thing come to have one eldest. */
static bool join(json_t *firsts, size_t *elders, size_t index, const json_t *item, const char *what)
{
	char label[256];

	snprintf(label, sizeof(label), "%.100s/%.100s", json_text(item, "tenant"), what);

	const json_t *first = json_object_get(firsts, label);

	if (!first)
		return json_object_set_new_nocheck(firsts, label,
						   json_integer((json_int_t)index)) == 0;

	size_t own = eldest(elders, index), other = eldest(elders, json_integer_value(first));

	elders[MAX(own, other)] = MIN(own, other);
	return true;
}

static bool join_all(const json_t *items, size_t *elders)
{
	cleanup_json json_t *firsts = json_object();
	bool whole = true;

	for (size_t i = 0; i < json_array_size(items); i++) {
		const json_t *item = json_array_get(items, i);
		const json_t *volumes = json_object_get(item, "volumes");

		elders[i] = i;
		if (!travels(item))
			continue;
		whole &= join(firsts, elders, i, item,
			      json_text(item, item_is(item, "volume") ? "item" : "sandbox"));
		for (size_t v = 0; v < json_array_size(volumes); v++)
			whole &= join(firsts, elders, i, item,
				      json_string_value(json_array_get(volumes, v)) ?: "");
	}
	return whole;
}

json_t *items_group(const json_t *items)
{
	static const char *const order[] = { "volume", "checkpoint", "sandbox" };
	size_t count = json_array_size(items);
	cleanup_free size_t *elders = calloc(count + 1, sizeof(*elders));
	cleanup_free json_t **groups = (json_t **)calloc(count + 1, sizeof(*groups));
	cleanup_json json_t *all = json_array();

	if (!elders || !groups || !join_all(items, elders))
		return NULL;
	for (size_t kind = 0; kind < ARRAY_LEN(order); kind++) {
		for (size_t i = 0; i < count; i++) {
			json_t *item = json_array_get(items, i),
			       **group = &groups[eldest(elders, i)];

			if (!travels(item) || !item_is(item, order[kind]))
				continue;
			if ((!*group && json_array_append_new(all, *group = json_array()) < 0) ||
			    json_array_append(*group, item) < 0)
				return NULL;
		}
	}
	return json_incref(all);
}
