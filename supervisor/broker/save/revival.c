#include "supervisor/broker/save/revival.h"

#include "lib/clock.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/template/isolation.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/fairness.h"
#include "supervisor/broker/policy/labels.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"

#define REVIEW_AGAIN_MS 1000
/* For the vmm that a pause has just ended to let go of a volume. */
#define WRITER_WAIT_MS 20000
/* Longer than core gives a slot to warm up. */
#define REVIVAL_MAX_MS (360 * 1000ULL)

#define OFFER_OF_DISK "it can be booted from its disk instead (kiln resume --from-disk)"

static void release(struct broker *b, struct change *c)
{
	static struct core_msg m = { .type = CORE_GIVE_UP };
	struct revival_change *r = (struct revival_change *)c;

	m.slot.token = r->token;
	if (r->token)
		tell_core(b, &m, NULL);
	close_fd(&r->lease);
	close_fd(&r->door);
	record_done(&r->record);
	standing_withdraw(b, c->op.standing);
}

/* Whether it has ended, or has failed at what it last asked of the depot. */
static bool stops(struct broker *b, struct revival_change *r)
{
	struct change *c = &r->change;

	if (change_stops(b, c))
		return true;
	if (c->failed)
		change_fail(b, c, &c->failure);
	else if (r->is_wanted && !r->is_wanted(b, r))
		change_end(b, c);
	else
		return false;
	return true;
}

static void attach_next(struct broker *b, struct change *c);

static void opened(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;
	const struct volume_mount *v = &r->record.sandbox->record.mounts.at[r->bay];
	const struct vmm_msg m = { VMM_ATTACH, .attach = { r->bay, v->mode == VOLUME_WRITABLE } };

	if (stops(b, r))
		return;
	if (c->fds.count != 1 || channel_send(r->door, vmm_msg_fields, &m, &c->fds) < 0) {
		refuse(&c->failure, REFUSED_FAILED, "the sandbox did not take its volume %s",
		       v->name);
		change_fail(b, c, &c->failure);
		return;
	}
	channel_fds_done(&c->fds);
	r->bay++;
	change_go(b, c, attach_next);
}

static void take_labels(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;

	if (stops(b, r))
		return;

	enum intake intake = labels_revive(b, c->op.standing, &c->failure);

	if (intake == INTAKE_DONE)
		change_go(b, c, r->arrived);
	else if (intake == INTAKE_REFUSED)
		change_fail(b, c, &c->failure);
}

static void attach_next(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;
	const struct volume_mounts *mounts = &r->record.sandbox->record.mounts;
	struct depot_msg m = { .type = DEPOT_OPEN, .access = ACCESS_BAY, .bay = r->bay };

	if (stops(b, r))
		return;
	if (r->bay == mounts->count) {
		change_go(b, c, take_labels);
		return;
	}
	if (!change_may_ask(b))
		return;
	memcpy(m.item.id, c->item, sizeof(m.item.id));
	if (mounts->at[r->bay].mode == VOLUME_WRITABLE) {
		memcpy(m.item.id, mounts->at[r->bay].id, sizeof(m.item.id));
		m.access = ACCESS_WRITE;
		m.wait_ms = WRITER_WAIT_MS;
	}
	change_ask(b, c, &m, NULL, opened);
}

static uint64_t cost_of(const struct revival_change *r)
{
	const struct sandbox_record *record = &r->record.sandbox->record;

	return size_cost_bytes(record->memory_bytes, record->cpus);
}

static void await_core(struct broker *b, struct change *c);

/* Core counts all that wait as needed, and serves those that came later after this one. */
static bool has_room(const struct broker *b, const struct revival_change *r)
{
	uint64_t needed_bytes = node_busy_bytes(&b->node), later_bytes = 0;

	list_for_each(struct change, c, &b->changes.list)
		if (c->step == await_core && ((struct revival_change *)c)->token > r->token)
			later_bytes += cost_of((struct revival_change *)c);
	return needed_bytes <= b->node.pool_bytes + later_bytes;
}

/* As in the queue, the time limit is for a wait for room. */
static void await_core(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;
	uint64_t now_ms = monotonic_ms();

	if (stops(b, r))
		return;
	if (now_ms >= c->not_before_ms) {
		if (!change_has_status(b, c))
			return;
		if (!has_room(b, r) || now_ms - r->since_ms >= REVIVAL_MAX_MS) {
			refuse(&c->failure, REFUSED_POOL_FULL,
			       "the pool is full: no room for a sandbox of %llu MiB came free in %llu ms "
			       "(the node's pool.memory and pool.queue_timeout set this)",
			       r->record.sandbox->record.memory_bytes / MIB,
			       (unsigned long long)(now_ms - r->since_ms));
			change_fail(b, c, &c->failure);
			return;
		}
		c->status_token = 0;
		c->not_before_ms = now_ms + REVIEW_AGAIN_MS;
	}
	change_due(b, c->not_before_ms);
}

void revival_heard(struct broker *b, const struct core_msg *m, struct channel_fds *fds)
{
	list_for_each(struct change, c, &b->changes.list) {
		struct revival_change *r = (struct revival_change *)c;
		const char *why = m->slot.why;

		if (c->step != await_core || r->token != m->slot.token)
			continue;
		r->token = 0;
		b->stirred = true;
		c->failed = fds->count != 2;
		if (!c->failed) {
			r->serial = m->slot.serial;
			r->lease = take_fd(&fds->fd[0]);
			r->door = take_fd(&fds->fd[1]);
			memcpy(r->sandbox, m->slot.sandbox, sizeof(r->sandbox));
		} else if (strncmp(why, PROBLEM_OTHER_CPU, strlen(PROBLEM_OTHER_CPU)) != 0) {
			refuse(&c->failure, REFUSED_FAILED,
			       "the save is whole, but did not start: %s", why);
		} else if (c->sandbox[0]) {
			refuse(&c->failure, REFUSED_OTHER_CPU, "%s; " OFFER_OF_DISK, why);
		} else {
			refuse(&c->failure, REFUSED_OTHER_CPU, "%s", why);
		}
		change_go(b, c, attach_next);
		return;
	}
}

static uint32_t count_waiting(const struct broker *b)
{
	uint32_t count = 0;

	list_for_each(struct change, c, &b->changes.list)
		count += c->step == await_core;
	return count;
}

/* Returns false while it waits for room in a quota. If there will be none, the change is to fail. */
static bool knows_its_share(struct broker *b, struct revival_change *r)
{
	struct change *c = &r->change;
	enum share share = fairness_let_in(b, c->op.standing, &c->failure);

	r->since_ms = r->since_ms ?: monotonic_ms();
	if (share == SHARE_AWAITED && monotonic_ms() < r->since_ms + b->node.queue_timeout_ms &&
	    fairness_lets_wait(b, c->op.standing, &c->failure)) {
		change_due(b, r->since_ms + b->node.queue_timeout_ms);
		return false;
	}
	c->failed = share != SHARE_FITS;
	return true;
}

static void ask_core(struct broker *b, struct change *c);

/* Of the tenant's, up to most: those that core has, and those that were there first and have yet to ask. */
static uint32_t count_ahead(const struct broker *b, const struct change *own, uint32_t most)
{
	bool is_older = true;
	uint32_t count = 0;

	list_for_each(struct change, c, &b->changes.list) {
		is_older &= c != own;
		count += (c->step == await_core || (c->step == ask_core && is_older)) &&
			 strcmp(c->peer.tenant, own->peer.tenant) == 0;
		if (count == most)
			return most;
	}
	return count;
}

/*
 * Core serves them in order of arrival, and starts two for each CPU at once. It gets no more than that
 * of one tenant's, so that others' requests do not wait behind the rest.
 */
static bool has_turn(const struct broker *b, const struct change *c)
{
	uint32_t most = MIN(MAX(2 * b->node.machine.cpus, REVIVAL_TURN_MIN), REVIVALS_MAX / 4);

	return count_ahead(b, c, most) < most;
}

static bool refuse_full(struct refusal *obstacle)
{
	return refuse(obstacle, REFUSED_POOL_FULL,
		      "the pool is full, and so is its queue of %d saves", REVIVALS_MAX);
}

static void ask_core(struct broker *b, struct change *c)
{
	static struct core_msg m = { .type = CORE_REVIVE };
	struct revival_change *r = (struct revival_change *)c;
	const struct sandbox_record *record = &r->record.sandbox->record;

	if (stops(b, r) || !has_turn(b, c))
		return;
	if (count_waiting(b) >= REVIVALS_MAX)
		c->failed = !refuse_full(&c->failure);
	if (stops(b, r))
		return;
	m.revival = (struct revival){ .token = r->token = ++b->changes.last_token,
				      .renamed = r->record.renamed || !c->sandbox[0],
				      .from_disk = r->from_disk,
				      .cpus = record->cpus,
				      .memory_bytes = record->memory_bytes,
				      .disk_bytes = record->disk_bytes,
				      .isolated_party = isolation_party(b, c->peer.tenant) };
	memcpy(m.revival.save, c->item, sizeof(m.revival.save));
	memcpy(m.revival.sandbox, c->sandbox, sizeof(m.revival.sandbox));
	tell_core(b, &m, NULL);
	c->not_before_ms = r->since_ms + b->node.queue_timeout_ms;
	change_go(b, c, await_core);
}

static void join_line(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;

	if (stops(b, r) || !knows_its_share(b, r))
		return;
	if (count_ahead(b, c, REVIVALS_MAX) == REVIVALS_MAX)
		c->failed = !refuse_full(&c->failure);
	r->since_ms = monotonic_ms();
	change_go(b, c, ask_core);
}

static void checked(struct broker *b, struct change *c)
{
	struct revival_change *r = (struct revival_change *)c;
	const char *name = r->record.kind == ITEM_PAUSED ? c->sandbox : r->record.name;

	if (c->failed)
		refuse_damaged(&c->failure, r->record.kind, name[0] ? name : c->item);
	if (!stops(b, r))
		change_go(b, c, r->after_check);
}

void revival_check(struct broker *b, struct revival_change *r, step_fn *next)
{
	struct depot_msg m = { .type = DEPOT_CHECK, .item.has_memory = !r->from_disk };

	if (stops(b, r))
		return;
	memcpy(m.item.id, r->change.item, sizeof(m.item.id));
	r->after_check = next;
	if (r->checked)
		change_go(b, &r->change, next);
	else if (change_may_ask(b))
		change_ask(b, &r->change, &m, NULL, checked);
}

void revival_begin(struct broker *b, struct change *c)
{
	revival_check(b, (struct revival_change *)c, join_line);
}

static bool may_start(const struct broker *b, const struct revival_change *r,
		      struct refusal *obstacle)
{
	const struct sandbox_record *record = &r->record.sandbox->record;

	if (r->record.stale_memory && !r->from_disk)
		return refuse(
			obstacle, REFUSED_CONFLICT,
			"the sandbox %s was imported apart from its writable volume, which its "
			"memory may not match; " OFFER_OF_DISK,
			record->id);
	if (cost_of(r) > b->node.pool_bytes && b->node.ready)
		return refuse(obstacle, REFUSED_CONFLICT,
			      "a sandbox of %llu MiB does not fit in this node's pool of %llu MiB "
			      "(pool.memory sets this)",
			      record->memory_bytes / MIB, b->node.pool_bytes / MIB);
	return disk_has_room(b, obstacle);
}

struct revival_change *revival_new(struct broker *b, size_t size, const struct entry *save,
				   bool from_disk, const struct broker_msg *m,
				   struct refusal *obstacle)
{
	struct change *c = entry_is_whole(save, obstacle) ? change_new(b, size, save->item.tenant,
								       m, revival_begin, obstacle) :
							    NULL;
	struct revival_change *r = (struct revival_change *)c;

	if (!c)
		return NULL;
	c->release = release;
	r->lease = r->door = -1;
	r->from_disk = from_disk || !save->item.has_memory;
	r->checked = save->passing;
	memcpy(c->item, save->item.id, sizeof(c->item));
	if (entry_read(save, &r->record, obstacle) && may_start(b, r, obstacle))
		return r;
	change_end(b, c);
	return NULL;
}

bool revival_admit(struct broker *b, struct revival_change *r, struct standing *s,
		   struct refusal *obstacle)
{
	change_concern(&r->change, s);
	return admission_judge(b, s, obstacle) && admission_enter(b, s, obstacle);
}

bool revival_keep(struct broker *b, struct revival_change *r, struct sandbox *s, uint64_t life_ms,
		  struct refusal *obstacle)
{
	cleanup_close int sealed = s->wish ? wish_seal(s->wish) : -1;

	memcpy(s->record.id, r->sandbox, sizeof(s->record.id));
	s->serial = r->serial;
	s->door = take_fd(&r->door);
	s->lease = take_fd(&r->lease);
	life_ms = life_allowed_ms(b, s, life_ms);
	s->deadline_ms = monotonic_ms() + life_ms;
	s->record.ends_ms = realtime_ms() + life_ms;
	standing_begin(b, s->standing, s->serial, s->record.id);
	if (sealed >= 0)
		network_tell_core(b, s->serial, sealed);
	if (s->wish && sealed < 0) {
		refuse(obstacle, REFUSED_BUSY, "store the sandbox's network: %s",
		       strerror(-sealed));
	} else if (admission_judge(b, s->standing, obstacle) &&
		   standing_keep(b, s->standing, obstacle) && life_store(b, s, obstacle)) {
		sandboxes_add(&b->sandboxes, s);
		return true;
	}
	standing_leave(b, s->standing);
	sandbox_free(s);
	return false;
}
