/* The pool's side of the broker: what it says of slots, templates and its queue, and its restarts. */
#include "supervisor/core/pool/pool.h"

static uint32_t warm_slots_of(const struct pool *pool, const struct template *t)
{
	uint32_t count = 0;

	for_each_astir(slot, pool)
		count += slot->template == t && slot->offered;
	return count;
}

/* Slot and request go in one step, or the pool would see a lack or a surplus that is not there. */
static void take(struct pool *pool, struct slot *slot)
{
	uint32_t *queue = pool->queue, at = 0;

	slot_mark_busy(slot);
	while (at < pool->queue_count && queue[at] != template_index(pool, slot))
		at++;

	bool waited = at < pool->queue_count;

	surge_note_taken(&slot->template->surge, waited, warm_slots_of(pool, slot->template),
			 monotonic_ms());
	if (waited) {
		memmove(&queue[at], &queue[at + 1], (--pool->queue_count - at) * sizeof(*queue));
		revivals_move_up(&pool->revivals, at, 1);
	}
	if (slot->template->recruit)
		slot->template = &pool->dismissed;
}

/* None of its slots is busy, and the broker has let go of the others. */
static void dismiss(struct pool *pool, struct template *t)
{
	if (!t->recruit)
		return;
	for_each_astir(slot, pool) {
		if (slot->template != t)
			continue;
		slot->template = &pool->dismissed;
		slot->offered = false;
		slot_end(slot);
	}
	enlisted_remove(&pool->enlisted, t);
}

static void enlist(struct pool *pool, const struct enlistment *order)
{
	struct template *t = &pool->templates.at[order->index];

	if (enlisted_token(t) != order->token)
		dismiss(pool, t);
	enlisted_put(&pool->enlisted, order);
}

/* One that the broker has been given, or NULL. */
static struct slot *find_lent(struct pool *pool, uint64_t serial)
{
	struct slot *slot = &pool->slots[serial % SLOTS_MAX];

	return slot->roster && slot->serial == serial && slot->lent ? slot : NULL;
}

/* For one that ended while the broker's word of it was on its way. Known until its place is used again. */
static const char *why_lost(const struct pool *pool, uint64_t serial, const char *otherwise)
{
	const struct slot *slot = &pool->slots[serial % SLOTS_MAX];

	return slot->serial == serial && slot->problem[0] ? slot->problem : otherwise;
}

static void enqueue_revival(struct pool *pool, const struct revival *order)
{
	struct error err;

	if (pool->kvm < 0 || pool->closing)
		slot_tell_not_revived(pool->broker, order->token,
				      pool->closing ? "the node is shutting down" :
						      "the node has no KVM");
	else if (revivals_add(&pool->revivals, order, pool->queue_count, &err) < 0)
		slot_tell_not_revived(pool->broker, order->token, err.text);
}

static void give_up_revival(struct pool *pool, uint64_t token)
{
	revivals_remove(&pool->revivals, token);
	for_each_astir(slot, pool)
		if (slot->answer_due && slot->revival.token == token)
			slot_end(slot);
}

/* The lease came with the message, so core cannot have seen it close before this. */
static void keep(struct pool *pool, uint64_t serial, struct channel_fds *fds)
{
	struct slot *slot = find_lent(pool, serial);

	if (slot && slot->state == SLOT_BUSY)
		slot_keep(slot, take_fd(&fds->fd[0]));
	else
		slot_tell_gone(pool->broker, serial, why_lost(pool, serial, "its vmm had ended"));
}

bool pool_heard(struct pool *pool, const struct core_msg *m, struct channel_fds *fds)
{
	if (m->type == CORE_TAKEN || m->type == CORE_END) {
		struct slot *slot = find_lent(pool, m->slot.serial);

		if (slot && m->type == CORE_END)
			slot_end(slot);
		else if (slot && slot->template && slot->template != &pool->dismissed)
			take(pool, slot);
		return true;
	}
	if (m->type == CORE_KEEP && (fds->count == 1 || fds->count == 2)) {
		keep(pool, m->slot.serial, fds);
		return true;
	}
	if (m->type == CORE_WISH && fds->count == 1) {
		struct slot *slot = find_lent(pool, m->slot.serial);

		if (slot)
			slot_set_wish(slot, &fds->fd[0]);
		return true;
	}
	if (m->type == CORE_STANDING && fds->count == 1) {
		struct slot *slot = find_lent(pool, m->slot.serial);

		if (!slot || !slot_set_standing(slot, &fds->fd[0]))
			slot_tell_ended(pool->broker, m->slot.serial,
					why_lost(pool, m->slot.serial, ""));
		return true;
	}
	if (m->type == CORE_REVIVE) {
		enqueue_revival(pool, &m->revival);
		return true;
	}
	if (m->type == CORE_GIVE_UP) {
		give_up_revival(pool, m->slot.token);
		return true;
	}
	if (m->type == CORE_ENLIST) {
		enlist(pool, &m->enlistment);
		return true;
	}
	if (m->type == CORE_DISMISS) {
		dismiss(pool, &pool->templates.at[m->slot.template]);
		return true;
	}
	if (m->type != CORE_QUEUE)
		return false;
	for (uint32_t i = 0; i < m->queue.count; i++)
		if (m->queue.templates[i] >= pool->templates.count &&
		    m->queue.templates[i] < TEMPLATES_MAX)
			return false;
	/* It does not say which have left. Those that time out are the oldest. */
	revivals_move_up(&pool->revivals, 0,
			 pool->queue_count - MIN(m->queue.count, pool->queue_count));
	pool->queue_count = m->queue.count;
	memcpy(pool->queue, m->queue.templates, m->queue.count * sizeof(*pool->queue));
	return true;
}

static void tell_standing(const struct slot *slot)
{
	static struct core_msg m = { .type = CORE_STANDING };
	int wish = slot->egress.wish_fd;

	m.slot.serial = slot->serial;
	if (slot->standing_fd >= 0)
		service_send(slot->broker, &m,
			     &(struct channel_fds){ { slot->standing_fd, wish },
						    wish < 0 ? 1 : 2 });
}

void pool_broker_started(struct pool *pool)
{
	static struct core_msg m = { .type = CORE_KEPT };

	for_each_slot(slot, pool)
		tell_standing(slot);
	for_each_slot(slot, pool) {
		int wish = slot->egress.wish_fd;
		struct channel_fds fds = { { slot->record_fd, slot->door_fd, wish },
					   wish < 0 ? 2 : 3 };

		m.slot.serial = slot->serial;
		if (slot->record_fd >= 0)
			service_send(pool->broker, &m, &fds);
	}
	for_each_slot(slot, pool)
		egress_link(slot);
}

void pool_broker_ended(struct pool *pool)
{
	pool->queue_count = pool->revivals.count = 0;
	for_each_enlisted(t, &pool->enlisted) dismiss(pool, t);
	for_each_astir(slot, pool)
		if (slot->answer_due)
			slot_end(slot);
}
