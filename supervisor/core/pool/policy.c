#include "supervisor/core/pool/policy.h"

#include "lib/util.h"

static const struct decision nothing = { .action = DO_NOTHING };

static bool fits(const struct policy_input *in, uint64_t cost)
{
	return in->free_slots > 0 && cost <= in->free_bytes;
}

/* Long-lived sandboxes may last for days, and nothing else would start for as long. */
static bool may_be_passed(const struct policy_input *in, uint32_t t)
{
	const struct policy_template *template = &in->templates[t];

	return !template->can_start || (template->yields && !fits(in, template->cost_bytes)) ||
	       (template->baking && template->cost_bytes > in->unkept_bytes);
}

static uint32_t over(uint32_t count, uint32_t floor)
{
	return count - MIN(count, floor);
}

/*
 * Evicts only if that can make enough room; else there is a wait for sandboxes to end. Extra slots go
 * first, and the others only for a request.
 */
static struct decision make_room(const struct policy_input *in, uint64_t cost,
				 const uint32_t *wanted, bool for_request)
{
	uint64_t coming = in->free_bytes + in->leaving_bytes, spare = 0, most = 0;
	struct decision evict = nothing;

	if (coming >= cost && (in->free_slots > 0 || in->leaving_bytes > 0))
		return nothing;
	for (uint32_t i = 0; i < in->template_count; i++) {
		const struct policy_template *other = &in->templates[i];
		uint32_t extra = over(other->available, MAX(wanted[i], other->warm_target));
		uint32_t unwanted = for_request ? over(other->available, wanted[i]) : extra;
		uint64_t rank = (uint64_t)extra << 32 | unwanted;

		spare += unwanted * other->cost_bytes;
		if (rank > most) {
			most = rank;
			evict = (struct decision){ DO_EVICT, i };
		}
	}
	return coming + spare >= cost ? evict : nothing;
}

/* The template that has the fewest goes first. */
static struct decision refill(const struct policy_input *in, bool with_extra)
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
		uint32_t target = t->warm_target + (with_extra ? t->warm_extra : 0);

		if (t->can_start && t->available < MIN(target, fewest) && fits(in, t->cost_bytes)) {
			fewest = t->available;
			best = (struct decision){ DO_REFILL, i };
		}
	}
	return best;
}

/* For when no request lacks a slot. */
static struct decision keep_warm(const struct policy_input *in, const uint32_t *wanted)
{
	bool all_met = true;

	for (uint32_t i = 0; i < in->template_count; i++) {
		const struct policy_template *t = &in->templates[i];

		if (t->available > MAX(t->warm_target + t->warm_extra, wanted[i]))
			return (struct decision){ DO_EVICT, i };
		if (!t->can_start || t->available >= t->warm_target)
			continue;
		all_met = false;

		struct decision evict = make_room(in, t->cost_bytes, wanted, false);

		if (evict.action != DO_NOTHING)
			return evict;
	}
	return refill(in, all_met);
}

struct decision policy_decide(const struct policy_input *in)
{
	uint32_t wanted[TABLE_MAX] = { 0 };
	uint32_t turn = in->revival_bytes > 0 ? in->revival_turn : UINT32_MAX;
	struct decision start = { DO_REVIVE, 0 };
	uint64_t cost = in->revival_bytes;

	/* Nothing passes the oldest unmet request, or small sandboxes would starve a large one. */
	for (uint32_t i = 0; i < in->demand_count; i++) {
		uint32_t t = in->demands[i];

		if (++wanted[t] > in->templates[t].available && !may_be_passed(in, t) && i < turn) {
			turn = i;
			start = (struct decision){ DO_START_NOW, t };
			cost = in->templates[t].cost_bytes;
		}
	}
	if (turn == UINT32_MAX)
		return keep_warm(in, wanted);
	if (!fits(in, cost))
		return make_room(in, cost, wanted, true);
	return in->warming < 2 * in->cpus ? start : nothing;
}
