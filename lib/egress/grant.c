#include "lib/egress/grant.h"

#include <stdio.h>

void egress_limits_fields(struct wire *w, struct egress_limits *limits)
{
	wire_count(w, &limits->connections, EGRESS_CONNECTIONS_MAX);
	wire_u32(w, &limits->opens_per_s);
	wire_u64(w, &limits->bytes_per_s);
	wire_u64(w, &limits->bytes_out);
}

void egress_proxy_fields(struct wire *w, struct egress_proxy *proxy)
{
	WIRE_TEXT(w, proxy->host);
	wire_u16(w, &proxy->port);
	WIRE_TEXT(w, proxy->user);
	WIRE_TEXT(w, proxy->password);
	wire_bool(w, &proxy->tls);
	WIRE_TEXT(w, proxy->server_name);
	wire_span(w, &proxy->ca, EGRESS_CA_MAX);
}

void credential_list_fields(struct wire *w, uint32_t *count, struct credential *all)
{
	wire_count(w, count, CREDENTIALS_MAX);
	for (struct credential *c = all; c < all + *count; c++) {
		wire_count(w, &c->kind, CREDENTIAL_KINDS - 1);
		WIRE_TEXT(w, c->name);
		WIRE_TEXT(w, c->placeholder);
		wire_strings(w, &c->hosts, RULES_BYTES_MAX);
		WIRE_TEXT(w, c->header);
		wire_span(w, &c->value, SECRET_VALUE_MAX);
		WIRE_TEXT(w, c->role);
		wire_u64(w, &c->expires_ms);
		wire_bool(w, &c->stored);
		WIRE_TEXT(w, c->variable);
		WIRE_TEXT(w, c->problem);
	}
}

void egress_ceiling_fields(struct wire *w, void *message)
{
	struct egress_ceiling *ceiling = message;

	wire_strings(w, &ceiling->allow, RULES_BYTES_MAX);
	wire_strings(w, &ceiling->default_grant, RULES_BYTES_MAX);
	egress_limits_fields(w, &ceiling->limits);
	wire_span(w, &ceiling->ca, EGRESS_CA_MAX);
	WIRE_TEXT(w, ceiling->aws.sts);
	WIRE_TEXT(w, ceiling->aws.region);
	WIRE_TEXT(w, ceiling->aws.metadata);
	wire_strings(w, &ceiling->build, RULES_BYTES_MAX);
}

void egress_wish_fields(struct wire *w, void *message)
{
	struct egress_wish *wish = message;

	wire_bool(w, &wish->with_default);
	wire_strings(w, &wish->allow, RULES_BYTES_MAX);
	wire_strings(w, &wish->deny, RULES_BYTES_MAX);
	egress_limits_fields(w, &wish->limits);
	egress_proxy_fields(w, &wish->proxy);
	wire_bool(w, &wish->names_dns_servers);
	wire_strings(w, &wish->dns_servers, RULES_BYTES_MAX);
	credential_list_fields(w, &wish->credential_count, wish->credentials);
}

void egress_view_fields(struct wire *w, void *message)
{
	struct egress_view *view = message;

	egress_wish_fields(w, &view->wish);
	wire_bool(w, &view->has_default);
	wire_strings(w, &view->default_grant, RULES_BYTES_MAX);
}

struct rule_text egress_proxy_address(const struct egress_proxy *proxy)
{
	struct rule_text out;

	snprintf(out.text, sizeof(out.text), strchr(proxy->host, ':') ? "[%s]:%u" : "%s:%u",
		 proxy->host, proxy->port);
	return out;
}

bool ceiling_admits_proxy(struct span ceiling, const struct egress_proxy *proxy, struct error *why)
{
	struct rule_text address = egress_proxy_address(proxy);
	struct rule rule;

	return !proxy->host[0] ||
	       (rule_parse(address.text, &rule, why) == 0 &&
		ceiling_admits(ceiling, span_of(address.text, strlen(address.text) + 1), why));
}
