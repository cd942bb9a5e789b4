#include "supervisor/broker/save/amend.h"

#include "lib/log.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"

struct amendment {
	struct change change;
	struct record record; /* as it is to be */
};

static void amended(struct broker *b, struct change *c)
{
	const struct sandbox *s = find_sandbox(b, c->peer.tenant, c->sandbox);

	if (change_stops(b, c))
		return;
	if (c->failed || !s) {
		if (!c->failed)
			find_refuse(b, c->peer.tenant, c->sandbox, &c->failure);
		change_fail(b, c, &c->failure);
		return;
	}
	if (change_take_asker(c)) {
		if (c->op.use && c->use.action == USE_NETWORK_SET)
			network_show(b, c->asker.id, USE_NETWORK_SET, s);
		else
			life_tell(b, c->asker.id, s);
	}
	change_end(b, c);
}

static void amend(struct broker *b, struct change *c)
{
	if (change_stops(b, c) || !change_may_ask(b))
		return;

	const struct entry *e = find_paused(b, c->peer.tenant, c->sandbox);

	if (e)
		save_amend(b, c, e, &((struct amendment *)c)->record, amended);
	else
		amended(b, c);
}

static void release(struct broker *b, struct change *c)
{
	(void)b;
	record_done(&((struct amendment *)c)->record);
}

/* Returns the sandbox as it is to be stored, for the caller to change. */
static struct sandbox *begin(struct broker *b, const struct broker_msg *m, const struct sandbox *s,
			     struct change **out, struct refusal *obstacle)
{
	struct change *c = change_new(b, sizeof(struct amendment), s->record.tenant, m, amend,
				      obstacle);

	if (!c)
		return NULL;
	c->release = release;
	change_hold(c, s->record.id, true);
	change_concern(c, s->standing);
	if (!entry_read(s->entry, &((struct amendment *)c)->record, obstacle)) {
		change_end(b, c);
		return NULL;
	}
	*out = c;
	return ((struct amendment *)c)->record.sandbox;
}

void amend_network(struct broker *b, const struct broker_msg *m, const struct operation *op,
		   const struct sandbox *s)
{
	cleanup_wish struct wish *wish = NULL;
	struct operation refused = *op;
	struct sandbox *changed;
	struct refusal obstacle;
	struct change *c;

	if (!admit_change(b, m, s->wish, &wish, &obstacle) ||
	    !admission_judge_wish(b, s->standing, wish, &obstacle) ||
	    !(changed = begin(b, m, s, &c, &obstacle))) {
		refused.obstacle = &obstacle;
		permit(b, m->id, &refused);
		return;
	}
	wish_drop(&changed->wish);
	c->op.wish = changed->wish = wish_hold(wish);
	change_permit(b, c);
}

void amend_policy(struct broker *b, const struct broker_msg *m, const struct operation *op,
		  const struct sandbox *s)
{
	struct operation refused = *op;
	struct refusal obstacle;
	struct change *c;
	struct sandbox *changed = begin(b, m, s, &c, &obstacle);

	if (!changed) {
		refused.obstacle = &obstacle;
		permit(b, m->id, &refused);
	} else if (standing_narrow(changed->standing, m->policy, &obstacle)) {
		change_permit(b, c);
	} else {
		change_fail(b, c, &obstacle);
	}
}

static void complain(struct broker *b, struct change *c, const struct refusal *why)
{
	(void)b;
	if (!c->aborted)
		log_line("note what the sandbox %s has sent: %s", c->sandbox, why->message);
}

void amend_sent(struct broker *b, const struct sandbox *s, uint64_t sent_bytes)
{
	struct refusal unused;
	struct change *c;
	struct sandbox *changed = begin(b, NULL, s, &c, &unused);

	if (!changed)
		return;
	changed->sent_bytes = sent_bytes;
	c->refused = complain;
}

void amend_retention(struct broker *b, const struct broker_msg *m)
{
	struct operation op = storage_operation(m, NULL);
	struct sandbox *s = find_idle(b, m), *changed;
	struct refusal obstacle;
	struct change *c;

	op.standing = s ? s->standing : NULL;
	if (s && s->record.paused) {
		if (!(changed = begin(b, m, s, &c, &obstacle))) {
			storage_refuse(b, m, NULL, &obstacle);
			return;
		}
		changed->record.lifecycle.retention_ms = m->storage.retention_ms;
		change_permit(b, c);
	} else if (s && permit(b, m->id, &op)) {
		uint64_t before_ms = s->record.lifecycle.retention_ms;

		s->record.lifecycle.retention_ms = m->storage.retention_ms;
		if (life_store(b, s, &obstacle)) {
			life_tell(b, m->id, s);
			return;
		}
		s->record.lifecycle.retention_ms = before_ms;
		storage_refuse(b, m, NULL, &obstacle);
	}
}
