#include "supervisor/broker/storage/erase.h"

#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/access/minting.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/vault.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/storage/usage.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/builds.h"
#include "supervisor/broker/volume/tenures.h"

/* Each holds up the broker until the disk has it. */
#define TURN_SECRETS 4

#define ERASED "the tenant is being erased"

struct erasure {
	struct change change;
	char tenant[TENANT_NAME_MAX + 1];
	struct storage_usage had;
};

static const struct refusal erased = { REFUSED_CONFLICT, ERASED };

static bool is_erasing(const struct broker *b, const char *tenant)
{
	list_for_each(struct change, c, &b->changes.list)
		if (c->erases && strcmp(((struct erasure *)c)->tenant, tenant) == 0)
			return true;
	return false;
}

bool erase_holds_up(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle = { REFUSED_BUSY, ERASED };
	const char *named = m->type == BROKER_ASK_SECRET  ? m->secret.tenant :
			    m->type == BROKER_ASK_STORAGE ? m->storage.tenant :
							    "";

	if (list_empty(&b->changes.list) ||
	    (m->type != BROKER_ASK_RUN && m->type != BROKER_ASK_CREATE &&
	     m->type != BROKER_ASK_SECRET && m->type != BROKER_ASK_STORAGE &&
	     m->type != BROKER_ASK_TEMPLATE) ||
	    !is_erasing(b, named[0] && peer_is_operator(&m->peer) ? named : m->peer.tenant))
		return false;
	if (!later_ask(b, m, "", &obstacle))
		tell_refusal(b, m->id, &obstacle);
	return true;
}

/* Returns 1 if there may be more, 0, or a negative errno. An operator's are not the tenant's to delete. */
static int remove_secrets(struct broker *b, const struct erasure *e, struct error *err)
{
	bool by_operator = peer_is_operator(&e->change.peer);
	int count = 0, r = 0;

	for (size_t kept = 0; b->vault && r == 0 && count < TURN_SECRETS;) {
		struct secret_row row = vault_row(b->vault, e->tenant, "");

		while (kept < row.count && row.at[kept]->managed && !by_operator)
			kept++;
		if (kept == row.count)
			break;
		r = vault_remove(b->vault, row.at[kept], err);
		count++;
	}
	if (count > 0)
		links_refresh(b, e->tenant);
	return r < 0 ? r : count > 0;
}

static bool is_at_work(const struct broker *b, const char *tenant)
{
	list_for_each(struct change, c, &b->changes.list)
		if (!c->erases && strcmp(c->peer.tenant, tenant) == 0)
			return true;
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		if (strcmp(ask->tenant, tenant) == 0)
			return true;
	return false;
}

/* Saves go first: a paused sandbox must not outlast its volume. Returns the first, or NULL. */
static const struct entry *doom_all(struct broker *b, const char *tenant)
{
	const struct entry *first = NULL;

	list_for_each(struct entry, e, &b->catalog.entries) {
		if (strcmp(e->item.tenant, tenant) != 0)
			continue;
		e->doomed = true;
		if (!first || (first->item.kind == ITEM_VOLUME && e->item.kind != ITEM_VOLUME))
			first = e;
	}
	return first;
}

static void give_up(struct broker *b, struct erasure *e, const char *why)
{
	struct refusal refusal;

	list_for_each(struct entry, left, &b->catalog.entries)
		if (strcmp(left->item.tenant, e->tenant) == 0 && left->passing)
			removal_start(b, e->tenant, left->item.id);
		else if (strcmp(left->item.tenant, e->tenant) == 0)
			left->doomed = false;
	refuse(&refusal, REFUSED_FAILED, "the tenant is only partly erased; ask again: %s", why);
	change_fail(b, &e->change, &refusal);
}

static void remove_next(struct broker *b, struct change *c)
{
	struct erasure *e = (struct erasure *)c;
	const struct entry *next = doom_all(b, e->tenant);
	struct depot_msg m = { .type = DEPOT_REMOVE, .wait_ms = FREEZE_MAX_MS };
	struct error err;

	if (c->failed && !change_outcome_is_unknown(c) && c->ask.cause != DEPOT_MISSING) {
		give_up(b, e, c->failure.message);
		return;
	}
	c->failed = false;

	int r = remove_secrets(b, e, &err);

	if (r == 0 && (!change_may_ask(b) || is_at_work(b, e->tenant)))
		return;
	if (r == 0 && !next)
		r = outputs_erase(b, e->tenant, &err);
	if (r < 0) {
		give_up(b, e, err.text);
	} else if (r > 0) {
		b->stirred = true;
	} else if (next) {
		memcpy(m.item.id, next->item.id, sizeof(m.item.id));
		change_ask(b, c, &m, NULL, remove_next);
	} else {
		if (change_take_asker(c))
			usage_tell(b, c->asker.id, &e->had, 1, false);
		change_end(b, c);
	}
}

/* To cancel one may remove others. */
static struct pending *first_pending(const struct broker *b, const char *tenant)
{
	list_for_each(struct pending, p, &b->pending)
		if (strcmp(p->tenant, tenant) == 0 && !p->spared)
			return p;
	return NULL;
}

static void stop_work(struct broker *b, const char *tenant)
{
	list_for_each(struct change, c, &b->changes.list)
		if (!c->erases && strcmp(c->peer.tenant, tenant) == 0)
			change_abort(b, c);
	builds_erase(b, tenant);
	minting_erase(b, tenant);
	queue_refuse_tenant(b, tenant, &erased);
	approvals_drop_tenant(b, tenant);
	for (struct pending *p; (p = first_pending(b, tenant));) {
		tell_refusal(b, p->id, &erased);
		pending_cancel(b, p->id);
	}
	list_for_each(struct sandbox, s, &b->starting)
		if (sandbox_belongs(s, tenant))
			life_end_unasked(b, s, "its tenant was erased");
	list_for_each(struct sandbox, s, &b->sandboxes)
		if (sandbox_belongs(s, tenant))
			life_end_unasked(b, s, "its tenant was erased");
	/* A run that writes to a volume would keep it. */
	list_for_each(struct tenure, t, &b->volumes.tenures)
		if (strcmp(t->record.tenant, tenant) == 0)
			channel_send(t->door, vmm_msg_fields,
				     &(struct vmm_msg){ .type = VMM_FINISH }, NULL);
	doom_all(b, tenant);
}

static bool may_erase(const struct broker_msg *m, const char *tenant, struct refusal *obstacle)
{
	if (strcmp(tenant, m->peer.tenant) != 0 && !peer_is_operator(&m->peer))
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "only an operator may erase another tenant");
	return tenant_name_passes(tenant, obstacle);
}

void erase_ask(struct broker *b, const struct broker_msg *m)
{
	const char *tenant = m->storage.tenant;
	struct refusal obstacle;
	struct change *c = may_erase(m, tenant, &obstacle) ?
				   change_new(b, sizeof(struct erasure), m->peer.tenant, m,
					      remove_next, &obstacle) :
				   NULL;
	struct erasure *e = (struct erasure *)c;

	if (!c) {
		storage_refuse(b, m, NULL, &obstacle);
		return;
	}
	if (!change_permit(b, c))
		return;
	c->erases = c->asker.spared = true;
	memcpy(e->tenant, tenant, sizeof(e->tenant));
	e->had = usage_of(b, tenant);
	stop_work(b, tenant);
}
