/* Names, bounds and settings. judge_deed.c and judge_target.c have the rest of judge.h. */
#include "lib/policy/judge.h"

#include <stdio.h>

#include "lib/policy/layer.h"
#include "lib/policy/pattern.h"
#include "lib/policy/place.h"

void ruling_fields(struct wire *w, struct ruling *ruling)
{
	wire_count(w, &ruling->verdict, VERDICTS - 1);
	WIRE_TEXT(w, ruling->rule);
}

static bool is_name(const struct clause *item, const void *name)
{
	return pattern_fits(clause_text(item), name);
}

static bool is_name_in_any_case(const struct clause *item, const void *name)
{
	return pattern_fits_any_case(clause_text(item), name);
}

/* A template's name stands for all of its tags. */
static bool is_template(const struct clause *item, const void *reference)
{
	char name[TEMPLATE_REF_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(reference, ":"), (const char *)reference);
	return is_name(item, reference) || is_name(item, name);
}

struct name_question {
	enum clause_key section, list, other_list;
	item_fits_fn *fits;
	const char *remark, *name;
};

static struct answer judge_name(const struct layer *layer, const void *question)
{
	const struct name_question *q = question;
	struct clause section = layer_find(layer, q->section);

	if (!section.key)
		return (struct answer){};

	struct clause item = layer_search(layer, q->list, q->fits, q->name);

	if (!item.key && q->other_list)
		item = layer_search(layer, q->other_list, q->fits, q->name);
	return item.key ? (struct answer){ .clause = item } : answer_denial(section, q->remark);
}

struct ruling policy_judge_name(const struct authority *a, enum named what, const char *name)
{
	static const struct name_question questions[] = {
		[NAMED_TEMPLATE] = { CLAUSE_TEMPLATES, CLAUSE_TEMPLATES, .fits = is_template,
				     .remark = "does not list it" },
		[NAMED_SECRET] = { CLAUSE_SECRETS, CLAUSE_SECRETS, .fits = is_name_in_any_case,
				   .remark = "does not list it" },
		[NAMED_VOLUME_READ] = { CLAUSE_VOLUMES, CLAUSE_VOLUMES_READ, CLAUSE_VOLUMES_WRITE,
					.fits = is_name, .remark = "does not list it" },
		[NAMED_VOLUME_WRITE] = { CLAUSE_VOLUMES, CLAUSE_VOLUMES_WRITE, .fits = is_name,
					 .remark = "does not list it under write" },
	};
	struct name_question q = questions[what];

	q.name = name;
	return layers_judge(a, judge_name, &q);
}

static uint64_t least_bound(const struct level *levels, size_t count, enum bound bound,
			    struct ruling *denial)
{
	static const enum clause_key keys[BOUNDS] = {
		[BOUND_CPUS] = CLAUSE_CPUS,
		[BOUND_MEMORY_BYTES] = CLAUSE_MEMORY,
		[BOUND_DISK_BYTES] = CLAUSE_DISK,
		[BOUND_LIFETIME_MS] = CLAUSE_LIFETIME,
		[BOUND_APPROVAL_MS] = CLAUSE_APPROVALS_TIMEOUT,
		[BOUND_CHILDREN] = CLAUSE_CHILDREN_MAX,
		[BOUND_DEPTH] = CLAUSE_CHILDREN_DEPTH,
		[QUOTA_SANDBOXES] = CLAUSE_QUOTA_SANDBOXES,
		[QUOTA_MEMORY_BYTES] = CLAUSE_QUOTA_MEMORY,
		[QUOTA_QUEUED] = CLAUSE_QUOTA_QUEUED,
		[QUOTA_CREATES_PER_MINUTE] = CLAUSE_QUOTA_CREATES,
		[QUOTA_REQUESTS_PER_S] = CLAUSE_QUOTA_REQUESTS,
	};
	uint64_t least = NO_BOUND;

	for_each_layer(layer, levels, count) {
		struct answer answer = answer_denial(layer_find(&layer, keys[bound]), NULL);

		if (!answer.clause.key || clause_number(&answer.clause) >= least)
			continue;
		least = clause_number(&answer.clause);
		if (denial)
			*denial = layer_ruling(&layer, &answer);
	}
	return least;
}

uint64_t level_bound(const struct level *level, enum bound bound, struct ruling *denial)
{
	return least_bound(level, 1, bound, denial);
}

uint64_t policy_bound(const struct authority *a, enum bound bound, struct ruling *denial)
{
	return least_bound(a->levels, a->count, bound, denial);
}

/* An upload may be a whole tree, so one from above a labelled path counts too. */
static bool may_overlap(const struct clause *item, const void *path)
{
	char place[PATH_MAX];

	return !place_parse(path, place) || place_may_be_under(place, clause_text(item)) ||
	       place_may_be_under(clause_text(item), place);
}

uint32_t policy_labels(const struct authority *a, enum label_source source, const char *name)
{
	item_fits_fn *fits = source == LABELLED_UPLOAD ? may_overlap : is_name_in_any_case;
	uint32_t labels = 0;

	for_each_layer(layer, a->levels, a->count) {
		if (layer_search(&layer, CLAUSE_PRIVATE_VOLUMES + source, fits, name).key)
			labels |= LABEL_PRIVATE;
		if (layer_search(&layer, CLAUSE_UNTRUSTED_VOLUMES + source, fits, name).key)
			labels |= LABEL_UNTRUSTED;
	}
	return labels;
}

bool policy_audits_lightly(const struct authority *a)
{
	bool light = false;

	for_each_layer(layer, a->levels, a->count) {
		struct clause audit = layer_find(&layer, CLAUSE_AUDIT);

		if (audit.key && clause_number(&audit) == AUDIT_CHOICE_FULL)
			return false;
		light |= audit.key && layer.level->kind <= LEVEL_TENANT;
	}
	return light;
}

bool policy_has_commands(const struct authority *a)
{
	for_each_layer(layer, a->levels, a->count)
		if (layer_find(&layer, CLAUSE_COMMANDS).key ||
		    layer_find(&layer, CLAUSE_DAMAGED).key)
			return true;
	return false;
}

bool policy_passes_variable(const struct authority *a, const char *name)
{
	for_each_layer(layer, a->levels, a->count)
		if (layer_find(&layer, CLAUSE_COMMANDS).key &&
		    !layer_search(&layer, CLAUSE_ENV, is_name, name).key)
			return false;
	return true;
}

int policy_passed_variables(const struct authority *a, struct buf *names)
{
	for_each_layer(layer, a->levels, a->count) {
		struct cursor c = cursor_of(layer_find(&layer, CLAUSE_ENV).value);
		struct clause item;
		int r = 0;

		while (r == 0 && clause_next(&c, &item))
			if (policy_passes_variable(a, clause_text(&item)))
				r = buf_put_string(names, clause_text(&item));
		if (layer_find(&layer, CLAUSE_COMMANDS).key)
			return r;
	}
	return 0;
}

static int give_files(const struct layer *layer, files_fn *fn, void *arg)
{
	uint8_t room[POLICY_BYTES_MAX];
	struct span paths[ACCESSES];
	size_t used = 0;

	for (enum file_access access = 0; access < ACCESSES; access++) {
		struct cursor c = cursor_of(layer_find(layer, CLAUSE_FILES_READ + access).value);
		size_t start = used;

		for (struct clause item; clause_next(&c, &item); used += item.value.len)
			memcpy(room + used, item.value.data, item.value.len);
		paths[access] = span_of(room + start, used - start);
	}
	return fn(arg, paths);
}

int policy_each_files(const struct authority *a, files_fn *fn, void *arg)
{
	for_each_layer(layer, a->levels, a->count) {
		int r = layer_find(&layer, CLAUSE_FILES).key ? give_files(&layer, fn, arg) : 0;

		if (r != 0)
			return r;
	}
	return 0;
}
