#include "lib/egress/judge.h"

#include "lib/egress/closed.h"
#include "lib/egress/path.h"

/* What is asked, with its address classed once. */
struct question {
	const char *name;
	struct ip address;
	uint16_t port;
	const char *method, *path;
	bool is_closed;
	struct closed_range closed;
};

/* How near the best rule of a list comes. */
enum fit {
	FIT_NONE,
	FIT_HOST,
	FIT_PORT,
	FIT_WHOLE,
};

struct finding {
	enum fit fit;
	bool has_methods, has_path; /* any rule that fits the port */
};

static struct question question_of(const struct target *t, const char *method, const char *path)
{
	struct question q = { t->name, ip_unmapped(&t->address), t->port, method, path, false, {} };

	q.is_closed = q.address.family && closed_range_of(&q.address, &q.closed);
	if (t->own) {
		q.is_closed = true;
		q.closed = (struct closed_range){ q.address, "the node's own address" };
	}
	return q;
}

static bool is_below(const char *name, const char *domain)
{
	size_t len = strlen(name), tail = strlen(domain);

	return len > tail && name[len - tail - 1] == '.' && strcmp(name + len - tail, domain) == 0;
}

bool rule_names(const struct rule *rule, const char *name)
{
	return rule->kind == RULE_NAME ? strcmp(name, rule->name) == 0 :
					 rule->kind == RULE_DOMAIN && is_below(name, rule->name);
}

static bool has_port(const struct rule *rule, uint16_t first, uint16_t last)
{
	return !rule->first_port || !first ||
	       (first >= rule->first_port && last <= rule->last_port);
}

static bool opens(const struct rule *rule, const struct ip *ip, const struct closed_range *closed)
{
	return rule->kind == RULE_RANGE && ip_contains(&rule->range, ip) &&
	       ip_contains(&closed->range, &rule->range);
}

/* A range never lets a name be looked up. It counts for one only when that leads somewhere closed. */
static bool fits_host(const struct rule *rule, const struct question *q, bool is_ceiling)
{
	if (rule->kind == RULE_PUBLIC)
		return !q->is_closed;
	if (rule->kind != RULE_RANGE)
		return rule_names(rule, q->name);
	if (q->is_closed && is_ceiling)
		return opens(rule, &q->address, &q->closed);
	return (!q->name[0] || q->is_closed) && ip_contains(&rule->range, &q->address);
}

static bool fits_request(const struct rule *rule, const struct question *q)
{
	return !q->method || ((!rule->methods || rule->methods & method_bit(q->method)) &&
			      path_is_under(q->path, rule->path));
}

static void search(struct span rules, const struct question *q, bool is_ceiling, struct finding *f)
{
	struct rules_walk walk = rules_walk(rules);
	struct rule rule;

	while (rules_next(&walk, &rule)) {
		if (!fits_host(&rule, q, is_ceiling))
			continue;
		f->fit = MAX(f->fit, FIT_HOST);
		if (!has_port(&rule, q->port, q->port))
			continue;
		f->fit = MAX(f->fit, fits_request(&rule, q) ? FIT_WHOLE : FIT_PORT);
		f->has_methods |= rule.methods != 0;
		f->has_path |= rule.path[0] != '\0';
	}
}

static bool is_denied(struct span deny, const struct question *q)
{
	struct rules_walk walk = rules_walk(deny);
	struct ip inner = ip_untranslated(&q->address);
	struct rule rule;

	while (rules_next(&walk, &rule))
		if (rule.kind == RULE_PUBLIC || ip_contains(&rule.range, &q->address) ||
		    ip_contains(&rule.range, &inner))
			return true;
	return false;
}

static bool is_opened(struct span ceiling, const struct question *q)
{
	struct rules_walk walk = rules_walk(ceiling);
	struct rule rule;

	while (rules_next(&walk, &rule))
		if (opens(&rule, &q->address, &q->closed) && has_port(&rule, q->port, q->port))
			return true;
	return false;
}

static void search_grant(const struct egress_policy *policy, const struct question *q,
			 struct finding *f)
{
	search(policy->allow, q, false, f);
	if (!is_denied(policy->deny, q))
		search(policy->base, q, false, f);
}

static void search_above(const struct grant_above *above, const struct question *q,
			 struct finding *f)
{
	const struct egress_policy as_own = { .allow = above->allow,
					      .base = above->base,
					      .deny = above->deny };

	search_grant(&as_own, q, f);
}

/* A name that leads somewhere closed needs a rule for each, and neither widens the other. */
static void search_ceiling(struct span ceiling, const struct question *q, struct finding *f)
{
	struct question by_name = *q, by_address = *q;
	struct finding of_address = { .fit = FIT_NONE };

	if (!q->name[0] || !q->is_closed) {
		search(ceiling, q, true, f);
		return;
	}
	by_name.is_closed = false;
	by_address.name = "";
	search(ceiling, &by_name, true, f);
	search(ceiling, &by_address, true, &of_address);
	f->fit = MIN(f->fit, of_address.fit);
	f->has_methods |= of_address.has_methods;
	f->has_path |= of_address.has_path;
}

static bool fits_whole(enum fit fit, const struct question *q, const char *list, struct error *why)
{
	if (fit == FIT_NONE)
		fail(why, 0, "the host is not in %s", list);
	else if (fit == FIT_HOST)
		fail(why, 0, "%s has the host, but not port %u", list, q->port);
	else if (fit == FIT_PORT)
		fail(why, 0, "%s has the host, but not this method or path%s", list,
		     path_may_climb(q->path) ? ", in which a server could find . or .." : "");
	return fit == FIT_WHOLE;
}

static bool fits_above(const struct egress_policy *policy, const struct question *q,
		       struct error *why)
{
	for (uint32_t i = 0; i < policy->above_count; i++) {
		struct finding f = { .fit = FIT_NONE };

		search_above(&policy->above[i], q, &f);
		if (!fits_whole(f.fit, q,
				i ? "an ancestor's allow list" : "its parent's allow list", why))
			return false;
	}
	return true;
}

bool judge_target(const struct egress_policy *policy, const struct target *target,
		  const char *method, const char *path, struct error *why)
{
	const struct question q = question_of(target, method, path);
	struct finding grant = { .fit = FIT_NONE }, ceiling = { .fit = FIT_NONE };

	if (q.is_closed && !is_opened(policy->ceiling, &q))
		return fail(why, false,
			    "%s is %s, which is closed unless the node's egress.allow names %s",
			    q.name[0] ? "its address" : "it", q.closed.what,
			    target->own ? "it" : "its range");
	if (policy->ceiling.len == 0)
		return fail(why, false,
			    "this node gives sandboxes no network: its egress.allow is empty");
	if (policy->allow.len + policy->base.len == 0)
		return fail(why, false,
			    "the sandbox has no network; ask for the host with --allow, "
			    "network.allow or E2B's allowOut");
	search_grant(policy, &q, &grant);
	search_ceiling(policy->ceiling, &q, &ceiling);
	if (q.is_closed && q.name[0] && grant.fit == FIT_NONE)
		return fail(
			why, false,
			"its address is %s, which * does not include; allow the name or the range",
			q.closed.what);
	return fits_whole(grant.fit, &q, "the sandbox's allow list", why) &&
	       fits_above(policy, &q, why) &&
	       fits_whole(ceiling.fit, &q, "the node's egress.allow", why);
}

static struct finding search_both(const struct egress_policy *policy, const struct target *target)
{
	const struct question q = question_of(target, NULL, NULL);
	struct finding f = { .fit = FIT_NONE };

	search_grant(policy, &q, &f);
	for (uint32_t i = 0; i < policy->above_count; i++)
		search_above(&policy->above[i], &q, &f);
	search_ceiling(policy->ceiling, &q, &f);
	return f;
}

bool judge_needs_requests(const struct egress_policy *policy, const struct target *target)
{
	struct finding f = search_both(policy, target);

	return f.has_methods || f.has_path;
}

bool judge_needs_methods(const struct egress_policy *policy, const struct target *target)
{
	return search_both(policy, target).has_methods;
}

bool rules_match(struct span rules, const struct target *target, const char *method,
		 const char *path)
{
	struct question q = question_of(target, method, path);
	struct finding f = { .fit = FIT_NONE };

	q.is_closed = false;
	search(rules, &q, false, &f);
	return f.fit == FIT_WHOLE;
}

static bool covers_host(const struct rule *outer, const struct rule *inner)
{
	struct closed_range closed;

	if (inner->kind == RULE_RANGE && closed_range_of(&inner->range, &closed))
		return opens(outer, &inner->range, &closed);
	if (outer->kind == RULE_PUBLIC)
		return true;
	if (inner->kind == RULE_RANGE)
		return outer->kind == RULE_RANGE && ip_contains(&outer->range, &inner->range);
	if (inner->kind == RULE_DOMAIN)
		return outer->kind == RULE_DOMAIN &&
		       (rule_names(outer, inner->name) || strcmp(outer->name, inner->name) == 0);
	return inner->kind == RULE_NAME && rule_names(outer, inner->name);
}

bool ceiling_covers(struct span ceiling, const struct rule *rule)
{
	struct rules_walk walk = rules_walk(ceiling);
	uint32_t lacking = rule->methods;
	struct rule outer;

	while (rules_next(&walk, &outer)) {
		if (!covers_host(&outer, rule) ||
		    !has_port(&outer, rule->first_port, rule->last_port) ||
		    (rule->path[0] && !path_is_under(rule->path, outer.path)))
			continue;
		lacking &= outer.methods ? ~outer.methods : 0;
		if (!lacking)
			return true;
	}
	return false;
}

bool ceiling_admits(struct span ceiling, struct span rules, struct error *why)
{
	struct rules_walk walk = rules_walk(rules);
	struct closed_range closed;
	struct rule rule;

	while (rules_next(&walk, &rule)) {
		if (ceiling_covers(ceiling, &rule))
			continue;

		bool is_closed = rule.kind == RULE_RANGE && closed_range_of(&rule.range, &closed);

		return fail(
			why, false,
			"%.200s is %s%smore than this node allows; its operator can add it to "
			"egress.allow in the node's configuration (a dev node: kiln dev up --allow)",
			rule_text(&rule).text, is_closed ? closed.what : "",
			is_closed ? ", and " : "");
	}
	return true;
}
