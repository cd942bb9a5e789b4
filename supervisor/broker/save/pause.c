#include "supervisor/broker/save/pause.h"

#include "lib/clock.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/save/amend.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/save/settle.h"
#include "supervisor/broker/storage/stored.h"

struct pause {
	struct change change;
	bool with_memory;
	struct refusal failure; /* of the save itself */
	bool guest_fault;
};

/* A tenant can make every pause fail, by filling its storage. */
static void try_later(struct broker *b, struct sandbox *s, uint64_t wait_ms)
{
	struct refusal why;
	uint64_t limit_ms = admission_limit_ms(b, s->standing, &why), now_ms = monotonic_ms();

	if (limit_ms <= now_ms && now_ms >= s->deadline_ms + PAUSE_GRACE_MS) {
		life_end_unasked(b, s, why.message);
		return;
	}
	s->retry_ms = monotonic_ms() + wait_ms;
	b->due_ms = MIN(b->due_ms, s->retry_ms);
}

static void failed(struct broker *b, struct pause *p)
{
	struct change *c = &p->change;
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);
	bool unasked = c->op.kind == OPERATION_PAUSE, guest_fault = p->guest_fault;

	change_fail(b, c, &p->failure);
	if (s && unasked && guest_fault && ++s->pause_faults == PAUSE_FAULTS_MAX)
		life_end_unasked(b, s, "its time was up, and its guest would not be paused");
	else if (s && unasked)
		try_later(b, s, PAUSE_AGAIN_MS);
}

static void settled(struct broker *b, struct change *c, const struct sandbox *s)
{
	if (change_stops(b, c))
		return;
	if (!s || !s->record.paused) {
		failed(b, (struct pause *)c);
		return;
	}
	if (change_take_asker(c))
		life_tell(b, c->asker.id, s);
	change_end(b, c);
}

static void stored(struct broker *b, struct change *c)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);
	struct pause *p = (struct pause *)c;

	if (change_stops(b, c))
		return;
	if (c->failed) {
		p->failure = c->failure;
		p->guest_fault = c->ask.cause == DEPOT_GUEST_FAULT;
		settle(b, c, settled);
		return;
	}
	links_count_sent(b, s);

	uint64_t sent_bytes = s->sent_bytes;

	life_drop(b, s);
	s = find_sandbox(b, c->peer.tenant, c->sandbox);
	refuse(&p->failure, REFUSED_DAMAGED,
	       "the sandbox's record did not come back from the disk");
	settled(b, c, s);
	/* Its guest ran on after the record was made, and could choose for how long. */
	if (s && s->sent_bytes < sent_bytes)
		amend_sent(b, s, sent_bytes);
}

static void store(struct broker *b, struct change *c)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);
	struct pause *p = (struct pause *)c;
	struct depot_msg m = { .type = DEPOT_SAVE };

	if (change_stops(b, c))
		return;
	if (!s) {
		refuse(&p->failure, REFUSED_NO_SANDBOX,
		       "the sandbox %s was not found: it has ended", c->sandbox);
		failed(b, p);
		return;
	}
	if (!change_has_turn(b, c, save_bound_bytes(s)))
		return;
	if (!paused_item_begin(b, s, &m.item, &p->failure) ||
	    !life_note_save(b, s, m.item.id, &p->failure)) {
		failed(b, p);
		return;
	}
	links_count_sent(b, s);

	struct sandbox paused = *s;

	paused.record.ends_ms = m.item.created_ms;
	m.item.has_memory = p->with_memory;
	save_running(b, c, s, &m, &(struct record){ ITEM_PAUSED, .sandbox = &paused }, stored);
}

static struct change *begin(struct broker *b, const struct broker_msg *m, const struct sandbox *s,
			    bool disk_only, struct refusal *obstacle)
{
	struct change *c = change_new(b, sizeof(struct pause), s->record.tenant, m, store,
				      obstacle);

	if (!c)
		return NULL;
	((struct pause *)c)->with_memory = !disk_only;
	change_hold(c, s->record.id, true);
	change_concern(c, s->standing);
	c->op.detail = disk_only ? "disk only" : NULL;
	return c;
}

void pause_ask(struct broker *b, const struct broker_msg *m)
{
	struct sandbox *s = find_idle(b, m);
	struct change *c = NULL;
	struct refusal obstacle;

	if (!s)
		return;
	drain_forget(b, s);
	if (s->record.paused)
		refuse(&obstacle, REFUSED_PAUSED, "the sandbox %s is paused already", s->record.id);
	else
		c = begin(b, m, s, m->storage.disk_only, &obstacle);
	if (!c)
		storage_refuse(b, m, NULL, &obstacle);
	else if (change_permit(b, c))
		s->ask_id = 0;
}

struct change *pause_begin(struct broker *b, const struct sandbox *s, struct refusal *obstacle)
{
	return begin(b, NULL, s, false, obstacle);
}

void pause_overdue(struct broker *b, struct sandbox *s)
{
	bool disk_only = s->record.lifecycle.on_timeout == TIMEOUT_PAUSE_DISK;
	struct refusal obstacle;
	struct change *c = b->catalog.listed ? begin(b, NULL, s, disk_only, &obstacle) : NULL;

	if (!c) {
		try_later(b, s, CHANGE_RETRY_MS);
		return;
	}
	c->op.kind = OPERATION_PAUSE;
	change_permit(b, c);
}
