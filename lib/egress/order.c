#include "lib/egress/order.h"

static void authority_fields(struct wire *w, struct authority *a)
{
	wire_count(w, &a->count, LEVELS_MAX);
	for (uint32_t i = 0; i < a->count; i++)
		level_fields(w, &a->levels[i]);
}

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
	authority_fields(w, &order->authority);
	wire_count(w, &order->labels, LABELS_ALL);
	wire_bool(w, &order->records);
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

bool order_policies_allow(const struct egress_order *order, const struct target *target,
			  const char *method, const char *path, struct error *why)
{
	struct ruling ruling = policy_judge_target(&order->authority, target, method, path);

	return ruling.verdict != VERDICT_DENY || fail(why, false, BY_POLICY "%s", ruling.rule);
}

bool order_allows(const struct egress_order *order, const struct target *target, const char *method,
		  const char *path, struct error *why)
{
	return order_policies_allow(order, target, method, path, why) &&
	       judge_target(&order->policy, target, method, path, why);
}

bool order_needs_requests(const struct egress_order *order, const struct target *target)
{
	return judge_needs_requests(&order->policy, target) ||
	       policy_needs_requests(&order->authority, target);
}

bool order_needs_methods(const struct egress_order *order, const struct target *target)
{
	return judge_needs_methods(&order->policy, target) ||
	       policy_needs_methods(&order->authority, target);
}

struct ruling order_ruling(const struct egress_order *order, const struct target *target,
			   const char *method, const char *path)
{
	struct ruling strictest = { .verdict = VERDICT_ALLOW };
	struct authority one = { .count = 1 };

	for (uint32_t i = 0; i < order->authority.count; i++) {
		one.levels[0] = order->authority.levels[i];

		struct ruling ruling = policy_judge_target(&one, target, method, path);

		if (ruling.verdict == VERDICT_ASK && target->port &&
		    policy_needs_requests(&one, target) != (method != NULL))
			ruling.verdict = VERDICT_ALLOW;
		if (ruling.verdict > strictest.verdict || !strictest.rule[0])
			strictest = ruling;
	}
	return strictest;
}
