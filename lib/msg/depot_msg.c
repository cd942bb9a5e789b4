#include "lib/msg/depot_msg.h"

void depot_msg_fields(struct wire *w, void *message)
{
	struct depot_msg *m = message;

	wire_count(w, &m->type, DEPOT_MSG_TYPES - 1);
	wire_u64(w, &m->id);
	item_fields(w, &m->item);
	WIRE_TEXT(w, m->source);
	WIRE_TEXT(w, m->template);
	wire_u64(w, &m->bytes_max);
	wire_bool(w, &m->passing);
	wire_bool(w, &m->keeps_generation);
	wire_count(w, &m->access, DEPOT_ACCESSES - 1);
	wire_count(w, &m->bay, BAYS - 1);
	wire_u32(w, &m->wait_ms);
	wire_count(w, &m->cause, DEPOT_CAUSES - 1);
}
