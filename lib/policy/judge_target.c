/*
 * What `network` says to a host. A rule that lets through is read narrowly, as a sandbox's grant is. One
 * that holds back is read widely, since a server may take many spellings for the same request.
 */
#include <ctype.h>

#include "lib/egress/closed.h"
#include "lib/egress/path.h"
#include "lib/policy/layer.h"

struct question {
	const char *name;
	struct ip address, untranslated;
	bool is_closed;
	uint16_t port;
	const char *method, *path;
	bool (*fits)(const struct rule *rule, const struct question *q);
};

static struct question question_of(const struct target *t, const char *method, const char *path)
{
	struct question q = { .name = t->name,
			      .address = ip_unmapped(&t->address),
			      .port = t->port,
			      .method = method,
			      .path = path };
	struct closed_range closed;

	q.untranslated = ip_untranslated(&q.address);
	q.is_closed = t->own || (q.address.family && closed_range_of(&q.address, &closed));
	return q;
}

static bool has_port(const struct rule *rule, uint16_t port)
{
	return !rule->first_port || (port >= rule->first_port && port <= rule->last_port);
}

static bool grants_host(const struct rule *rule, const struct question *q)
{
	if (rule->kind == RULE_PUBLIC)
		return !q->is_closed && (q->name[0] || q->address.family);
	if (rule->kind == RULE_RANGE)
		return (!q->name[0] || q->is_closed) && ip_contains(&rule->range, &q->address);
	return rule_names(rule, q->name);
}

static bool catches_host(const struct rule *rule, const struct question *q)
{
	if (rule->kind == RULE_RANGE)
		return ip_contains(&rule->range, &q->address) ||
		       ip_contains(&rule->range, &q->untranslated);
	return rule->kind == RULE_PUBLIC || rule_names(rule, q->name);
}

static bool may_grant(const struct rule *rule, const struct question *q)
{
	return grants_host(rule, q) && (!q->port || has_port(rule, q->port)) &&
	       (!q->method || ((!rule->methods || rule->methods & method_bit(q->method)) &&
			       path_is_under(q->path, rule->path)));
}

/* The next character of a path, unescaped any number of times and in lower case; 0 at its end. */
static int take_plain(const char **at)
{
	int c = (unsigned char)**at;

	if (!c || c == '?' || c == '#')
		return 0;
	c = path_take_unescaped(at);
	return c == '\\' ? '/' : tolower(c);
}

/* Likewise, with a run of slashes as one, and without what follows a semicolon in a segment. */
static int take_path(const char **at)
{
	int c = take_plain(at);

	while (c == ';' || c == '/') {
		const char *after = *at;
		int next = take_plain(&after);

		if (c == '/' && next && next != '/' && next != ';')
			break;
		*at = after;
		c = !next ? 0 : next == '/' ? '/' : ';';
	}
	return c;
}

static bool catches_path(const char *path, const char *prefix)
{
	int c;

	if (!prefix[0] || path_may_climb(path))
		return true;
	while ((c = take_path(&prefix)))
		if (c != take_path(&path))
			return false;
	c = take_path(&path);
	return !c || c == '/';
}

static bool surely_catches(const struct rule *rule, const struct question *q)
{
	if (!catches_host(rule, q) || !has_port(rule, q->port))
		return false;
	if (!q->method)
		return !rule->methods && !rule->path[0];
	return (!rule->methods || !method_bit(q->method) ||
		rule->methods & method_bit(q->method)) &&
	       catches_path(q->path, rule->path);
}

static bool concerns(const struct rule *rule, const struct question *q)
{
	return catches_host(rule, q) && (!q->port || has_port(rule, q->port));
}

static bool is_for_methods(const struct rule *rule, const struct question *q)
{
	return rule->methods && concerns(rule, q);
}

static bool has_request(const struct rule *rule, const struct question *q)
{
	(void)q;
	return rule->methods || rule->path[0];
}

static bool is_for_requests(const struct rule *rule, const struct question *q)
{
	return has_request(rule, q) && concerns(rule, q);
}

static bool any_rule(const struct clause *item, const struct question *q,
		     bool (*fits)(const struct rule *rule, const struct question *q))
{
	struct rules_walk walk = rules_walk(item->value);
	struct rule rule;

	while (rules_next(&walk, &rule))
		if (fits(&rule, q))
			return true;
	return false;
}

static bool item_grants(const struct clause *item, const void *q)
{
	return any_rule(item, q, may_grant);
}

static bool item_catches(const struct clause *item, const void *q)
{
	return any_rule(item, q, surely_catches);
}

static bool item_fits(const struct clause *item, const void *question)
{
	const struct question *q = question;

	return any_rule(item, q, q->fits);
}

static struct answer judge_network(const struct layer *layer, const void *question)
{
	const struct rule_test test = { item_grants, item_catches, question };

	if (!layer_find(layer, CLAUSE_NETWORK).key)
		return (struct answer){};
	return layer_judge_rules(layer, CLAUSE_NETWORK, &test,
				 layer_choice(layer, CLAUSE_NETWORK_OTHERWISE,
					      "has no rule for it"));
}

struct ruling policy_judge_target(const struct authority *a, const struct target *target,
				  const char *method, const char *path)
{
	const struct question q = question_of(target, method, path);

	return layers_judge(a, judge_network, &q);
}

static bool any_in_lists(const struct authority *a, const struct target *target,
			 enum clause_key first, enum clause_key last,
			 bool (*fits)(const struct rule *rule, const struct question *q))
{
	struct question q = question_of(target, NULL, NULL);

	q.fits = fits;
	for_each_layer(layer, a->levels, a->count)
		for (enum clause_key list = first; list <= last; list++)
			if (layer_search(&layer, list, item_fits, &q).key)
				return true;
	return false;
}

bool policy_needs_requests(const struct authority *a, const struct target *target)
{
	return any_in_lists(a, target, CLAUSE_NETWORK_ALLOW, CLAUSE_NETWORK_DENY, is_for_requests);
}

bool policy_needs_methods(const struct authority *a, const struct target *target)
{
	return any_in_lists(a, target, CLAUSE_NETWORK_ALLOW, CLAUSE_NETWORK_DENY, is_for_methods);
}

bool policy_has_request_rules(const struct authority *a)
{
	return any_in_lists(a, &(struct target){}, CLAUSE_NETWORK_ALLOW, CLAUSE_NETWORK_DENY,
			    has_request);
}

uint32_t policy_host_labels(const struct authority *a, const struct target *target)
{
	bool private = any_in_lists(a, target, CLAUSE_PRIVATE_HOSTS, CLAUSE_PRIVATE_HOSTS,
				    concerns);
	bool untrusted = any_in_lists(a, target, CLAUSE_UNTRUSTED_HOSTS, CLAUSE_UNTRUSTED_HOSTS,
				      concerns);

	return (private ? LABEL_PRIVATE : 0) | (untrusted ? LABEL_UNTRUSTED : 0);
}
