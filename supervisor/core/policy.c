#include "supervisor/core/policy.h"

#include "lib/util.h"

static const struct decision nothing = { .action = DO_NOTHING };

static bool fits(const struct policy_input *in, uint32_t t)
{
	return in->free_slots > 0 && in->templates[t].cost_bytes <= in->free_bytes;
}

/* Long-lived sandboxes may last for days, and nothing else would start for as long. */
static bool may_be_passed(const struct policy_input *in, uint32_t t)
{
	const struct policy_template *template = &in->templates[t];

	return !template->can_start ||
	       (template->baking && template->cost_bytes > in->unkept_bytes);
}

/* Evicts only if that can make enough room; else the request must wait for sandboxes to end. */
static struct decision make_room(const struct policy_input *in, uint32_t t, const uint32_t *wanted)
{
	uint64_t coming = in->free_bytes + in->leaving_bytes, spare = 0;
	uint64_t cost = in->templates[t].cost_bytes;
	struct decision evict = nothing;
	uint32_t most = 0;

	if (coming >= cost && (in->free_slots > 0 || in->leaving_bytes > 0))
		return nothing;
	for (uint32_t i = 0; i < in->template_count; i++) {
		const struct policy_template *other = &in->templates[i];
		uint32_t unwanted = other->available - MIN(other->available, wanted[i]);

		spare += unwanted * other->cost_bytes;
		if (unwanted > most) {
			most = unwanted;
			evict = (struct decision){ DO_EVICT, i };
		}
	}
	return coming + spare >= cost ? evict : nothing;
}

/* The template that is furthest from its warm count goes first. */
static struct decision refill(const struct policy_input *in)
{
	struct decision best = nothing;
	uint32_t fewest = UINT32_MAX;

	/*
	 * Half the CPUs, so that a slot is ready soon and requests find the rest free. Young runs count
	 * too: even idle work takes caches, locks and sibling threads from them.
	 */
	uint32_t share = MAX(in->cpus / 2, 1);

	if (in->warming >= share)
		return nothing;
	if (in->warming + in->young >= share)
		fewest = 1; /* only for a template that has run out */
	for (uint32_t i = 0; i < in->template_count; i++) {
		const struct policy_template *t = &in->templates[i];

		if (t->can_start && t->available < MIN(t->warm_target, fewest) && fits(in, i)) {
			fewest = t->available;
			best = (struct decision){ DO_REFILL, i };
		}
	}
	return best;
}

struct decision policy_decide(const struct policy_input *in)
{
	uint32_t wanted[TEMPLATES_MAX] = { 0 };
	uint32_t unmet = TEMPLATES_MAX;

	for (uint32_t i = 0; i < in->demand_count; i++) {
		uint32_t t = in->demands[i];

		if (++wanted[t] > in->templates[t].available && !may_be_passed(in, t) &&
		    unmet == TEMPLATES_MAX)
			unmet = t;
	}
	/* Nothing passes the oldest unmet request, or small sandboxes would starve a large one. */
	if (unmet < TEMPLATES_MAX && !fits(in, unmet))
		return make_room(in, unmet, wanted);
	if (unmet < TEMPLATES_MAX)
		return in->warming < 2 * in->cpus ? (struct decision){ DO_START_NOW, unmet } :
						    nothing;
	for (uint32_t i = 0; i < in->template_count; i++)
		if (in->templates[i].available > MAX(in->templates[i].warm_target, wanted[i]))
			return (struct decision){ DO_EVICT, i };
	return refill(in);
}
