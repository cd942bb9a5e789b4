#include "supervisor/broker/template/isolation.h"

#include "supervisor/broker/template/library.h"
#include "supervisor/broker/template/warmth.h"

static bool is_listed(const struct storage_rules *rules, const char *tenant)
{
	for (uint32_t i = 0; i < rules->isolated_count; i++)
		if (strcmp(rules->isolated[i], tenant) == 0)
			return true;
	return false;
}

uint64_t isolation_party(const struct broker *b, const char *tenant)
{
	return is_listed(&b->rules, tenant) ? text_hash(tenant) : 0;
}

void isolation_apply(const struct broker *b, const char *tenant, struct enlistment *order)
{
	uint64_t party = isolation_party(b, tenant);

	order->isolated = party != 0;
	order->party = party ?: order->party;
}

void isolation_review(struct broker *b, const struct storage_rules *next)
{
	bool same = next->isolated_count == b->rules.isolated_count;

	for (uint32_t i = 0; same && i < next->isolated_count; i++)
		same = strcmp(next->isolated[i], b->rules.isolated[i]) == 0;
	if (same)
		return;
	for_each_post(post, b)
	{
		struct post *held = post;

		if (held->order.warm == 0)
			continue;
		held->holders++;
		post_set_warm(b, held, 0);
		post_release(b, &held);
	}
	warmth_done(b);
	b->catalog.versions_changed = true;
}
