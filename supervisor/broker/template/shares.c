#include "supervisor/broker/template/shares.h"

#include "supervisor/broker/template/stock.h"

#define SEEN_SIZE_MIN 1024

/* A set of numbers, by open addressing. A place that holds 0 is free. */
struct seen {
	uint64_t *at;
	size_t size, count;
};

static uint64_t *place_of(const struct seen *s, uint64_t id)
{
	size_t i = (id * 0x9e3779b97f4a7c15ULL >> 32) % s->size;

	while (s->at[i] && s->at[i] != id)
		i = (i + 1) % s->size;
	return &s->at[i];
}

static bool grow(struct seen *s)
{
	struct seen larger = { .size = 2 * s->size ?: SEEN_SIZE_MIN, .count = s->count };

	if (!(larger.at = calloc(larger.size, sizeof(*larger.at))))
		return false;
	for (size_t i = 0; i < s->size; i++)
		if (s->at[i])
			*place_of(&larger, s->at[i]) = s->at[i];
	free(s->at);
	*s = larger;
	return true;
}

static bool was_seen(const struct seen *s, uint64_t id)
{
	return s->size > 0 && *place_of(s, id);
}

/* Returns whether it is new. Without memory it stays so, and is counted again. */
static bool see(struct seen *s, uint64_t id)
{
	if (was_seen(s, id))
		return false;
	if (2 * s->count < s->size || grow(s)) {
		*place_of(s, id) = id;
		s->count++;
	}
	return true;
}

/* Whoever has a piece has all below it too. */
static void count_pieces(struct seen *seen, const struct stock *s, uint32_t paid_from)
{
	struct entry *e = s->entry;

	e->share_bytes = 0;
	for (uint32_t i = stock_piece_count(s, &e->item); i-- > 0;) {
		struct piece piece = stock_piece(s, &e->item, i);

		if (!see(seen, piece.id))
			break;
		e->share_bytes += i >= paid_from ? piece.bytes : 0;
	}
}

static void count_templates(struct seen *seen, const struct catalog *c, bool shared)
{
	list_for_each(struct entry, e, &c->entries) {
		if (e->item.kind != ITEM_TEMPLATE ||
		    shared != (strcmp(e->item.tenant, SHARED_TENANT) == 0))
			continue;
		count_pieces(seen, e->stock, e->stock->borrowed);
		see(seen, e->item.root_serial);
	}
}

/* A bake is free only while it can be dropped, and a save keeps its memory for good. */
static void count_save(struct seen *seen, struct entry *e)
{
	const struct item *item = &e->item;
	uint64_t tenant = text_hash(item->tenant);

	e->share_bytes = 0;
	if (item->root_serial && !was_seen(seen, item->root_serial) &&
	    see(seen, item->root_serial ^ tenant))
		e->share_bytes += item->root_stored_bytes;
	if (item->base_serial && see(seen, item->base_serial ^ tenant))
		e->share_bytes += item->base_stored_bytes;
}

void shares_count(struct catalog *c)
{
	struct seen seen = { .size = 0 };

	count_templates(&seen, c, true);
	count_templates(&seen, c, false);
	list_for_each(struct entry, e, &c->entries)
		if (!e->stock)
			count_save(&seen, e);
	for (const struct list *at = c->cache.prev; at != &c->cache; at = at->prev)
		count_pieces(&seen, container_of(at, struct stock, node), 0);
	free(seen.at);
}

uint64_t shares_unpaid_bytes(const struct catalog *c, const struct stock *layer)
{
	const struct item *item = &layer->entry->item;
	uint32_t count = stock_piece_count(layer, item), paid = layer->borrowed;
	uint64_t bytes = 0;

	list_for_each(struct stock, s, &c->versions) {
		const struct item *other = &s->entry->item;
		uint32_t common = MIN(count, stock_piece_count(s, other));

		while (paid < common &&
		       stock_piece(s, other, paid).id == stock_piece(layer, item, paid).id)
			paid++;
	}
	while (paid < count)
		bytes += stock_piece(layer, item, paid++).bytes;
	return bytes;
}
