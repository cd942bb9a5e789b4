#include "supervisor/broker/sandbox/find.h"

#include <stdio.h>
#include <strings.h>

#include "supervisor/broker/access/pass.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/volume/mount_rules.h"

struct entry *find_paused(struct broker *b, const char *tenant, const char *id)
{
	const struct sandbox *s = sandboxes_find(&b->paused, tenant, id);

	return s ? s->entry : NULL;
}

struct sandbox *find_sandbox(struct broker *b, const char *tenant, const char *id)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, tenant, id);
	const struct entry *e = s ? NULL : find_paused(b, tenant, id);

	return e && !e->doomed ? e->paused : s;
}

const char *find_holder_of_id(const struct broker *b, const char *id)
{
	const struct list *tables[] = { &b->sandboxes, &b->starting, &b->paused };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		list_for_each(struct sandbox, s, tables[i])
			if (strcasecmp(s->record.id, id) == 0)
				return s->record.tenant;
	list_for_each(struct standing, s, &b->standings)
		if (strcasecmp(s->sandbox, id) == 0)
			return s->maker.tenant;
	list_for_each(struct change, c, &b->changes.list)
		if (strcasecmp(c->sandbox, id) == 0)
			return c->peer.tenant;
	return NULL;
}

/* The random part of a sandbox's id. By this a save is known whose record is lost. */
static const char *tail_of(const char *id)
{
	return id + MAX(strlen(id), SANDBOX_ID_RANDOM) - SANDBOX_ID_RANDOM;
}

struct entry *find_unreadable(const struct broker *b, const char *tenant, const char *id)
{
	struct entry *e = strlen(id) > SANDBOX_ID_RANDOM ? catalog_get(b, tail_of(id)) : NULL;

	return e && e->item.kind == ITEM_PAUSED && !e->paused && entry_is_shown(e) &&
			       (!e->item.tenant[0] || strcmp(e->item.tenant, tenant) == 0) ?
		       e :
		       NULL;
}

bool find_refuse(const struct broker *b, const char *tenant, const char *id,
		 struct refusal *obstacle)
{
	const struct entry *e = find_unreadable(b, tenant, id);

	if (!catalog_is_ready(b, obstacle))
		return false;
	return e ? refuse(obstacle, REFUSED_DAMAGED, "the paused sandbox %s is damaged: %s", id,
			  e->item.problem) :
		   refuse_missing(obstacle, id);
}

bool refuse_held(struct refusal *obstacle, const char *id)
{
	return refuse(obstacle, REFUSED_SANDBOX_BUSY, "the sandbox %s is being saved or resumed",
		      id);
}

bool refuse_paused(struct refusal *obstacle, const char *id)
{
	return refuse(obstacle, REFUSED_PAUSED, "the sandbox %s is paused", id);
}

struct sandbox *find_idle(struct broker *b, const struct broker_msg *m)
{
	struct sandbox *s = find_sandbox(b, m->peer.tenant, m->storage.sandbox);
	struct refusal obstacle;

	if (s && !standing_is_seen_by(b, s->standing, &m->peer)) {
		refuse_missing(&obstacle, m->storage.sandbox);
		storage_refuse(b, m, NULL, &obstacle);
		return NULL;
	}
	if (s && (!child_may_be_saved(s->standing, &obstacle) ||
		  (s->entry && !entry_is_settled(s->entry, &obstacle)))) {
		storage_refuse(b, m, NULL, &obstacle);
		return NULL;
	}
	if (s && !change_of(b, s->record.id))
		return s;
	if (s)
		refuse_held(&obstacle, s->record.id);
	else
		find_refuse(b, m->peer.tenant, m->storage.sandbox, &obstacle);
	if (!s || !later_ask(b, m, s->record.id, &obstacle))
		storage_refuse(b, m, NULL, &obstacle);
	return NULL;
}

bool paused_item_begin(const struct broker *b, const struct sandbox *s, struct item *item,
		       struct refusal *obstacle)
{
	const char *tail = tail_of(s->record.id);
	bool is_free = strspn(tail, ITEM_ID_ALPHABET) == SANDBOX_ID_RANDOM && !catalog_get(b, tail);

	if (!item_begin(item, ITEM_PAUSED, s->record.tenant, obstacle))
		return false;
	/* An imported id may end like any other. */
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		is_free &= strcmp(ask->item, tail) != 0;
	if (is_free)
		snprintf(item->id, sizeof(item->id), "%s", tail);
	return true;
}

bool lacks_writable_volume(const struct sandbox *s, const char *done, struct refusal *obstacle)
{
	int bay = mounts_writable_bay(&s->record.mounts, NULL);

	return bay < 0 ||
	       refuse(obstacle, REFUSED_CONFLICT,
		      "the sandbox %s cannot be %s, as it has the writable volume %s: a volume "
		      "has one writer, and does not go back in time with it",
		      s->record.id, done, s->record.mounts.at[bay].name);
}
