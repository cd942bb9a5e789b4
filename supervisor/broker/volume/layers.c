#include "supervisor/broker/volume/layers.h"

#include <stdio.h>

#include "lib/sha256.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/shares.h"

/* A template of it must fit in the quota, and all that its build stores in the cache. */
static uint64_t room_bytes(const struct broker *b, const struct layer_order *order,
			   const struct stock *source)
{
	uint64_t room = quota_room_bytes(b, order->owner, "");
	uint64_t bound = cache_bound_bytes(b, order->owner);

	if (source && room != NO_QUOTA)
		room -= MIN(room, shares_unpaid_bytes(&b->catalog, source));
	return MIN(room, bound - MIN(bound, order->stored_bytes));
}

bool layer_request(const struct broker *b, struct layer_order *order, const struct stock *source,
		   struct depot_msg *m, struct refusal *obstacle)
{
	const struct item *from = source ? &source->entry->item : NULL;
	struct stock s = { ITEM_LAYER, .note = order->note };

	if (!order->key[0] || (!from && !order->configured && order->bytes == 0))
		return refuse(obstacle, REFUSED_INVALID, "a layer needs a key, and some bytes");
	if ((from ? from->size_bytes : 0) + order->bytes > ROOT_BYTES_MAX)
		return refuse(obstacle, REFUSED_INVALID, "a template's root is at most %llu GiB",
			      ROOT_BYTES_MAX / GIB);
	if (!item_begin(&order->item, ITEM_LAYER, order->owner, obstacle) ||
	    (from && !stock_inherit(&s, order->owner, source, from, obstacle)))
		return false;
	*m = (struct depot_msg){ DEPOT_LINK, .item = order->item };
	snprintf(s.name, sizeof(s.name), "%s", order->key);
	if (from)
		memcpy(m->source, from->id, sizeof(m->source));
	if (order->configured) {
		memcpy(m->template, order->configured->source, sizeof(m->template));
		memcpy(s.root_id, order->configured->root_id, sizeof(s.root_id));
	} else if (order->bytes > 0) {
		m->type = DEPOT_APPEND;
		m->item.size_bytes = order->bytes;
		m->bytes_max = room_bytes(b, order, source);
		stock_name_root(&s, &m->item);
	}
	return stock_encode(&s, &m->item.record, obstacle);
}

bool layer_source_find(const struct broker *b, const char *owner, const char *reference,
		       struct layer_source *out, struct refusal *obstacle)
{
	static const char purpose[] = "the root of a template";
	const struct template_plan *t = enlist_configured(b, reference);
	const struct stock *s = t ? NULL : library_find(b, owner, reference, obstacle);
	struct sha256 sha;

	if (t && t->problem[0])
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s cannot be used: %s",
			      t->name, t->problem);
	if (!t && (!s || !entry_is_whole(s->entry, obstacle)))
		return false;
	*out = (struct layer_source){ t, s, t ? &t->spec : &s->spec, t ? t->root_id : s->root_id,
				      "" };
	sha256_init(&sha);
	sha256_add(&sha, purpose, sizeof(purpose));
	sha256_add(&sha, out->root_id, strlen(out->root_id));
	sha256_finish(&sha, out->key);
	return true;
}
