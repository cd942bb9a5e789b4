#include "lib/msg/agent_port_msg.h"

void port_msg_fields(struct wire *w, void *message)
{
	struct port_msg *m = message;

	wire_count(w, &m->type, PORT_MSG_TYPES - 1);
	if (m->type == PORT_OPEN) {
		wire_u16(w, &m->port);
		wire_bool(w, &m->reset_if_cut);
	}
}
