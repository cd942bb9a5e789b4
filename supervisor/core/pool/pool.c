#include "supervisor/core/pool/pool.h"

#include "lib/log.h"
#include "supervisor/core/jail/share.h"
#include "supervisor/core/pool/policy.h"

/* Each start is a fork. Between so many, core looks at its events again. */
#define DECISIONS_PER_TURN 8

static bool is_available(const struct slot *slot)
{
	return slot->template && (slot->state == SLOT_WARMING || slot->state == SLOT_WARM) &&
	       !slot->leaving;
}

int pool_init(struct pool *pool, int kvm, struct service *broker, struct error *err)
{
	pool->kvm = kvm;
	pool->broker = broker;
	list_init(&pool->roster.astir);
	enlisted_init(&pool->enlisted, &pool->templates, broker);
	return templates_init(&pool->templates, err);
}

/* Past the last template that is in use. Between the two kinds lie unused ones, without a plan. */
static uint32_t table_end(const struct pool *pool)
{
	return MAX(pool->templates.count, pool->enlisted.end);
}

/* A template that is not ready wants one slot of its own, to bake or to prove, and no others. */
static bool wants_one(const struct template *t)
{
	return t->stage == STAGE_BAKING || t->stage == STAGE_PROVING;
}

static bool can_start(const struct pool *pool, const struct template *t, uint64_t now_ms)
{
	if (t->recruit && t->stage == STAGE_BAKING)
		return enlisted_may_bake(&pool->enlisted, t, pool->cpus);
	return (wants_one(t) || t->stage == STAGE_READY) && now_ms >= t->slot_backoff.until_ms;
}

/* After the pool has shrunk, users' warm counts get only what the configuration's leave. */
static void survey_templates(const struct pool *pool, uint64_t now_ms, struct policy_input *in)
{
	uint64_t left_bytes = pool->plan->pool_bytes;

	for (uint32_t i = 0; i < in->template_count; i++) {
		const struct template *t = &pool->templates.at[i];

		in->templates[i] = (struct policy_template){ .can_start = false };
		if (t->stage == STAGE_UNUSED)
			continue;

		uint64_t cost = slot_cost_bytes(&t->plan->spec);
		uint32_t warm = t->recruit ? MIN(t->plan->warm, left_bytes / cost) : t->plan->warm;

		left_bytes -= MIN(warm * cost, left_bytes);
		in->templates[i] = (struct policy_template){
			.cost_bytes = cost,
			.warm_target = t->stage == STAGE_READY ? warm : 0,
			.can_start = can_start(pool, t, now_ms),
			.baking = wants_one(t) && !t->recruit,
			.warm_extra = t->stage == STAGE_READY ? t->surge.extra : 0,
			.yields = wants_one(t) && t->recruit,
		};
		if (in->templates[i].baking)
			in->demands[in->demand_count++] = i;
	}
}

/* An enlisted template's own slot has the turn of its first request, or else the last. */
static void survey_queue(const struct pool *pool, struct policy_input *in)
{
	const struct waiting_revival *oldest = pool->revivals.at;

	in->revival_bytes = pool->revivals.count > 0 ? revival_cost_bytes(&oldest->order) : 0;
	in->revival_turn = in->demand_count;
	for (uint32_t i = 0; i < pool->queue_count; i++) {
		uint32_t t = pool->queue[i];

		if (t < in->template_count &&
		    (pool->templates.at[t].stage == STAGE_READY || in->templates[t].yields)) {
			in->demands[in->demand_count++] = t;
			in->templates[t].yields = false;
		}
		if (i < oldest->ahead)
			in->revival_turn = in->demand_count;
	}
	for (uint32_t t = TEMPLATES_MAX; t < in->template_count; t++)
		if (in->templates[t].yields)
			in->demands[in->demand_count++] = t;
}

/* Whether a request waits for a slot, and not for a bake, which may take minutes. */
static bool is_pressed(const struct pool *pool)
{
	for (uint32_t i = 0; i < pool->queue_count; i++)
		if (pool->templates.at[pool->queue[i]].stage == STAGE_READY)
			return true;
	return false;
}

static void survey(const struct pool *pool, uint64_t now_ms, struct policy_input *in)
{
	uint64_t budget = pool->plan->pool_bytes, held_bytes = pool->roster.resting_bytes;

	in->free_slots = SLOTS_MAX - pool->roster.resting;
	in->unkept_bytes = budget - MIN(pool->roster.resting_kept_bytes, budget);
	in->leaving_bytes = in->warming = in->young = in->demand_count = 0;
	in->cpus = pool->cpus;
	in->template_count = table_end(pool);
	survey_templates(pool, now_ms, in);
	survey_queue(pool, in);
	for_each_astir(slot, pool) {
		in->free_slots--;
		held_bytes += slot->cost_bytes;
		in->leaving_bytes += slot->leaving ? slot->cost_bytes : 0;
		if (slot->record_fd >= 0)
			in->unkept_bytes -= MIN(slot->cost_bytes, in->unkept_bytes);
		in->warming += slot_is_starting(slot, now_ms);
		in->young += slot_is_young(slot, now_ms);
		if (is_available(slot))
			in->templates[template_index(pool, slot)].available++;
	}
	/* After the budget was lowered, what leaves first only makes up for the excess. */
	in->free_bytes = budget - MIN(held_bytes, budget);
	in->leaving_bytes -= MIN(in->leaving_bytes, held_bytes - MIN(held_bytes, budget));
}

static void start(struct pool *pool, struct slot_order order)
{
	while (pool->slots[order.index].roster)
		order.index++;
	order.serial = ++pool->slots_made * SLOTS_MAX + order.index;
	order.node_name = pool->plan->name;
	order.kvm = pool->kvm;
	order.broker = pool->broker;
	order.templates = &pool->templates;
	order.roster = &pool->roster;
	pool->slots_end = MAX(pool->slots_end, order.index + 1);
	slot_start(&pool->slots[order.index], &order);
}

static void start_from_template(struct pool *pool, struct template *t, bool urgent)
{
	if (t->recruit && t->stage == STAGE_BAKING)
		enlisted_begin_bake(&pool->enlisted, t);
	start(pool,
	      (struct slot_order){ .template = t,
				   .urgent = urgent,
				   .rehearse = t->stage != STAGE_READY || !is_pressed(pool) });
}

static void start_from_save(struct pool *pool)
{
	const struct revival oldest = pool->revivals.at[0].order;

	revivals_remove(&pool->revivals, oldest.token);
	start(pool, (struct slot_order){ .revival = &oldest, .urgent = true });
}

/* The broker may be handing the slot out at this moment, so only the broker can give it up. */
static void reclaim(struct pool *pool, struct slot *slot)
{
	struct core_msg m;

	m.type = CORE_RECLAIM;
	m.slot.serial = slot->serial;
	slot->leaving = true;
	slot->offered = false;
	service_send(pool->broker, &m, NULL);
}

static void let_go(struct pool *pool, struct slot *slot)
{
	if (slot->offered)
		reclaim(pool, slot);
	else
		slot_end(slot);
}

/* The newest has had the least work put into it. */
static void evict(struct pool *pool, const struct template *t)
{
	struct slot *newest = NULL;

	for_each_astir(slot, pool)
		if (slot->template == t && is_available(slot) &&
		    (!newest || slot->serial > newest->serial))
			newest = slot;
	if (newest)
		let_go(pool, newest);
}

/* Ends the unused slots that no longer match their template, or with all_of_them every one. */
static void drop_stale(struct pool *pool, bool all_of_them)
{
	for_each_astir(slot, pool) {
		if (!is_available(slot))
			continue;

		enum template_stage stage = slot->template->stage;

		if (stage == STAGE_UNUSED || stage == STAGE_UNKNOWN || stage == STAGE_FAILED ||
		    (all_of_them && slot->mode != VMM_BAKE))
			let_go(pool, slot);
	}
}

static void limit_disks(struct pool *pool)
{
	struct error err;

	for_each_slot(slot, pool)
		if (slot->state != SLOT_ENDING && share_limit_disk(slot->cgroup, &err) < 0)
			log_line("the sandbox %s: %s", slot->sandbox, err.text);
}

void pool_set_plan(struct pool *pool, const struct plan *plan, uint32_t cpus)
{
	/* Sandboxes bear the node's name. And a smaller budget is refilled from nothing. */
	bool afresh = pool->plan && (strcmp(plan->name, pool->plan->name) != 0 ||
				     plan->pool_bytes < pool->plan->pool_bytes);

	if (pool->plan && (plan->disk.bytes_per_s != pool->plan->disk.bytes_per_s ||
			   plan->disk.operations_per_s != pool->plan->disk.operations_per_s))
		limit_disks(pool);
	templates_set_plan(&pool->templates, plan);
	pool->plan = plan;
	pool->cpus = cpus;
	drop_stale(pool, afresh);
}

int pool_begin_selftest(struct pool *pool, struct error *err)
{
	int r = templates_begin_selftest(&pool->templates, pool->plan, err);

	drop_stale(pool, false);
	return r;
}

static void offer(struct pool *pool, struct slot *slot)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = slot_lend(slot, &fds);
	struct core_msg m;

	m.type = CORE_OFFER;
	m.slot.serial = slot->serial;
	m.slot.template = template_index(pool, slot);
	m.slot.token = enlisted_token(slot->template);
	m.slot.booted = slot->mode == VMM_BOOT;
	memcpy(m.slot.sandbox, slot->sandbox, sizeof(m.slot.sandbox));
	if (r < 0)
		log_line("offer a slot to the broker: %s", strerror(-r));
	slot->offered = r == 0 && service_send(pool->broker, &m, &fds);
	if (!slot->offered)
		slot_end(slot);
}

static void hand_over_revived(struct pool *pool, struct slot *slot)
{
	static struct core_msg m = { .type = CORE_REVIVED };
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = slot_lend(slot, &fds);

	m.slot.token = slot->revival.token;
	m.slot.serial = slot->serial;
	memcpy(m.slot.sandbox, slot->sandbox, sizeof(m.slot.sandbox));
	slot->answer_due = false;
	if (r < 0)
		slot_tell_not_revived(pool->broker, m.slot.token, strerror(-r));
	if (r == 0 && service_send(pool->broker, &m, &fds))
		slot_mark_busy(slot);
	else
		slot_end(slot);
}

static void tend_templates_slot(struct pool *pool, struct slot *slot)
{
	bool ready = slot->template->stage == STAGE_READY;

	/* What came from a bake that is being replaced must not stand in for the new one's slot. */
	if (!ready && slot->mode != VMM_BAKE && slot->template->stage != STAGE_PROVING &&
	    is_available(slot))
		let_go(pool, slot);
	else if (slot->state == SLOT_WARM && !slot->lent && pool->broker->serving)
		offer(pool, slot);
	else if (slot->state == SLOT_ENDING && slot->offered)
		reclaim(pool, slot);
	if (slot->state == SLOT_WARMING && ready && is_pressed(pool))
		slot_hurry(slot, true);
}

/* Returns when to call again. */
static uint64_t tend_slot(struct pool *pool, struct slot *slot, bool awaited, uint64_t now_ms,
			  uint32_t *egress_starts)
{
	if (slot->template)
		tend_templates_slot(pool, slot);
	else if (slot->state == SLOT_WARM)
		hand_over_revived(pool, slot);
	if (slot->state == SLOT_ENDING && awaited)
		slot_hurry(slot, false);

	uint64_t next_ms = slot_tend(slot, now_ms);

	if (slot->state != SLOT_BUSY)
		return next_ms;
	if (pool->closing)
		slot_finish(slot);

	uint64_t egress_ms = egress_tend(slot, now_ms, egress_starts);

	if (MIN(next_ms, egress_ms) == NEVER)
		slot_rest(slot);
	return MIN(next_ms, egress_ms);
}

/* Returns when to call again. A template that is to have no warm slots earns none. */
static uint64_t tend_surges(struct pool *pool, uint64_t now_ms)
{
	uint64_t next_ms = NEVER;

	for (struct template *t = pool->templates.at; t < pool->templates.at + table_end(pool);
	     t++) {
		if (t->stage == STAGE_UNUSED)
			continue;

		uint64_t due_ms = surge_tend(&t->surge, t->plan->warm ? pool->plan->extra_warm : 0,
					     now_ms);

		next_ms = MIN(next_ms, due_ms);
	}
	return next_ms;
}

/* Returns whether more may be due. */
static bool decide(struct pool *pool, uint64_t now_ms, struct policy_input *in)
{
	for (int i = 0; i < DECISIONS_PER_TURN; i++) {
		survey(pool, now_ms, in);

		struct decision d = policy_decide(in);
		struct template *t = &pool->templates.at[d.template];

		if (d.action == DO_NOTHING)
			return i > 0;
		if (d.action == DO_EVICT)
			evict(pool, t);
		else if (d.action == DO_REVIVE)
			start_from_save(pool);
		else
			start_from_template(pool, t, d.action == DO_START_NOW);
	}
	return true;
}

uint64_t pool_tend(struct pool *pool, uint64_t now_ms)
{
	static struct policy_input in;

	if (!pool->plan)
		return NEVER;

	uint64_t next_ms = templates_tend(&pool->templates, now_ms);
	uint64_t due_ms = tend_surges(pool, now_ms), token;
	uint32_t egress_starts = DECISIONS_PER_TURN;
	struct error why;

	next_ms = MIN(next_ms, due_ms);
	due_ms = enlisted_tend(&pool->enlisted, now_ms);
	next_ms = MIN(next_ms, due_ms);
	while (revivals_take_unfit(&pool->revivals, pool->plan->pool_bytes, &token, &why))
		slot_tell_not_revived(pool->broker, token, why.text);
	survey(pool, now_ms, &in);
	for_each_astir(slot, pool) {
		due_ms = tend_slot(pool, slot, in.demand_count > 0 || in.revival_bytes > 0, now_ms,
				   &egress_starts);
		next_ms = MIN(next_ms, due_ms);
	}
	/* After any decision, look again at once: it may have set a timer or failed a template. */
	return !pool->closing && decide(pool, now_ms, &in) ? now_ms : next_ms;
}

void pool_close(struct pool *pool)
{
	pool->closing = true;
	for_each_slot(slot, pool) {
		slot_rouse(slot);
		/* Once it has this one, the broker removes the save. */
		if (slot->answer_due)
			slot_end(slot);
		else if (is_available(slot))
			let_go(pool, slot);
	}
}

uint32_t pool_busy(const struct pool *pool)
{
	uint32_t count = 0;

	for_each_slot(slot, pool)
		count += slot->state == SLOT_BUSY;
	return count;
}
