#include "supervisor/broker/template/cache.h"

#include "lib/clock.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/template/library.h"
#include "supervisor/broker/template/shares.h"

#define LEAVING_MAX 16
/* What was dropped takes a while to show as free. */
#define CALM_MS 10000
#define ROOM_WAIT_MS 30000

uint64_t cache_bound_bytes(const struct broker *b, const char *tenant)
{
	return MIN(quota_of(b, tenant), CACHE_BYTES_MAX);
}

void cache_discard(struct broker *b, struct stock *s)
{
	if (s->fate >= STOCK_WASTE)
		return;
	s->fate = STOCK_WASTE;
	s->entry->doomed = true;
	b->library.has_waste = b->stirred = true;
}

static bool has_key(const struct stock *s, const char *tenant, enum item_kind kind, const char *key)
{
	return s->kind == kind && strcmp(s->name, key) == 0 && stock_is_of(s, tenant) &&
	       s->fate == STOCK_KEPT && entry_is_shown(s->entry);
}

struct stock *cache_find(struct broker *b, const char *tenant, enum item_kind kind, const char *key,
			 bool by_operator)
{
	struct stock *newest = NULL;

	list_for_each(struct stock, s, &b->catalog.cache) {
		if (!has_key(s, tenant, kind, key) || (by_operator && !s->by_operator))
			continue;
		if (s->entry->item.problem[0])
			cache_discard(b, s);
		else if (!newest || s->entry->item.created_ms >= newest->entry->item.created_ms)
			newest = s;
	}
	if (newest) {
		list_remove(&newest->node);
		list_append(&b->catalog.cache, &newest->node);
	}
	return newest;
}

void cache_welcome(struct broker *b, const struct stock *s)
{
	list_for_each(struct stock, old, &b->catalog.cache) {
		if (old == s || !has_key(old, s->entry->item.tenant, s->kind, s->name) ||
		    (old->by_operator && !s->by_operator))
			continue;
		old->fate = STOCK_STALE;
		if (!old->users)
			cache_discard(b, old);
	}
}

void cache_release(struct broker *b, uint32_t user)
{
	list_for_each(struct stock, s, &b->catalog.cache) {
		if (!(s->users & user))
			continue;
		s->users &= ~user;
		s->awaited_until_ms = 0;
		if (!s->users && s->fate == STOCK_STALE)
			cache_discard(b, s);
	}
}

/* From the most recently used, each stays if it still fits. */
static void keep_bounds(struct broker *b, const char *tenant, uint64_t coming_bytes)
{
	const struct list *cache = &b->catalog.cache;
	uint64_t own_bytes = coming_bytes, bound = cache_bound_bytes(b, tenant);
	size_t count = 1, own_count = 1, catalog_bytes = 0;

	for (const struct list *at = cache->prev; at != cache; at = at->prev) {
		struct stock *s = container_of(at, struct stock, node);
		const struct entry *e = s->entry;
		bool own = stock_is_of(s, tenant);

		if (!s->users &&
		    (count >= CACHE_ITEMS_MAX || catalog_bytes >= CACHE_CATALOG_BYTES_MAX ||
		     (own && own_count >= TENANT_CACHE_ITEMS_MAX) ||
		     (own && e->share_bytes > 0 && own_bytes + e->share_bytes > bound)))
			cache_discard(b, s);
		if (e->doomed)
			continue;
		count++;
		catalog_bytes += entry_cost_bytes(&e->item);
		own_count += own;
		own_bytes += own ? e->share_bytes : 0;
	}
}

/* One whose bytes a template has too would free nothing. */
static bool can_spare(const struct stock *s, uint64_t now_ms)
{
	return s->entry->share_bytes > 0 && !s->entry->doomed && !s->users &&
	       now_ms >= s->awaited_until_ms;
}

uint64_t cache_sparable_bytes(const struct broker *b)
{
	uint64_t bytes = 0, now_ms = monotonic_ms();

	list_for_each(struct stock, s, &b->catalog.cache)
		bytes += can_spare(s, now_ms) ? s->entry->share_bytes : 0;
	return bytes;
}

/* Returns whether anything is on its way out. Nothing goes for bytes that could not fit anyway. */
static bool relieve_disk(struct broker *b, uint64_t coming_bytes)
{
	const struct state_status *state = &b->node.state;
	uint64_t wanted = cache_spare_bytes(state->bytes) + coming_bytes, now_ms = monotonic_ms();
	uint64_t free_bytes = state->free_bytes;

	if (state->bytes == 0 || free_bytes >= wanted)
		return false;
	list_for_each(struct stock, s, &b->catalog.cache)
		free_bytes += s->entry->doomed ? s->entry->share_bytes : 0;
	if (coming_bytes > 0 &&
	    free_bytes + cache_sparable_bytes(b) < coming_bytes + STATE_LOW_BYTES)
		return false;
	list_for_each(struct stock, s, &b->catalog.cache) {
		if (free_bytes < wanted && can_spare(s, now_ms)) {
			free_bytes += s->entry->share_bytes;
			cache_discard(b, s);
		}
	}
	return free_bytes > state->free_bytes;
}

bool cache_makes_room(struct broker *b, struct change *c, const char *tenant, uint64_t bytes)
{
	uint64_t now_ms = monotonic_ms();

	if (!c->not_before_ms) {
		shares_count(&b->catalog);
		keep_bounds(b, tenant, bytes);
		if (!relieve_disk(b, bytes))
			return true;
		b->library.calm_ms = now_ms + CALM_MS;
		c->not_before_ms = now_ms + ROOM_WAIT_MS;
	}
	if (b->library.has_waste && now_ms < c->not_before_ms) {
		change_due(b, c->not_before_ms);
		return false;
	}
	c->not_before_ms = 0;
	return true;
}

/* Each removal is a change, which every turn looks at, so only a few go at once. */
static void sweep(struct broker *b)
{
	struct list *lists[] = { &b->catalog.versions, &b->catalog.cache };
	uint32_t leaving = 0;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		list_for_each(struct stock, s, lists[i])
			leaving += s->fate == STOCK_LEAVING;
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		list_for_each(struct stock, s, lists[i]) {
			if (s->fate != STOCK_WASTE || leaving == LEAVING_MAX)
				continue;
			s->fate = STOCK_LEAVING;
			leaving++;
			removal_start(b, s->entry->item.tenant, s->entry->item.id);
		}
	}
	b->library.has_waste = leaving > 0;
	b->stirred |= leaving == 0;
}

uint64_t cache_tend(struct broker *b)
{
	const struct state_status *state = &b->node.state;
	bool is_short = b->catalog.listed && !list_empty(&b->catalog.cache) &&
			state->free_bytes < cache_spare_bytes(state->bytes);

	if (is_short && monotonic_ms() >= b->library.calm_ms) {
		b->library.calm_ms = monotonic_ms() + CALM_MS;
		shares_count(&b->catalog);
		relieve_disk(b, 0);
	}
	if (b->library.has_waste)
		sweep(b);
	return is_short ? b->library.calm_ms : NEVER;
}
