/* The pool as the status tells of it. */
#include "supervisor/core/pool/pool.h"

void pool_status(const struct pool *pool, struct node_status *status)
{
	static struct plan none;
	const struct plan *plan = pool->plan ?: &none;

	memcpy(status->default_template, plan->templates[plan->default_template].name,
	       sizeof(status->default_template));
	status->pool_bytes = plan->pool_bytes;
	status->reserved_bytes = status->revived_bytes = status->enlisted_bytes = 0;
	memset(status->enlisted, 0, sizeof(status->enlisted));
	memset(status->revived, 0, sizeof(status->revived));
	for (uint32_t i = 0; i < pool->revivals.count; i++)
		status->revived_bytes += revival_cost_bytes(&pool->revivals.at[i].order);
	status->queued = pool->queue_count + pool->revivals.count;
	status->queue_timeout_ms = plan->queue_timeout_ms;
	status->template_count = pool->templates.count;
	for (uint32_t i = 0; i < status->template_count; i++) {
		const struct template *t = &pool->templates.at[i];
		struct template_status *out = &status->templates[i];

		*out = (struct template_status){
			.state = template_state(t),
			.cpus = t->plan->spec.cpus,
			.memory_bytes = t->plan->spec.memory_bytes,
			.disk_bytes = t->plan->spec.disk_bytes,
			.warm_target = t->plan->warm,
			.warm_extra = MIN(t->surge.extra, t->plan->warm ? plan->extra_warm : 0),
		};
		memcpy(out->name, t->plan->name, sizeof(out->name));
		if (out->state == TEMPLATE_FAILED)
			memcpy(out->problem, t->problem, sizeof(out->problem));
	}
	for_each_slot(slot, pool) {
		status->reserved_bytes += slot->cost_bytes;
		if (!slot->template) {
			status->revived[slot->state]++;
			status->revived_bytes += slot->state == SLOT_ENDING ? 0 : slot->cost_bytes;
		} else if (slot->template->recruit || slot->template == &pool->dismissed) {
			status->enlisted[slot->state]++;
			if (slot->state == SLOT_BUSY || (slot->mode == VMM_BAKE && !slot->leaving))
				status->enlisted_bytes += slot->cost_bytes;
		} else {
			status->templates[template_index(pool, slot)].slots[slot->state]++;
		}
	}
}
