#include "supervisor/broker/policy/children.h"

#include "lib/msg/secret_msg.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/network.h"

#define NO_CHILDREN "the sandbox may have no children"
#define WITHIN "a child has at most what its parent was granted"
#define ENDS "a child ends with its parent"

_Static_assert(CHILD_DEPTH_MAX <= GRANTS_ABOVE_MAX, "an order has room for every ancestor's grant");

/* Its own levels are the last. Those above only bound what these give. */
static bool has_own_rule(const struct standing *s, const struct authority *a)
{
	for (uint32_t i = a->count - s->level_count; i < a->count; i++)
		if (level_bound(&a->levels[i], BOUND_CHILDREN, NULL) != NO_BOUND)
			return true;
	return false;
}

static bool depth_is_left(const struct broker *b, const struct standing *s,
			  struct refusal *obstacle)
{
	struct ruling denial;
	struct authority a;

	for (uint32_t generations = 1; s; s = s->parent, generations++) {
		standing_authority(b, s, &a);
		if (generations > policy_bound(&a, BOUND_DEPTH, &denial))
			return refuse_by_rule(obstacle, REFUSED_BY_POLICY, denial.rule,
					      NO_CHILDREN);
		if (generations > CHILD_DEPTH_MAX)
			return refuse_by_rule(obstacle, REFUSED_BY_POLICY,
					      "the limit of children.depth",
					      NO_CHILDREN ", as it has %d ancestors",
					      CHILD_DEPTH_MAX);
	}
	return true;
}

bool children_are_allowed(const struct broker *b, const struct standing *s,
			  struct refusal *obstacle)
{
	struct refusal unused;
	struct ruling denial;
	struct authority a;

	if (!obstacle && s->level_count == 0)
		return false;
	obstacle = obstacle ?: &unused;
	standing_authority(b, s, &a);
	if (!has_own_rule(s, &a))
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY,
				      "none unless its own policy, or its key's, has `children`",
				      NO_CHILDREN);
	if (policy_bound(&a, BOUND_CHILDREN, &denial) == 0)
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY, denial.rule, NO_CHILDREN);
	return depth_is_left(b, s, obstacle);
}

static bool refuse_more(struct refusal *obstacle, const struct standing *above, const char *what,
			const char *name)
{
	return refuse_by_rule(obstacle, REFUSED_BY_POLICY, WITHIN, "%s %.300s is more than %s has",
			      what, name, above->sandbox);
}

static struct grant_above grant_of(const struct broker *b, const struct egress_wish *w)
{
	return (struct grant_above){
		.allow = w->allow,
		.base = w->with_default ? b->ceiling.default_grant : span_of(NULL, 0),
		.deny = w->deny,
	};
}

/* Where a rule is silent, or the ancestor's grant changes, the order holds the child to that. */
static bool rules_are_within(const struct broker *b, struct span rules,
			     const struct standing *above, const struct egress_wish *granted,
			     struct refusal *obstacle)
{
	const struct grant_above grant = grant_of(b, granted);
	struct rule rule;

	if (rules.len > 0 && granted->limits.bytes_out)
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY, WITHIN,
				      "%s has network.limits.bytes_out, which cannot be shared, so "
				      "its descendants get no network",
				      above->sandbox);
	for (struct rules_walk walk = rules_walk(rules); rules_next(&walk, &rule);)
		if (!ceiling_covers(grant.allow, &rule) && !ceiling_covers(grant.base, &rule))
			return refuse_more(obstacle, above, "the network rule",
					   rule_text(&rule).text);
	return true;
}

static bool has_stored(const struct egress_wish *w, const char *name)
{
	for (uint32_t i = 0; i < w->credential_count; i++)
		if (w->credentials[i].stored && strcmp(w->credentials[i].name, name) == 0)
			return true;
	return false;
}

/* A value that comes with the request is its sender's to give. */
static bool secrets_are_within(const struct egress_wish *w, const struct standing *above,
			       const struct egress_wish *granted, struct refusal *obstacle)
{
	for (const struct credential *c = w->credentials; c < w->credentials + w->credential_count;
	     c++) {
		if (c->stored && !has_stored(granted, c->name))
			return refuse_more(obstacle, above, "the secret", c->name);
		if (header_holds(c, REFERENCE_START))
			return refuse_more(obstacle, above, "a secret in the header", c->header);
	}
	return true;
}

bool child_wish_is_within(const struct broker *b, const struct standing *s, const struct wish *wish,
			  struct refusal *obstacle)
{
	static struct egress_wish w, granted;

	if (!s->parent || !wish)
		return true;
	wish_open(wish, &w);
	wish_close(&w);
	if (w.proxy.host[0])
		return refuse_more(obstacle, s->parent, "the egressProxy", w.proxy.host);
	for (const struct standing *above = s->parent; above; above = above->parent) {
		wish_open(above->wish, &granted);
		wish_close(&granted);
		if (!rules_are_within(b, w.allow, above, &granted, obstacle) ||
		    !secrets_are_within(&w, above, &granted, obstacle))
			return false;
	}
	return true;
}

/* By its id, as the name may since have gone to another. One that does not exist has none. */
static bool has_volume(const struct volume_mounts *mounts, const char *id, const char *path)
{
	for (const struct volume_mount *v = mounts->at; id[0] && v < mounts->at + mounts->count;
	     v++)
		if (strcmp(v->id, id) == 0 && (!path || strcmp(v->path, path) == 0))
			return true;
	return false;
}

static int note_files(void *arg, const struct span paths[ACCESSES])
{
	(void)arg;
	(void)paths;
	return 1;
}

static bool volume_is_within(const struct broker *b, const struct standing *parent,
			     const struct volume_mount *v, struct refusal *obstacle)
{
	struct authority a;

	if (!has_volume(parent->mounts, v->id, NULL))
		return refuse_more(obstacle, parent, "the volume", v->name);
	/* Its parent either may not write it, or is its one writer. */
	if (v->mode == VOLUME_WRITABLE)
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY, WITHIN,
				      "a child may mount the volume %s only read-only or layered",
				      v->name);
	/* Elsewhere, it could read what `files` keeps from its parent. */
	standing_authority(b, parent, &a);
	return has_volume(parent->mounts, v->id, v->path) ||
	       policy_each_files(&a, note_files, NULL) == 0 ||
	       refuse_by_rule(
		       obstacle, REFUSED_BY_POLICY, WITHIN,
		       "under `files`, a child may mount the volume %s only where its parent has it",
		       v->name);
}

bool child_is_within(const struct broker *b, const struct standing *s,
		     const struct sandbox *lasting, struct refusal *obstacle)
{
	if (!s->parent)
		return true;
	if (lasting && lasting->record.lifecycle.on_timeout != TIMEOUT_KILL)
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY, ENDS,
				      "a child cannot be paused at its timeout");
	for (uint32_t i = 0; i < s->mounts->count; i++)
		if (!volume_is_within(b, s->parent, &s->mounts->at[i], obstacle))
			return false;
	return child_wish_is_within(b, s, s->wish, obstacle);
}

void child_narrow_ports(struct broker *b, const struct standing *s, struct sandbox *lasting)
{
	if (!s->parent)
		return;

	const struct sandbox *parent = sandboxes_find(&b->sandboxes, s->maker.tenant,
						      s->parent->sandbox);

	lasting->record.private_ports |= !parent || parent->record.private_ports;
}

enum share child_share(const struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	const struct list *tables[] = { &b->standings, &b->expected };
	enum share share = SHARE_FITS;
	struct ruling denial;
	struct authority a;

	for (const struct standing *above = s->parent; above; above = above->parent) {
		uint64_t all = 0, lasting = 0;

		for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
			list_for_each(struct standing, other, tables[i]) {
				bool counts = other != s && (other->serial || other->let_in) &&
					      standing_descends_from(other, above);

				all += counts;
				lasting += counts && other->kind == STANDING_LASTING;
			}
		}
		standing_authority(b, above, &a);

		uint64_t most = policy_bound(&a, BOUND_CHILDREN, &denial);

		if (all < most)
			continue;
		refuse_by_rule(obstacle, REFUSED_OVER_SHARE, denial.rule,
			       "%s has all the descendants that it may, with %llu", above->sandbox,
			       (unsigned long long)all);
		if (lasting >= most)
			return SHARE_REFUSED;
		share = SHARE_AWAITED;
	}
	return share;
}

bool child_may_be_saved(const struct standing *s, struct refusal *obstacle)
{
	return !s->parent ||
	       refuse_by_rule(obstacle, REFUSED_BY_POLICY, ENDS,
			      "the sandbox %s is a child, so it cannot be paused, saved or forked",
			      s->sandbox);
}

void child_narrow_order(const struct broker *b, const struct standing *s,
			struct egress_order *order)
{
	struct egress_policy *policy = &order->policy;
	static struct egress_wish granted;

	for (s = s ? s->parent : NULL; s; s = s->parent) {
		wish_open(s->wish, &granted);
		policy->above[policy->above_count++] =
			granted.limits.bytes_out ? (struct grant_above){ .allow.len = 0 } :
						   grant_of(b, &granted);
		order->limits = network_lower_limits(&order->limits, &granted.limits);
		if (granted.proxy.host[0])
			order->proxy = granted.proxy;
		wish_close(&granted);
	}
}

bool children_rewish(struct broker *b, const struct standing *s)
{
	bool sent = true;

	if (s->is_parent)
		list_for_each(struct standing, other, &b->standings)
			if (standing_descends_from(other, s))
				sent &= links_rewish(b, other->serial, other->wish);
	return sent;
}
