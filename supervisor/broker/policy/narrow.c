#include "supervisor/broker/policy/narrow.h"

#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/tell.h"

static bool descendants_have_room(const struct broker *b, const struct standing *s,
				  struct refusal *obstacle)
{
	const struct list *tables[] = { &b->standings, &b->expected };

	for (size_t i = 0; s->is_parent && i < ARRAY_LEN(tables); i++)
		list_for_each(struct standing, other, tables[i])
			if (standing_descends_from(other, s) &&
			    standing_level_count(other) >= STANDING_LEVELS_MAX)
				return refuse(obstacle, REFUSED_INVALID,
					      "policy: a descendant of the sandbox has %d policies "
					      "already, which is the most",
					      STANDING_LEVELS_MAX);
	return true;
}

static void swap_levels(struct standing *a, struct standing *b)
{
	const struct standing was = *a;

	a->levels = b->levels;
	a->level_count = b->level_count;
	b->levels = was.levels;
	b->level_count = was.level_count;
}

static bool try_level(const struct broker *b, const struct standing *s, struct standing *trial,
		      struct span policy, struct refusal *obstacle)
{
	if (!trial)
		return refuse_no_memory(obstacle);
	return descendants_have_room(b, s, obstacle) && standing_narrow(trial, policy, obstacle);
}

void narrow_sandbox(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s)
{
	static struct broker_msg answer = { .type = BROKER_SANDBOX };
	cleanup_standing struct standing *standing = standing_hold(s->standing);
	cleanup_standing struct standing *trial = standing_copy(standing);
	struct operation narrowing = *op;
	struct refusal obstacle;

	if (!try_level(b, standing, trial, m->policy, &obstacle))
		narrowing.obstacle = &obstacle;
	if (!permit(b, m->id, &narrowing))
		return;
	swap_levels(standing, trial);
	if (!standing_keep(b, standing, &obstacle)) {
		swap_levels(standing, trial);
		narrowing.obstacle = &obstacle;
		permit(b, m->id, &narrowing);
		return;
	}
	s->ask_id = 0;
	life_review(b, s);
	answer.id = m->id;
	answer.sandbox = sandbox_shown(s);
	answer.sandbox.metadata = span_of(NULL, 0);
	if (standing->level_count > trial->level_count)
		standings_review(b, standing->maker.tenant);
	tell_gateway(b, &answer, NULL);
}
