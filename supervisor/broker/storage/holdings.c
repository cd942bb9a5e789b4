#include "supervisor/broker/storage/holdings.h"

#include "lib/msg/holding_msg.h"
#include "lib/sha256.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/volumes.h"

struct entry *holding_named(const struct broker *b, const struct broker_msg *m,
			    struct refusal *obstacle)
{
	struct entry *e = catalog_get(b, m->storage.name);

	if (e && entry_is_shown(e) && !kind_is_stock(e->item.kind))
		return e;
	refuse(obstacle, REFUSED_NO_SUCH, "the item %s was not found", m->storage.name);
	return NULL;
}

/* A volume's generation rises when a writer comes, and not as it writes. */
static bool may_change_unseen(const struct broker *b, const struct entry *e)
{
	struct refusal unused;

	if (e->item.kind != ITEM_VOLUME)
		return false;

	const struct sandbox *writer = volumes_writer(b, e);

	return writer ? !writer->record.paused :
			volumes_hold(b, e->item.id, e->name, &unused) != HOLD_NONE;
}

static void make_stamp(const struct item *item, char stamp[STAMP_SIZE])
{
	char digest[DIGEST_SIZE];
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, &item->created_ms, sizeof(item->created_ms));
	sha256_add(&sha, &item->generation, sizeof(item->generation));
	sha256_add(&sha, item->record.data, item->record.len);
	sha256_finish(&sha, digest);
	memcpy(stamp, digest, STAMP_SIZE - 1);
}

static struct holding holding_of(const struct broker *b, const struct entry *e)
{
	struct holding h = { e->item.kind, .stored = stored_of(b, e), .transit = e->transit };

	h.stored.kind = 0;
	memcpy(h.tenant, e->item.tenant, sizeof(h.tenant));
	h.resume_ms = e->paused ? drain_life_ms(b, e->paused) : 0;
	if (!may_change_unseen(b, e))
		make_stamp(&e->item, h.stamp);
	for (uint32_t i = 0; e->paused && i < e->paused->record.mounts.count; i++)
		if (e->paused->record.mounts.at[i].id[0])
			memcpy(h.volumes[h.volume_count++], e->paused->record.mounts.at[i].id,
			       ITEM_ID_SIZE);
	return h;
}

void holdings_ask(struct broker *b, const struct broker_msg *m)
{
	static struct broker_msg answer = { .type = BROKER_STORED };
	static uint8_t room[SANDBOX_PAGE_BYTES];
	struct buf page = { room, 0, sizeof(room), room, sizeof(room) };
	const struct operation op = storage_operation(m, NULL);
	char place[TENANT_NAME_MAX + 1];

	if (!permit(b, m->id, &op))
		return;
	answer.page.more = false;
	list_for_each(struct entry, e, &b->catalog.entries) {
		stored_place(e, place);
		if (answer.page.more || !entry_is_shown(e) || kind_is_cached(e->item.kind) ||
		    strcmp(place, m->storage.after) <= 0)
			continue;

		const struct holding h = holding_of(b, e);

		answer.page.more = wire_encode(holding_fields, &h, &page) < 0;
	}
	answer.id = m->id;
	answer.page.records = buf_span(&page);
	tell_gateway(b, &answer, NULL);
}
