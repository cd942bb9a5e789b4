#include "lib/egress/order.h"

void egress_order_fields(struct wire *w, void *message)
{
	struct egress_order *order = message;

	wire_strings(w, &order->policy.ceiling, RULES_BYTES_MAX);
	wire_strings(w, &order->policy.allow, RULES_BYTES_MAX);
	wire_strings(w, &order->policy.base, RULES_BYTES_MAX);
	wire_strings(w, &order->policy.deny, RULES_BYTES_MAX);
	wire_count(w, &order->policy.above_count, GRANTS_ABOVE_MAX);
	for (uint32_t i = 0; i < order->policy.above_count; i++) {
		wire_strings(w, &order->policy.above[i].allow, RULES_BYTES_MAX);
		wire_strings(w, &order->policy.above[i].base, RULES_BYTES_MAX);
		wire_strings(w, &order->policy.above[i].deny, RULES_BYTES_MAX);
	}
	egress_limits_fields(w, &order->limits);
	egress_proxy_fields(w, &order->proxy);
	wire_count(w, &order->resolver_count, RESOLVERS_MAX);
	for (uint32_t i = 0; i < order->resolver_count; i++)
		ip_fields(w, &order->resolvers[i]);
	wire_span(w, &order->ca, EGRESS_CA_MAX);
	wire_span(w, &order->issuer_cert, EGRESS_CA_MAX);
	wire_span(w, &order->issuer_key, EGRESS_CA_MAX);
	credential_list_fields(w, &order->credential_count, order->credentials);
}
