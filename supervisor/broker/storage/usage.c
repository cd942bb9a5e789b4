#include "supervisor/broker/storage/usage.h"

#include <stdio.h>

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"

/* The first tenants by name, and one more, which says that the page is not the last. */
struct tally {
	size_t count;
	struct storage_usage at[USAGE_PAGE_TENANTS + 1];
};

static struct storage_usage blank(const struct broker *b, const char *tenant)
{
	struct storage_usage u = { .quota_bytes = quota_of(b, tenant),
				   .disk_bytes = b->node.state.bytes,
				   .disk_free_bytes = b->node.state.free_bytes };

	snprintf(u.tenant, sizeof(u.tenant), "%.*s", TENANT_NAME_MAX, tenant);
	return u;
}

static void add(struct storage_usage *u, const struct entry *e)
{
	u->charged_bytes += entry_charge_bytes(e);
	if (!entry_is_shown(e))
		return;
	u->kinds[e->item.kind].count++;
	u->kinds[e->item.kind].stored_bytes += e->share_bytes +
					       (e->stock ? 0 : e->item.stored_bytes);
}

struct storage_usage usage_of(const struct broker *b, const char *tenant)
{
	struct storage_usage u = blank(b, tenant);

	list_for_each(struct entry, e, &b->catalog.entries)
		if (strcmp(e->item.tenant, tenant) == 0)
			add(&u, e);
	return u;
}

/* NULL if the tenant is not on this page. One that is pushed off it never comes back. */
static struct storage_usage *row_of(const struct broker *b, struct tally *t, const char *tenant,
				    const char *after)
{
	size_t at = 0;

	while (at < t->count && strcmp(t->at[at].tenant, tenant) < 0)
		at++;
	if (at == ARRAY_LEN(t->at) || strcmp(tenant, after) <= 0)
		return NULL;
	if (at == t->count || strcmp(t->at[at].tenant, tenant) != 0) {
		t->count = MIN(t->count + 1, ARRAY_LEN(t->at));
		memmove(&t->at[at + 1], &t->at[at], (t->count - at - 1) * sizeof(*t->at));
		t->at[at] = blank(b, tenant);
	}
	return &t->at[at];
}

void usage_tell(struct broker *b, uint64_t id, const struct storage_usage *usages, size_t count,
		bool more)
{
	static struct broker_msg m = { .type = BROKER_STORED };
	static uint8_t room[SANDBOX_PAGE_BYTES];
	struct buf page = { room, 0, sizeof(room), room, sizeof(room) };

	_Static_assert(USAGE_PAGE_TENANTS * (sizeof(*usages) + 4) <= sizeof(room), "a page fits");
	for (size_t i = 0; i < count; i++)
		wire_encode(storage_usage_fields, &usages[i], &page);
	m.id = id;
	m.page.records = buf_span(&page);
	m.page.more = more;
	tell_gateway(b, &m, NULL);
}

static void tell_all(struct broker *b, struct change *c)
{
	static struct tally t;
	const char *last = c->storage.after;
	struct storage_usage *u;

	t.count = 0;
	row_of(b, &t, c->peer.tenant, last);
	for (uint32_t i = 0; i < b->rules.quota_count; i++)
		row_of(b, &t, b->rules.quotas[i].tenant, last);
	list_for_each(struct entry, e, &b->catalog.entries)
		if ((u = row_of(b, &t, e->item.tenant, last)))
			add(u, e);
	usage_tell(b, c->asker.id, t.at, MIN(t.count, USAGE_PAGE_TENANTS),
		   t.count > USAGE_PAGE_TENANTS);
}

static void answer(struct broker *b, struct change *c)
{
	if (pending_is_open(&c->asker) && (!change_has_status(b, c) || !b->catalog.listed))
		return;
	if (change_take_asker(c)) {
		struct storage_usage own = usage_of(b, c->peer.tenant);

		if (peer_is_operator(&c->peer))
			tell_all(b, c);
		else
			usage_tell(b, c->asker.id, &own, 1, false);
	}
	change_end(b, c);
}

void usage_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;
	struct change *c = change_new(b, sizeof(*c), m->peer.tenant, m, answer, &obstacle);

	if (c)
		change_permit(b, c);
	else
		storage_refuse(b, m, NULL, &obstacle);
}
