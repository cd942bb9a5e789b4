#include "supervisor/broker/network/order.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/egress/order.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/broker/network/issuer.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/network/roles.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/policy/standing.h"

static bool judges_requests(struct span rules)
{
	struct rule rule;

	for (struct rules_walk walk = rules_walk(rules); rules_next(&walk, &rule);)
		if (rule.methods || rule.path[0])
			return true;
	return false;
}

static bool judges_requests_above(const struct egress_policy *policy)
{
	for (uint32_t i = 0; i < policy->above_count; i++)
		if (judges_requests(policy->above[i].allow) ||
		    judges_requests(policy->above[i].base))
			return true;
	return false;
}

static bool ends_tls(const struct egress_order *order)
{
	const struct egress_policy *policy = &order->policy;

	return policy->allow.len + policy->base.len > 0 &&
	       (order->credential_count > 0 || judges_requests(policy->allow) ||
		judges_requests(policy->base) || judges_requests(policy->ceiling) ||
		judges_requests_above(policy) || policy_has_request_rules(&order->authority));
}

static bool fill(struct broker *b, const char *tenant, struct credential *c,
		 struct expansion *expansion, struct error *why)
{
	if (c->stored ? !secrets_fill(b, tenant, c, why) :
			c->kind == CREDENTIAL_SET && !secrets_expand(b, tenant, c, expansion, why))
		return false;
	return !c->expires_ms || realtime_ms() < c->expires_ms ||
	       fail(why, false, "the secret %s has expired", c->name);
}

static void add_credential(struct broker *b, const char *tenant, struct credential *c,
			   struct expansion *expansion, uint64_t *lasts_ms)
{
	uint64_t now_ms = realtime_ms();
	struct error why;

	c->problem[0] = '\0';
	if (!fill(b, tenant, c, expansion, &why))
		snprintf(c->problem, sizeof(c->problem), "%.*s", (int)sizeof(c->problem) - 1,
			 why.text);
	else if (c->expires_ms)
		*lasts_ms = MIN(*lasts_ms, c->expires_ms - now_ms);
	if (c->problem[0])
		c->value.len = 0;
}

/* Without one, egress refuses what it would have to end TLS for, and serves the rest. */
static void add_issuer(struct egress_order *order, uint64_t *lasts_ms)
{
	static uint64_t quiet_until_ms;
	struct error err;

	*lasts_ms = MIN(*lasts_ms, ORDER_RENEW_MS);
	if (issuer_get(&order->issuer_cert, &order->issuer_key, &err) == 0)
		return;
	order->issuer_cert.len = order->issuer_key.len = 0;
	*lasts_ms = MIN(*lasts_ms, ORDER_RETRY_MS);
	if (monotonic_ms() >= quiet_until_ms) {
		log_line("egress cannot end TLS: %s", err.text);
		quiet_until_ms = monotonic_ms() + RATION_MS;
	}
}

/* The buffer gets all of its room at once: if it grew, it would leave values behind. */
static int seal(const struct egress_order *order)
{
	const struct egress_policy *policy = &order->policy;
	cleanup_wipe struct buf bytes = BUF_INIT(ORDER_BYTES_MAX);
	size_t room = offsetof(struct egress_order, credentials) + policy->ceiling.len +
		      policy->allow.len + policy->base.len + policy->deny.len +
		      order->proxy.ca.len + order->ca.len + order->issuer_cert.len +
		      order->issuer_key.len;

	for (uint32_t i = 0; i < policy->above_count; i++)
		room += policy->above[i].allow.len + policy->above[i].base.len +
			policy->above[i].deny.len;
	for (uint32_t i = 0; i < order->authority.count; i++)
		room += order->authority.levels[i].policy.len;
	for (uint32_t i = 0; i < order->credential_count; i++)
		room += sizeof(struct credential) + order->credentials[i].hosts.len +
			order->credentials[i].value.len;

	int r = buf_reserve(&bytes, MIN(room, bytes.max));

	if (r == 0)
		r = wire_encode(egress_order_fields, order, &bytes);
	return r ?: sealed_new(buf_span(&bytes));
}

int order_seal(struct broker *b, const struct wish *wish, const struct standing *standing,
	       uint64_t *lasts_ms)
{
	static struct egress_order order;
	static struct egress_wish w;
	static char digests[CREDENTIALS_MAX][DIGEST_SIZE];
	struct expansion expansions[CREDENTIALS_MAX] = { 0 };

	*lasts_ms = NEVER;
	wish_open(wish, &w);
	order.policy = (struct egress_policy){
		.ceiling = b->ceiling.allow,
		.allow = w.allow,
		.base = w.with_default ? b->ceiling.default_grant : span_of(NULL, 0),
		.deny = w.deny,
	};
	if (wish && wish->for_build)
		order.policy.ceiling = order.policy.allow = b->ceiling.build;
	order.authority.count = 0;
	if (standing)
		standing_authority(b, standing, &order.authority);
	order.labels = standing ? standing->labels : 0;
	order.records = standing && !policy_audits_lightly(&order.authority);
	order.limits = network_limits(b, &w.limits);
	order.proxy = w.proxy;
	child_narrow_order(b, standing, &order);
	order.resolver_count = b->node.network.resolver_count;
	memcpy(order.resolvers, b->node.network.resolvers, sizeof(order.resolvers));
	order.ca = b->ceiling.ca;
	order.issuer_cert.len = order.issuer_key.len = 0;
	order.credential_count = wish ? w.credential_count : 0;
	for (uint32_t i = 0; i < order.credential_count; i++) {
		order.credentials[i] = w.credentials[i];
		add_credential(b, wish->tenant, &order.credentials[i], &expansions[i], lasts_ms);
		if (order.credentials[i].kind == CREDENTIAL_AWS)
			roles_conceal(b, &order.credentials[i], digests[i]);
	}
	if (ends_tls(&order))
		add_issuer(&order, lasts_ms);

	int sealed = seal(&order);

	for (uint32_t i = 0; i < order.credential_count; i++)
		expansion_done(&expansions[i]);
	explicit_bzero(order.proxy.password, sizeof(order.proxy.password));
	wish_close(&w);
	return sealed;
}
