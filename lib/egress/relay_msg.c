#include "lib/egress/relay_msg.h"

void relay_msg_fields(struct wire *w, void *message)
{
	struct relay_msg *m = message;

	wire_count(w, &m->type, RELAY_MSG_TYPES - 1);
	switch (m->type) {
	case RELAY_LOOK_UP:
		WIRE_TEXT(w, m->look_up.name);
		wire_u16(w, &m->look_up.record_type);
		break;
	case RELAY_OPEN:
		WIRE_TEXT(w, m->open.host);
		wire_u16(w, &m->open.port);
		break;
	case RELAY_DATA:
	case RELAY_FOUND:
		wire_span(w, &m->data, RELAY_DATA_MAX);
		break;
	case RELAY_DENIED:
	case RELAY_FAILED:
		WIRE_TEXT(w, m->why);
		break;
	default:
		break;
	}
}
