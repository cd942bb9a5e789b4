#include "lib/msg/herald_msg.h"

void herald_order_fields(struct wire *w, void *message)
{
	struct herald_order *order = message;

	WIRE_TEXT(w, order->node);
	wire_bool(w, &order->server.tls);
	WIRE_TEXT(w, order->server.host);
	wire_u16(w, &order->server.port);
	WIRE_TEXT(w, order->server.authority);
	wire_span(w, &order->ca, HERALD_CA_MAX);
	WIRE_TEXT(w, order->path);
	wire_span(w, &order->key, HERALD_KEY_MAX);
}
