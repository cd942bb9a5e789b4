/* What the judges share: going through an authority's policies and their presets, and naming a rule. */
#pragma once

#include "lib/policy/clause.h"
#include "lib/policy/judge.h"

/* A level's own clauses, or those of its preset. */
struct layer {
	const struct level *level, *end;
	struct span policy;
	struct clause preset; /* if it is that */
};

bool layer_next(struct layer *layer);

#define for_each_layer(layer, levels, count)                                        \
	for (struct layer layer = { .level = (levels), .end = (levels) + (count) }; \
	     layer_next(&layer);)

static inline struct clause layer_find(const struct layer *layer, enum clause_key key)
{
	return clause_find(layer->policy, key);
}

typedef bool item_fits_fn(const struct clause *item, const void *question);
/* The first item of that list which fits, or one that is absent. */
struct clause layer_search(const struct layer *layer, enum clause_key list, item_fits_fn *fits,
			   const void *question);

/* What one layer says. All zero is nothing. */
struct answer {
	enum verdict verdict;
	struct clause clause;
	const char *remark; /* in place of the clause's value; or NULL */
};

static inline struct answer answer_denial(struct clause clause, const char *remark)
{
	return (struct answer){ VERDICT_DENY, clause, remark };
}

static inline struct answer answer_stricter(struct answer first, struct answer second)
{
	return second.verdict > first.verdict || !first.clause.key ? second : first;
}

/* A section of rules: its key is followed by those of allow, ask, deny and otherwise. */
struct rule_test {
	item_fits_fn *grants;  /* for the rules that let something through */
	item_fits_fn *catches; /* for those that hold it back, which must be hard to get around */
	const void *question;
};

/* fallback is the answer where no rule fits. */
struct answer layer_judge_rules(const struct layer *layer, enum clause_key section,
				const struct rule_test *test, struct answer fallback);
/* The verdict that the key gives, or if it is absent a denial by its section, with the remark. */
struct answer layer_choice(const struct layer *layer, enum clause_key key, const char *remark);

struct ruling layer_ruling(const struct layer *layer, const struct answer *answer);

typedef struct answer layer_judge_fn(const struct layer *layer, const void *question);
/* The strictest answer, and among those the uppermost. */
struct ruling layers_judge(const struct authority *a, layer_judge_fn *judge, const void *question);
