#include "lib/msg/build_msg.h"

void build_msg_fields(struct wire *w, void *message)
{
	struct build_msg *m = message;

	wire_count(w, &m->type, BUILD_MSG_TYPES - 1);
	WIRE_TEXT(w, m->key);
	WIRE_TEXT(w, m->name);
	WIRE_TEXT(w, m->layer);
	wire_bounded(w, &m->bytes, ROOT_BYTES_MAX);
	wire_u64(w, &m->free_bytes);
	wire_count(w, &m->bay, BAYS - 1);
	wire_u32(w, &m->step);
	wire_u32(w, &m->step_count);
	wire_span(w, &m->note, LAYER_NOTE_MAX);
	template_size_fields(w, &m->size);
	wire_span(w, &m->setup, SCRIPT_MAX);
	wire_span(w, &m->prepare, SCRIPT_MAX);
	wire_span(w, &m->rehearse, SCRIPT_MAX);
	WIRE_TEXT(w, m->problem);
}
