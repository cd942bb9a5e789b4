#include "lib/policy/layer.h"

#include <stdio.h>

#include "lib/text/plain_text.h"

bool layer_next(struct layer *layer)
{
	if (layer->policy.len > 0) {
		layer->preset = layer_find(layer, CLAUSE_PRESET);
		layer->policy = clause_preset(&layer->preset);
		if (layer->policy.len > 0)
			return true;
		layer->level++;
	}
	layer->preset = (struct clause){};
	while (layer->level < layer->end && layer->level->policy.len == 0)
		layer->level++;
	if (layer->level == layer->end)
		return false;
	layer->policy = layer->level->policy;
	return true;
}

struct clause layer_search(const struct layer *layer, enum clause_key list, item_fits_fn *fits,
			   const void *question)
{
	struct cursor c = cursor_of(layer_find(layer, list).value);
	struct clause item;

	while (clause_next(&c, &item))
		if (fits(&item, question))
			return item;
	return (struct clause){};
}

struct answer layer_choice(const struct layer *layer, enum clause_key key, const char *remark)
{
	struct clause choice = layer_find(layer, key);

	if (!choice.key)
		return answer_denial(layer_find(layer, clause_kinds[key].parent), remark);
	return (struct answer){ .verdict = clause_number(&choice), .clause = choice };
}

static struct answer search(const struct layer *layer, enum clause_key section,
			    enum verdict verdict, item_fits_fn *fits, const void *question)
{
	return (struct answer){ .verdict = verdict,
				.clause = layer_search(layer, section + 1 + verdict, fits,
						       question) };
}

/* A rule that asks does both: it holds back what would be allowed, and lets through what would not. */
struct answer layer_judge_rules(const struct layer *layer, enum clause_key section,
				const struct rule_test *test, struct answer fallback)
{
	struct answer denied = search(layer, section, VERDICT_DENY, test->catches, test->question);

	if (denied.clause.key)
		return denied;

	struct answer allowed = search(layer, section, VERDICT_ALLOW, test->grants, test->question);
	struct answer unasked = allowed.clause.key ? allowed : fallback;
	struct answer asked = search(layer, section, VERDICT_ASK,
				     unasked.verdict == VERDICT_ALLOW ? test->catches :
									test->grants,
				     test->question);

	return asked.clause.key ? asked : unasked;
}

struct ruling layer_ruling(const struct layer *layer, const struct answer *answer)
{
	const struct clause *clause = &answer->clause, *preset = &layer->preset;
	const struct clause_kind *kind = &clause_kinds[clause->key];
	const char *quote = !answer->remark && kind->shape > SHAPE_PORTS ? "\"" : "";
	uint32_t line = preset->key ? preset->line : clause->line;
	char where[32] = "", value[RULING_RULE_SIZE];
	struct ruling ruling = { .verdict = answer->verdict };
	struct error whole;

	if (line > 0)
		snprintf(where, sizeof(where), ", line %u", line);
	if (!answer->remark)
		clause_describe(clause, value, sizeof(value));
	fail(&whole, 0, "%s%s%s%s: %s%s%s%s %s%s%s", level_kind_name(layer->level->kind),
	     layer->level->name[0] ? " " : "", layer->level->name, where,
	     preset->key ? "preset " : "", preset->key ? clause_text(preset) : "",
	     preset->key ? ": " : "", kind->path, quote, answer->remark ?: value, quote);
	plain_text(ruling.rule, sizeof(ruling.rule), span_text(whole.text));
	return ruling;
}

struct ruling layers_judge(const struct authority *a, layer_judge_fn *judge, const void *question)
{
	struct answer strictest = {};
	struct layer by = {};

	for_each_layer(layer, a->levels, a->count) {
		struct clause damage = layer_find(&layer, CLAUSE_DAMAGED);
		struct answer answer =
			damage.key ?
				answer_denial(damage, "policy; an operator must apply it again") :
				judge(&layer, question);

		if (answer.clause.key && (!by.level || answer.verdict > strictest.verdict)) {
			strictest = answer;
			by = layer;
		}
		if (answer.verdict == VERDICT_DENY)
			break;
	}
	return by.level ? layer_ruling(&by, &strictest) : (struct ruling){};
}
