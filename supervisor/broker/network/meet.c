#include "supervisor/broker/network/meet.h"

#include "lib/egress/path.h"

static bool is_below(const char *name, const char *domain)
{
	size_t len = strlen(name), tail = strlen(domain);

	return len > tail && name[len - tail - 1] == '.' && strcmp(name + len - tail, domain) == 0;
}

static bool host_is_within(const struct rule *inner, const struct rule *outer)
{
	if (outer->kind == RULE_PUBLIC)
		return true;
	if (outer->kind == RULE_RANGE || inner->kind == RULE_RANGE)
		return outer->kind == inner->kind && ip_contains(&outer->range, &inner->range);
	return (inner->kind == outer->kind && strcmp(inner->name, outer->name) == 0) ||
	       (outer->kind == RULE_DOMAIN && is_below(inner->name, outer->name));
}

static bool path_is_within(const struct rule *inner, const struct rule *outer)
{
	return !outer->path[0] || (inner->path[0] && path_is_under(inner->path, outer->path));
}

/* Of two hosts or two paths, either one is within the other or they have nothing in common. */
static bool meet(const struct rule *a, const struct rule *b, struct rule *both)
{
	const struct rule *host = host_is_within(a, b) ? a : host_is_within(b, a) ? b : NULL;
	const struct rule *path = path_is_within(a, b) ? a : path_is_within(b, a) ? b : NULL;

	if (!host || !path)
		return false;
	*both = *host;
	memcpy(both->path, path->path, sizeof(both->path));
	both->first_port = MAX(a->first_port, b->first_port);
	both->last_port = MIN(a->last_port ?: b->last_port, b->last_port ?: a->last_port);
	both->methods = (a->methods ?: b->methods) & (b->methods ?: a->methods);
	return both->first_port <= both->last_port && (both->methods || !(a->methods | b->methods));
}

int rules_meet(struct span a, struct span b, size_t max, struct buf *out)
{
	struct rule one, other, both;
	size_t count = 0;

	for (struct rules_walk as = rules_walk(a); rules_next(&as, &one);) {
		for (struct rules_walk bs = rules_walk(b); rules_next(&bs, &other);) {
			if (!meet(&one, &other, &both))
				continue;

			int r = ++count > max ? -EMSGSIZE :
						buf_put_string(out, rule_text(&both).text);

			if (r < 0)
				return r == -EMSGSIZE ? -E2BIG : r;
		}
	}
	return 0;
}
