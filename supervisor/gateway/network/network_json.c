#include "supervisor/gateway/network/network_json.h"

#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/network/wish_draft.h"

#define ALL_TRAFFIC "0.0.0.0/0"

static struct egress_view shown;

/* Takes the reference to the value. */
static bool set(json_t *object, const char *name, json_t *value)
{
	return json_object_set_new(object, name, value) == 0;
}

/* last may be NULL. */
static json_t *list_json(struct span strings, const char *last)
{
	cleanup_json json_t *list = json_from_strings(strings);

	return last && json_array_append_new(list, text_json(last)) < 0 ? NULL : json_incref(list);
}

static bool set_list(json_t *object, const char *name, struct span strings, const char *last)
{
	return (strings.len == 0 && !last) || set(object, name, list_json(strings, last));
}

static json_t *limit_json(uint64_t limit)
{
	return limit ? json_integer((json_int_t)limit) : json_null();
}

static json_t *secret_json(const struct credential *c)
{
	cleanup_json json_t *secret = json_pack("{s:s,s:s,s:b}", "name", c->name, "variable",
						c->variable, "stored", c->stored);
	bool whole = c->stored ||
		     (set_list(secret, "hosts", c->hosts, NULL) &&
		      set(secret, "header", text_json(c->header)) &&
		      (!c->expires_ms || set(secret, "expires_at", json_time(c->expires_ms))));

	return whole ? json_incref(secret) : NULL;
}

/* Each host has one rule, with all of its headers. */
static bool add_header(json_t *network, const struct credential *c)
{
	const char *host = c->hosts.len > 0 ? (const char *)c->hosts.data : "";

	if (!json_object_get(network, "rules"))
		set(network, "rules", json_object());

	json_t *rules = json_object_get(network, "rules");

	if (!json_object_get(rules, host))
		set(rules, host, json_pack("[{s:{s:{}}}]", "transform", "headers"));

	json_t *rule = json_array_get(json_object_get(rules, host), 0);

	return set(json_object_get(json_object_get(rule, "transform"), "headers"), c->header,
		   json_from_lossy(c->value.len > 0 ? c->value : span_text(VALUE_HIDDEN)));
}

static bool add_headers(json_t *network, const struct egress_wish *w)
{
	for (uint32_t i = 0; i < w->credential_count; i++)
		if (w->credentials[i].kind == CREDENTIAL_SET &&
		    !add_header(network, &w->credentials[i]))
			return false;
	return true;
}

static json_t *e2b_proxy_json(const struct egress_proxy *proxy)
{
	cleanup_json json_t *json = json_pack("{s:s,s:s*}", "address",
					      egress_proxy_address(proxy).text, "username",
					      proxy->user[0] ? proxy->user : NULL);

	if (proxy->tls && !set(json, "tls",
			       json_pack("{s:b,s:s*}", "enabled", true, "serverName",
					 proxy->server_name[0] ? proxy->server_name : NULL)))
		return NULL;
	return json_incref(json);
}

json_t *network_json(struct span view)
{
	const struct egress_wish *w = &shown.wish;

	if (wire_decode(egress_view_fields, &shown, view) < 0)
		return NULL;

	cleanup_json json_t *network =
		json_pack("{s:o,s:{s:o,s:o,s:o,s:o},s:[]}", "allow",
			  list_json(w->allow, w->with_default ? PRESET_DEFAULT : NULL), "limits",
			  "connections", limit_json(w->limits.connections), "opens_per_second",
			  limit_json(w->limits.opens_per_s), "bytes_per_second",
			  limit_json(w->limits.bytes_per_s), "bytes_out",
			  limit_json(w->limits.bytes_out), "secrets");
	bool whole = (shown.has_default && shown.default_grant.len == 0) ||
		     set(network, "default", list_json(shown.default_grant, NULL));

	for (uint32_t i = 0; whole && i < w->credential_count; i++)
		whole = w->credentials[i].kind == CREDENTIAL_SET ||
			json_array_append_new(json_object_get(network, "secrets"),
					      secret_json(&w->credentials[i])) == 0;
	whole = whole && set_list(network, "deny", w->deny, NULL) && add_headers(network, w) &&
		(!w->proxy.host[0] ||
		 set(network, "proxy", text_json(egress_proxy_address(&w->proxy).text)));
	return whole ? json_incref(network) : NULL;
}

json_t *e2b_network_json(struct span view, bool *has_internet)
{
	cleanup_json json_t *network = json_object();
	const struct egress_wish *w = &shown.wish;

	if (wire_decode(egress_view_fields, &shown, view) < 0)
		return NULL;
	*has_internet = w->with_default && shown.has_default;

	bool whole = set_list(network, "allowOut", w->allow, NULL) &&
		     set_list(network, "denyOut", w->deny, *has_internet ? NULL : ALL_TRAFFIC) &&
		     (!w->names_dns_servers ||
		      set(network, "dnsServers", list_json(w->dns_servers, NULL))) &&
		     (!w->proxy.host[0] ||
		      set(network, "egressProxy", e2b_proxy_json(&w->proxy))) &&
		     add_headers(network, w);

	return whole ? json_incref(network) : NULL;
}
