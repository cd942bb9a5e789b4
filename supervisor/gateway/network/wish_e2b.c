/* E2B's network settings, as a wish. Those for inbound traffic are life_request.c's. */
#include <stdio.h>
#include <strings.h>

#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/wish_draft.h"
#include "supervisor/gateway/network/wish_request.h"

#define DNS_SERVERS_MAX 10
#define IDENTITY_REFERENCE "${e2b.identity."
#define PEM_START "-----BEGIN CERTIFICATE-----"

static bool is_range(const char *text)
{
	struct ip ip;

	return ip_parse(text, &ip) == 0 || ip_parse_prefixed(text, &ip) == 0;
}

/* A range keeps the client's spelling, as callers compare it with the sandbox's info. */
static int add_range(struct buf *list, const char *text, struct error *err)
{
	size_t before = list->len;
	int r = rules_add(list, text, err);

	if (r < 0)
		return r;
	list->len = before;
	r = buf_put_string(list, text);
	return r < 0 ? fail(err, r, "a list has at most %llu KiB", RULES_BYTES_MAX / KIB) : 0;
}

static int add_allowed(void *draft, const char *text, struct error *err)
{
	struct draft *d = draft;

	return is_range(text) ? add_range(&d->allow, text, err) : draft_allow(d, text, err);
}

static int add_denied(void *draft, const char *text, struct error *err)
{
	struct draft *d = draft;
	struct rule rule;

	if (!is_range(text))
		return fail(err, -EINVAL,
			    "only an address or a range can be denied, such as 192.0.2.0/24; "
			    "to keep to some names, deny 0.0.0.0/0 and allow those");
	if (rule_parse(text, &rule, err) < 0)
		return -EINVAL;
	if (rule.kind != RULE_PUBLIC)
		return add_range(&d->deny, text, err);
	d->wish.with_default = false;
	return 0;
}

static int add_dns_server(void *list, const char *text, struct error *err)
{
	struct ip ip;

	if (ip_parse(text, &ip) < 0 || ip.family != AF_INET)
		return fail(err, -EINVAL, "it is no IPv4 address");
	return buf_put_string(list, text);
}

static int check_object(json_t *value, const char *label, const char *const *names,
			struct problem *problem)
{
	if (value && !json_is_object(value))
		return problem_invalid(problem, "%s must be an object", label);
	return names ? json_check_members(value, names, label, problem) : 0;
}

static int read_value(const json_t *value, const char *label, struct span *out,
		      struct problem *problem)
{
	struct span text = json_span(value);
	struct error err;

	if (!json_is_string(value))
		return problem_invalid(problem, "%s must be a string", label);
	if (text.len > 0 && draft_check(secret_value_check(text, &err), label, &err, problem) < 0)
		return -EINVAL;
	if (field_is(value, VALUE_HIDDEN))
		return problem_invalid(problem,
				       "%s is what the sandbox's info shows; give the value again",
				       label);
	if (strstr(json_string_value(value), IDENTITY_REFERENCE))
		return problem_set(problem, PROBLEM_NOT_SUPPORTED,
				   "%s is not supported: sandboxes have no workload identity",
				   label);
	while (text.len > 0 && strchr(" \t", text.data[text.len - 1]))
		text.len--;
	while (text.len > 0 && strchr(" \t", text.data[0]))
		text = span_of(text.data + 1, text.len - 1);
	*out = text;
	return 0;
}

/* Of two rules for one host and header, the later holds. */
static struct credential *credential_for(struct draft *d, struct span host, const char *header,
					 struct problem *problem)
{
	struct buf *hosts;

	for (uint32_t i = 0; i < d->wish.credential_count; i++)
		if (span_equal(buf_span(&d->hosts[i]), host) &&
		    strcasecmp(d->wish.credentials[i].header, header) == 0)
			return &d->wish.credentials[i];

	struct credential *c = draft_add_credential(d, &hosts, problem);

	if (!c || field_check_room(buf_put(hosts, host.data, host.len), problem) < 0)
		return NULL;
	c->kind = CREDENTIAL_SET;
	snprintf(c->name, sizeof(c->name), "%s", header);
	snprintf(c->header, sizeof(c->header), "%s", header);
	return c;
}

static int read_rule(json_t *rule, const char *label, struct span host, struct draft *d,
		     struct problem *problem)
{
	json_t *transform = field_of(rule, "transform"), *all = field_of(transform, "headers");
	char inner[2 * LABEL_SIZE];
	struct error err;

	snprintf(inner, sizeof(inner), "%s.transform", label);
	if (check_object(rule, label, (const char *[]){ "transform", NULL }, problem) < 0 ||
	    check_object(transform, inner, (const char *[]){ "headers", NULL }, problem) < 0)
		return -EINVAL;
	snprintf(inner, sizeof(inner), "%s.transform.headers", label);
	if (check_object(all, inner, NULL, problem) < 0)
		return -EINVAL;
	for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
		const char *header = json_object_iter_key(at);
		struct credential *c;

		/* A whole line may have been given as the name. */
		snprintf(inner, sizeof(inner), "%s.transform.headers[\"%.*s\"]", label,
			 (int)MIN(strcspn(header, ": "), HEADER_NAME_SIZE), header);
		if (draft_check(secret_header_check(header, &err), inner, &err, problem) < 0 ||
		    !(c = credential_for(d, host, header, problem)) ||
		    read_value(json_object_iter_value(at), inner, &c->value, problem) < 0)
			return -EINVAL;
	}
	return 0;
}

static int read_rules(json_t *rules, const char *prefix, struct draft *d, struct problem *problem)
{
	char label[LABEL_SIZE];
	struct error err;

	snprintf(label, sizeof(label), "%srules", prefix);
	if (check_object(rules, label, NULL, problem) < 0)
		return -EINVAL;
	if (json_object_size(rules) > RULES_MAX)
		return problem_invalid(problem, "%s has over %d hosts", label, RULES_MAX);
	for (void *at = json_object_iter(rules); at; at = json_object_iter_next(rules, at)) {
		cleanup_buf struct buf host = BUF_INIT(RULES_BYTES_MAX);
		const char *key = json_object_iter_key(at);
		const json_t *list = json_object_iter_value(at);
		int len = snprintf(label, sizeof(label), "%srules[\"%.200s\"]", prefix, key);

		if (draft_check(secret_hosts_add(&host, key, &err), label, &err, problem) < 0)
			return -EINVAL;
		if (!json_is_array(list))
			return problem_invalid(problem, "%s must be a list", label);
		for (size_t i = 0; i < json_array_size(list); i++) {
			snprintf(label + len, sizeof(label) - len, "[%zu]", i);
			if (read_rule(json_array_get(list, i), label, buf_span(&host), d, problem) <
			    0)
				return -EINVAL;
		}
	}
	return 0;
}

/* Unlike field_name(), it takes an empty string for none. */
static int read_text(const json_t *object, const char *name, const char *prefix, char *out,
		     size_t size, struct problem *problem)
{
	const json_t *value = field_of(object, name);
	char label[2 * LABEL_SIZE];

	snprintf(label, sizeof(label), "%s.%s", prefix, name);
	return !value || field_is(value, "") ?
		       0 :
		       field_copy(field_string(value), label, out, size, problem);
}

static int read_proxy_tls(json_t *tls, const char *label, struct egress_proxy *proxy,
			  struct problem *problem)
{
	static const char *const names[] = { "enabled", "serverName", "caCert", NULL };
	const json_t *ca = field_of(tls, "caCert");
	char *name = proxy->server_name;
	struct error err;

	if (check_object(tls, label, names, problem) < 0 ||
	    read_text(tls, "serverName", label, name, sizeof(proxy->server_name), problem) < 0)
		return -EINVAL;
	if (tls && !json_is_boolean(field_of(tls, "enabled")))
		return problem_invalid(problem, "%s.enabled must be true or false", label);
	proxy->tls = json_is_true(field_of(tls, "enabled"));
	if (!proxy->tls && (ca || name[0]))
		return problem_invalid(problem, "%s has settings, but is not enabled", label);
	if (name[0] && host_name_parse(span_text(name), name, &err) < 0)
		return problem_invalid(problem, "%s.serverName: %s", label, err.text);
	if (ca && (!field_string(ca) || !strstr(field_string(ca), PEM_START)))
		return problem_invalid(problem, "%s.caCert must be certificates in PEM", label);
	proxy->ca = json_span(ca);
	return 0;
}

static bool read_address(const char *text, struct egress_proxy *proxy)
{
	struct error err;
	struct rule rule;

	if (!text || strstr(text, "://") || rule_parse(text, &rule, &err) < 0 || rule.methods ||
	    rule.path[0] || !rule.first_port || rule.first_port != rule.last_port)
		return false;
	proxy->port = rule.first_port;
	snprintf(proxy->host, sizeof(proxy->host), "%s",
		 rule.kind == RULE_RANGE ? ip_text(&rule.range).text : rule.name);
	return rule.kind == RULE_NAME ||
	       (rule.kind == RULE_RANGE && rule.range.prefix == 8 * ip_size(&rule.range));
}

static int read_proxy(json_t *json, const char *prefix, struct egress_proxy *proxy,
		      struct problem *problem)
{
	static const char *const names[] = { "address", "username", "password", "tls", NULL };
	char label[LABEL_SIZE];

	if (!json)
		return 0;
	snprintf(label, sizeof(label), "%segressProxy", prefix);
	if (check_object(json, label, names, problem) < 0 ||
	    read_text(json, "username", label, proxy->user, sizeof(proxy->user), problem) < 0 ||
	    read_text(json, "password", label, proxy->password, sizeof(proxy->password), problem) <
		    0)
		return -EINVAL;
	if (!read_address(field_string(field_of(json, "address")), proxy))
		return problem_invalid(problem,
				       "%s.address must be a host and a port, such as "
				       "proxy.example.com:1080",
				       label);
	if (proxy->password[0] && !proxy->user[0])
		return problem_invalid(problem, "%s.password goes with a username", label);
	snprintf(label, sizeof(label), "%segressProxy.tls", prefix);
	return read_proxy_tls(field_of(json, "tls"), label, proxy, problem);
}

static int read_list(json_t *network, const char *prefix, const char *name, draft_item_fn *add,
		     void *to, struct problem *problem)
{
	char label[LABEL_SIZE];

	snprintf(label, sizeof(label), "%s%s", prefix, name);
	return draft_read_list(field_of(network, name), label, add, to, problem);
}

static int read_outbound(json_t *body, json_t *network, struct draft *d, struct problem *problem)
{
	const char *prefix = body == network ? "" : "network.";
	const json_t *servers = field_of(network, "dnsServers");

	d->wish.names_dns_servers = servers != NULL;
	if (json_array_size(servers) > DNS_SERVERS_MAX)
		return problem_invalid(problem, "%sdnsServers has over %d items", prefix,
				       DNS_SERVERS_MAX);
	/* An allow beats a deny. */
	if (field_flag(body, "allow_internet_access", &d->wish.with_default, problem) < 0 ||
	    read_list(network, prefix, "denyOut", add_denied, d, problem) < 0 ||
	    read_list(network, prefix, "allowOut", add_allowed, d, problem) < 0 ||
	    read_list(network, prefix, "dnsServers", add_dns_server, &d->dns_servers, problem) <
		    0 ||
	    read_rules(field_of(network, "rules"), prefix, d, problem) < 0)
		return -EINVAL;
	return read_proxy(field_of(network, "egressProxy"), prefix, &d->wish.proxy, problem);
}

int wish_read_e2b(json_t *body, struct buf *wish, struct problem *problem)
{
	const json_t *internet = field_of(body, "allow_internet_access");
	json_t *network = field_of(body, "network");

	if (!network && (!internet || json_is_true(internet)))
		return 0;

	cleanup_draft struct draft *d = draft_new();

	if (!d)
		return problem_no_memory(problem);
	if (read_outbound(body, network, d, problem) < 0)
		return -EINVAL;
	return draft_asks_nothing(d) ? 0 : draft_encode(d, wish, problem);
}

int wish_read_e2b_change(json_t *body, struct buf *wish, uint32_t *parts, struct problem *problem)
{
	static const char *const names[] = { "allowOut",    "denyOut",	  "rules",
					     "egressProxy", "dnsServers", "allow_internet_access",
					     NULL };
	cleanup_draft struct draft *d = draft_new();

	if (!d)
		return problem_no_memory(problem);
	if (json_check_members(body, names, "the request", problem) < 0 ||
	    read_outbound(body, body, d, problem) < 0)
		return -EINVAL;
	*parts = WISH_PART_E2B;
	return draft_encode(d, wish, problem);
}
