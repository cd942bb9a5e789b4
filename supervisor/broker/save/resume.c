#include "supervisor/broker/save/resume.h"

#include "lib/clock.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/save/revival.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/save/settle.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/mount_rules.h"

struct resume {
	struct revival_change revival;
	uint64_t life_ms;
	char checkpoint[ITEM_ID_SIZE];
	struct refusal failure; /* of a rollback's copy */
};

/* The uses that wait for it hear why too, instead of each trying in its turn. */
static void refused(struct broker *b, struct change *c, const struct refusal *why)
{
	struct entry *e = find_paused(b, c->peer.tenant, c->sandbox);

	if (e && why->reason != REFUSED_POOL_FULL)
		e->paused->retry_ms = monotonic_ms() + RESUME_AGAIN_MS;
	later_fail(b, c->sandbox, why);
	c->refused = NULL;
	change_refuse(b, c, why);
}

static void settled(struct broker *b, struct change *c, const struct sandbox *s)
{
	static struct broker_msg m = { .type = BROKER_SANDBOX, .resumed = true };

	if (change_stops(b, c))
		return;
	if (c->lost[0])
		refuse(&c->failure, s ? REFUSED_FAILED : REFUSED_NO_SANDBOX,
		       "the sandbox %s ended as it was resumed%s: %s", c->sandbox,
		       s ? ", and is still paused" : "", c->lost);
	if (!s || s->record.paused) {
		change_fail(b, c, &c->failure);
		return;
	}
	m.id = c->asker.id;
	m.sandbox = sandbox_shown(s);
	if (change_take_asker(c))
		tell_gateway(b, &m, NULL);
	outputs_follow_again(b, s);
	change_end(b, c);
}

/* Core keeps the slot before the save goes, and the guest sleeps until it has. */
static void arrived(struct broker *b, struct change *c)
{
	struct resume *r = (struct resume *)c;
	struct sandbox *s = r->revival.record.sandbox;

	r->revival.record.sandbox = NULL;
	s->asleep = true;
	memcpy(s->save, c->item, sizeof(s->save));
	c->item[0] = '\0';
	if (revival_keep(b, &r->revival, s, r->life_ms, &c->failure))
		settle(b, c, settled);
	else
		change_fail(b, c, &c->failure);
}

static bool is_wanted(const struct broker *b, const struct revival_change *r)
{
	return pending_is_open(&r->change.asker) || later_awaits(b, r->change.sandbox);
}

/* An import may have crossed a create. The other's memory must not meet what this one writes. */
static bool is_sole_writer(const struct broker *b, const struct sandbox *s,
			   struct refusal *obstacle)
{
	const struct list *tables[] = { &b->sandboxes, &b->starting, &b->paused };
	const struct volume_mounts *mounts = &s->record.mounts;

	for (const struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++)
		for (size_t i = 0; v->mode == VOLUME_WRITABLE && i < ARRAY_LEN(tables); i++)
			list_for_each(struct sandbox, other, tables[i])
				if (other != s &&
				    mounts_writable_bay(&other->record.mounts, v->id) >= 0)
					return refuse(
						obstacle, REFUSED_CONFLICT,
						"the sandbox %s has the volume %s writable too; "
						"kill one of the two",
						other->record.id, v->name);
	return true;
}

/* The guest is the checkpoint's, with its size and volumes, and what both have had stays had. */
static struct standing *stand_back(const struct standing *present, const struct standing *past)
{
	cleanup_standing struct standing *s = standing_copy(present);

	if (!s || !standing_set_mounts(s, past->mounts))
		return NULL;
	memcpy(s->template, past->template, sizeof(s->template));
	s->cpus = past->cpus;
	s->memory_bytes = past->memory_bytes;
	s->disk_bytes = past->disk_bytes;
	s->labels |= past->labels;
	return standing_hold(s);
}

static bool admit(struct broker *b, struct revival_change *r, const struct sandbox *s,
		  struct refusal *obstacle)
{
	struct standing *saved = r->record.sandbox->standing;
	cleanup_standing struct standing *standing = r->record.kind == ITEM_PAUSED ?
							     standing_hold(saved) :
							     stand_back(s->standing, saved);

	return standing ? revival_admit(b, r, standing, obstacle) : refuse_no_memory(obstacle);
}

static struct resume *begin(struct broker *b, const struct broker_msg *m, const struct sandbox *s,
			    const struct entry *save, bool from_disk, struct refusal *obstacle)
{
	struct revival_change *r = is_sole_writer(b, s, obstacle) ?
					   revival_new(b, sizeof(struct resume), save, from_disk, m,
						       obstacle) :
					   NULL;

	if (!r)
		return NULL;
	if (!admit(b, r, s, obstacle)) {
		change_end(b, &r->change);
		return NULL;
	}
	r->arrived = arrived;
	r->change.refused = refused;
	change_hold(&r->change, s->record.id, true);
	((struct resume *)r)->life_ms = MAX(s->life_ms, SANDBOX_LIFE_DEFAULT_MS);
	return (struct resume *)r;
}

void resume_connect(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s)
{
	struct operation refusal = *op;
	struct refusal obstacle;
	struct resume *r = begin(b, m, s, s->entry, m->use.from_disk, &obstacle);

	if (!r) {
		refusal.kind = OPERATION_RESUME;
		refusal.obstacle = &obstacle;
		permit(b, m->id, &refusal);
		return;
	}
	r->life_ms = m->use.life_ms ?: r->life_ms;
	r->revival.is_wanted = is_wanted;
	r->revival.change.op.kind = OPERATION_RESUME;
	r->revival.change.op.detail = r->revival.from_disk ? "from its disk" : NULL;
	change_permit(b, &r->revival.change);
}

struct change *resume_begin(struct broker *b, const struct sandbox *s, uint64_t life_ms,
			    struct refusal *obstacle)
{
	struct resume *r = begin(b, NULL, s, s->entry, false, obstacle);

	if (!r)
		return NULL;
	r->life_ms = life_ms;
	return &r->revival.change;
}

/* Whoever made an archive knows its id, and a visitor who leaves at once can come any number of times. */
static bool visitor_may_wake(struct sandbox *s, struct refusal *obstacle)
{
	if (s->foreign && !s->entry->vouched)
		return refuse_paused(obstacle, s->record.id);
	return ration_allows(&s->visitors) ||
	       refuse(obstacle, REFUSED_TOO_OFTEN,
		      "the sandbox %s is paused, and its visitors may try to wake it %d times a minute",
		      s->record.id, RATION_RECORDS);
}

bool resume_for_use(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s, struct refusal *obstacle)
{
	struct resume *r;

	refuse_paused(obstacle, s->record.id);
	if (!s->record.lifecycle.auto_resume || !s->entry->item.has_memory ||
	    m->use.action < USE_EXEC || later_is_over(b, obstacle))
		return false;
	if (monotonic_ms() < s->retry_ms)
		return refuse(obstacle, REFUSED_PAUSED,
			      "the sandbox %s is paused, and has just failed to resume",
			      s->record.id);
	if ((op->ration && !visitor_may_wake(s, obstacle)) ||
	    !(r = begin(b, m, s, s->entry, false, obstacle)))
		return false;

	struct change *c = &r->revival.change;

	/* The use itself is judged and recorded when it is asked again. */
	pending_remove(&c->asker);
	r->revival.is_wanted = is_wanted;
	c->op.kind = OPERATION_RESUME;
	c->op.life_ms = r->life_ms;
	c->op.detail = "on use";
	if (authorise(b->audit, b->trust, &c->op, obstacle)) {
		refuse_held(obstacle, s->record.id);
		return later_ask(b, m, s->record.id, obstacle);
	}
	change_end(b, c);
	return false;
}

static void rollback_failed(struct broker *b, struct change *c, const struct sandbox *s)
{
	(void)s;
	if (!change_stops(b, c))
		change_fail(b, c, &((struct resume *)c)->failure);
}

/* Only now that the checkpoint's copy is on the disk does the present go. */
static void copied(struct broker *b, struct change *c)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);
	struct resume *r = (struct resume *)c;

	if (change_stops(b, c))
		return;
	if (c->failed) {
		r->failure = c->failure;
		c->item[0] = '\0';
		settle(b, c, rollback_failed);
		return;
	}
	if (s) {
		links_count_sent(b, s);
		r->revival.record.sandbox->sent_bytes = s->sent_bytes;
		c->op.standing->labels |= s->standing->labels;
		c->op.standing->recorded_bytes = s->standing->recorded_bytes;
		life_drop(b, s);
	}
	memcpy(c->item, c->ask.item, sizeof(c->item));
	c->lost[0] = '\0';
	c->refused = refused;
	r->revival.checked = true;
	change_go(b, c, revival_begin);
}

/* The guest is the checkpoint's, with its size and volumes. All else is as it is now. */
static bool take_present(struct record *record, const struct sandbox *present,
			 struct standing *standing, struct refusal *obstacle)
{
	const struct sandbox *past = record->sandbox;
	struct sandbox *s = sandbox_copy(present);

	if (!s)
		return refuse_no_memory(obstacle);
	standing->labels |= s->standing->labels;
	standing_drop(&s->standing);
	s->standing = standing_hold(standing);
	s->foreign = past->foreign;
	s->record.cpus = past->record.cpus;
	s->record.memory_bytes = past->record.memory_bytes;
	s->record.disk_bytes = past->record.disk_bytes;
	s->record.mounts = past->record.mounts;
	s->record.ends_ms = realtime_ms();
	record_done(record);
	*record = (struct record){ ITEM_PAUSED, .renamed = record->renamed, .sandbox = s };
	return true;
}

static void copy(struct broker *b, struct change *c)
{
	struct resume *r = (struct resume *)c;
	struct depot_msg m = { .type = DEPOT_COPY };

	if (change_stops(b, c) || !change_may_ask(b))
		return;

	struct sandbox *s = find_sandbox(b, c->peer.tenant, c->sandbox);

	if (!s)
		find_refuse(b, c->peer.tenant, c->sandbox, &c->failure);
	else if (!s->entry)
		links_count_sent(b, s);
	if (!s || !paused_item_begin(b, s, &m.item, &c->failure) ||
	    !take_present(&r->revival.record, s, c->op.standing, &c->failure) ||
	    (!s->entry && !life_note_save(b, s, m.item.id, &c->failure))) {
		change_fail(b, c, &c->failure);
		return;
	}
	if (s->entry)
		memcpy(m.item.id, s->entry->item.id, sizeof(m.item.id));
	else if (s->deadline_ms > monotonic_ms())
		r->life_ms = s->deadline_ms - monotonic_ms();
	m.item.has_memory = !r->revival.from_disk;
	/* It shares all of its blocks, and is gone again in a moment. */
	c->ask.outside_quota = true;
	save_copy(b, c, r->checkpoint, &m, &r->revival.record, copied);
}

static void check(struct broker *b, struct change *c)
{
	revival_check(b, (struct revival_change *)c, copy);
}

static bool is_taken_of(const struct entry *e, const struct sandbox *s, struct refusal *obstacle)
{
	return !e->sandbox[0] || strcmp(e->sandbox, s->record.id) == 0 ||
	       refuse(obstacle, REFUSED_CONFLICT,
		      "the checkpoint %s was taken of another sandbox, %s; use it as the template "
		      "of a new one",
		      e->name[0] ? e->name : e->item.id, e->sandbox);
}

void resume_rollback(struct broker *b, const struct broker_msg *m)
{
	struct sandbox *s = find_idle(b, m);
	struct refusal obstacle;
	struct resume *r;

	if (!s)
		return;

	const struct entry *e = catalog_need_checkpoint(b, &m->peer, m->storage.name, &obstacle);

	if (e && change_defers_for(b, m, e, &obstacle))
		return;
	if (!e || change_replaces(b, e->item.id) || !is_taken_of(e, s, &obstacle) ||
	    !lacks_writable_volume(s, "rolled back", &obstacle) ||
	    !(r = begin(b, m, s, e, false, &obstacle))) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}

	struct change *c = &r->revival.change;

	c->op.item = memcpy(r->checkpoint, e->item.id, sizeof(r->checkpoint));
	c->refused = NULL;
	c->step = check;
	if (change_permit(b, c))
		s->ask_id = 0;
}
