#include "lib/egress/link_msg.h"

void link_msg_fields(struct wire *w, void *message)
{
	struct link_msg *m = message;

	wire_count(w, &m->type, LINK_MSG_TYPES - 1);
	if (m->type == LINK_REFUSED) {
		WIRE_TEXT(w, m->refused.host);
		wire_u16(w, &m->refused.port);
		WIRE_TEXT(w, m->refused.why);
	} else if (m->type == LINK_CALLED) {
		wire_bool(w, &m->called.denied);
		WIRE_TEXT(w, m->called.why);
	} else if (m->type == LINK_ASSUME || m->type == LINK_KEYS) {
		WIRE_TEXT(w, m->placeholder);
	}
}
