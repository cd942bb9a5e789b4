/* What holds for any bytes that the disk gives as the record of a template, a layer or an upload. */
#pragma once

#include <assert.h>

#include "supervisor/broker/template/stock.h"

static inline void spec_fields(struct wire *w, void *spec)
{
	sandbox_spec_fields(w, spec);
}

/* Returns whether they are accepted. Then they are its one encoding, and core would take its size. */
static inline bool check_stock(struct span bytes)
{
	cleanup_buf struct buf for_core = BUF_INIT(MIB);
	const struct item item = { .id = "id", .stored_bytes = 1 };
	struct stock s, heir;
	struct refusal why;
	struct error err;
	struct span again;

	if (stock_parse(bytes, &s, &err) < 0)
		return false;
	assert(stock_encode(&s, &again, &why) && span_equal(again, bytes));
	assert(s.kind != ITEM_TEMPLATE || wire_encode(spec_fields, &s.spec, &for_core) == 0);
	if (!stock_inherit(&heir, "", &s, &item, &why))
		return true;
	assert(heir.pieces.len == s.pieces.len + PIECE_SIZE && heir.borrowed == s.borrowed);
	for (uint32_t i = 0; i < stock_piece_count(&s, &item); i++)
		assert(stock_piece(&heir, &item, i).id == stock_piece(&s, &item, i).id);
	return true;
}
