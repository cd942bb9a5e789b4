#include "supervisor/broker/policy/fairness.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/tell.h"

#define MINUTE_NS (60 * NS_PER_S)

/* One level's rate. It starts with a whole period's worth, and is forgotten when it has that again. */
struct rate {
	struct list node;
	enum bound bound;
	uint32_t kind;
	char tenant[TENANT_NAME_MAX + 1], name[LEVEL_NAME_SIZE];
	uint64_t full_ns; /* when that will be */
	struct ration refusals;
};

struct load {
	uint64_t sandboxes, memory_bytes;
};

struct tally {
	struct load all, lasting;
	uint64_t waiting;
};

/* The level is one of those that bind s. */
static bool is_under(const struct standing *other, const struct level *level,
		     const struct standing *s)
{
	if (strcmp(other->maker.tenant, s->maker.tenant) != 0)
		return false;
	if (level->kind == LEVEL_KEY)
		return standing_has_key(other, level->name);
	if (level->kind != LEVEL_SANDBOX)
		return true;
	while (other && (!level->name[0] || strcmp(other->sandbox, level->name) != 0))
		other = other->parent;
	return other;
}

static void add_load(struct load *load, const struct standing *s)
{
	load->sandboxes++;
	load->memory_bytes += s->memory_bytes;
}

/* Helpers are counted apart, so that a tenant whose quota is full can still reach its volumes. */
static struct tally tally_others(const struct broker *b, const struct level *level,
				 const struct standing *s)
{
	const struct list *tables[] = { &b->standings, &b->expected };
	struct tally t = { .waiting = 0 };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
		list_for_each(struct standing, other, tables[i]) {
			if (other == s || !is_under(other, level, s))
				continue;
			t.waiting += other->waits;
			if ((!other->serial && !other->let_in) ||
			    (other->kind == STANDING_HELPER) != (s->kind == STANDING_HELPER))
				continue;
			add_load(&t.all, other);
			if (other->kind == STANDING_LASTING)
				add_load(&t.lasting, other);
		}
	}
	return t;
}

static bool fits(const struct level *level, const struct load *others, const struct standing *s,
		 struct refusal *obstacle)
{
	struct ruling denial;

	if (s->kind == STANDING_HELPER && others->sandboxes == 0)
		return true;
	if (others->sandboxes >= level_bound(level, QUOTA_SANDBOXES, &denial))
		return refuse_by_rule(obstacle, REFUSED_OVER_SHARE, denial.rule,
				      "the quota of sandboxes is used up, with %llu",
				      (unsigned long long)others->sandboxes);
	return others->memory_bytes + s->memory_bytes <=
		       level_bound(level, QUOTA_MEMORY_BYTES, &denial) ||
	       refuse_by_rule(obstacle, REFUSED_OVER_SHARE, denial.rule,
			      "the quota of memory has no room for %llu MiB, with %llu MiB in use",
			      s->memory_bytes / MIB, others->memory_bytes / MIB);
}

enum share fairness_let_in(const struct broker *b, struct standing *s, struct refusal *obstacle)
{
	enum share share = child_share(b, s, obstacle);
	struct authority a;

	if (share == SHARE_REFUSED)
		return share;
	standing_authority(b, s, &a);
	for (const struct level *level = a.levels; level < a.levels + a.count; level++) {
		if (level_bound(level, QUOTA_SANDBOXES, NULL) == NO_BOUND &&
		    level_bound(level, QUOTA_MEMORY_BYTES, NULL) == NO_BOUND)
			continue;

		const struct tally others = tally_others(b, level, s);

		if (!fits(level, &others.lasting, s, obstacle))
			return SHARE_REFUSED;
		if (!fits(level, &others.all, s, obstacle))
			share = SHARE_AWAITED;
	}
	s->let_in = share == SHARE_FITS;
	return share;
}

bool fairness_lets_wait(const struct broker *b, struct standing *s, struct refusal *obstacle)
{
	struct ruling denial;
	struct authority a;

	standing_authority(b, s, &a);
	for (const struct level *level = a.levels; !s->waits && level < a.levels + a.count;
	     level++) {
		uint64_t most = level_bound(level, QUOTA_QUEUED, &denial);

		if (most != NO_BOUND && tally_others(b, level, s).waiting >= most)
			return refuse_by_rule(obstacle, REFUSED_OVER_SHARE, denial.rule,
					      "it would have to wait, and no more requests may");
	}
	s->waits = true;
	return true;
}

bool fairness_are_alike(const struct standing *a, const struct standing *b)
{
	return strcmp(a->maker.tenant, b->maker.tenant) == 0 && a->parent == b->parent &&
	       a->memory_bytes == b->memory_bytes &&
	       (a->kind == STANDING_HELPER) == (b->kind == STANDING_HELPER) &&
	       a->key_count == b->key_count &&
	       (a->key_count == 0 || standing_has_key(b, a->keys[a->key_count - 1]));
}

static void forget(struct rate *rate)
{
	list_remove(&rate->node);
	free(rate);
}

/* One that has refusals still to tell of stays for a while, in case another comes. */
static void forget_full(struct broker *b, uint64_t now_ns)
{
	list_for_each(struct rate, rate, &b->fairness.rates)
		if (now_ns >= rate->full_ns &&
		    monotonic_ms() >=
			    rate->refusals.until_ms + (rate->refusals.omitted ? RATION_MS : 0))
			forget(rate);
}

/* NULL for lack of memory. */
static struct rate *rate_of(struct broker *b, const char *tenant, const struct level *level,
			    enum bound bound)
{
	list_for_each(struct rate, rate, &b->fairness.rates)
		if (rate->bound == bound && rate->kind == level->kind &&
		    strcmp(rate->tenant, tenant) == 0 && strcmp(rate->name, level->name) == 0)
			return rate;

	struct rate *fresh = malloc(sizeof(*fresh));

	if (!fresh)
		return NULL;
	*fresh = (struct rate){ .bound = bound, .kind = level->kind };
	snprintf(fresh->tenant, sizeof(fresh->tenant), "%.*s", TENANT_NAME_MAX, tenant);
	memcpy(fresh->name, level->name, sizeof(fresh->name));
	list_append(&b->fairness.rates, &fresh->node);
	return fresh;
}

/* On a refusal, *spent is the rate that has run out, or NULL. */
static bool draw(struct broker *b, const char *tenant, const struct authority *a, enum bound bound,
		 struct rate **spent, struct refusal *obstacle)
{
	bool creates = bound == QUOTA_CREATES_PER_MINUTE;
	uint64_t period_ns = creates ? MINUTE_NS : NS_PER_S, full_ns[LEVELS_MAX];
	struct rate *rates[LEVELS_MAX];
	struct ruling denial;
	uint32_t count = 0;

	if (policy_bound(a, bound, NULL) == NO_BOUND)
		return true;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	forget_full(b, now_ns);
	for (const struct level *level = a->levels; level < a->levels + a->count; level++) {
		uint64_t most = level_bound(level, bound, &denial);

		/* A sandbox's own level counts from when it has an id. */
		if (most == NO_BOUND || (level->kind == LEVEL_SANDBOX && !level->name[0]))
			continue;
		if (!(*spent = rates[count] = rate_of(b, tenant, level, bound)))
			return refuse_no_memory(obstacle);
		full_ns[count] = MAX(rates[count]->full_ns, now_ns) + period_ns / MAX(most, 1);
		if (most == 0 || full_ns[count++] > now_ns + period_ns)
			return refuse_by_rule(obstacle, REFUSED_OVER_SHARE, denial.rule,
					      "there have been too many %s",
					      creates ? "new sandboxes" : "requests");
	}
	/* A sandbox's levels have one name, and so share a rate. */
	for (uint32_t i = 0; i < count; i++)
		rates[i]->full_ns = MAX(rates[i]->full_ns, full_ns[i]);
	return true;
}

bool fairness_takes_create(struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	struct authority a;
	struct rate *spent;

	standing_authority(b, s, &a);
	return draw(b, s->maker.tenant, &a, QUOTA_CREATES_PER_MINUTE, &spent, obstacle);
}

bool fairness_takes_request(struct broker *b, const struct broker_msg *m, const struct standing *s)
{
	static const struct operation_traits too_often = { .name = "throttle",
							   .roles = UINT32_MAX };
	struct refusal obstacle;
	struct authority a;
	struct rate *spent;

	if (b->later.replayed)
		return true;
	if (s)
		standing_authority(b, s, &a);
	else
		peer_authority(b, &m->peer, &a);
	return draw(b, m->peer.tenant, &a, QUOTA_REQUESTS_PER_S, &spent, &obstacle) ||
	       permit(b, m->id,
		      &(struct operation){ .kind = OPERATION_NAMED,
					   .traits = &too_often,
					   .peer = &m->peer,
					   .standing = (struct standing *)s,
					   .obstacle = &obstacle,
					   .ration = spent ? &spent->refusals : NULL });
}

/*
 * A use counts once its sandbox is known, and so does whatever shows a token in place of a
 * certificate or a key. What takes something away, or finishes what has been counted, never does.
 */
static bool counts_on_arrival(const struct broker_msg *m)
{
	switch (m->type) {
	case BROKER_ASK_STORAGE:
		return m->storage.caller == CALLER_HOLDER && m->storage.action != STORAGE_COMMIT &&
		       m->storage.action != STORAGE_REMOVE && m->storage.action != STORAGE_ERASE &&
		       m->storage.action < STORAGE_INVENTORY;
	case BROKER_ASK_TEMPLATE:
		return m->library.caller == CALLER_HOLDER && m->library.action != TEMPLATE_REMOVE &&
		       m->library.action != TEMPLATE_BUILD_CANCEL;
	case BROKER_ASK_SECRET:
		return m->secret.action != SECRET_DELETE;
	default:
		return m->type == BROKER_ASK_RUN || m->type == BROKER_ASK_CREATE ||
		       m->type == BROKER_ASK_LIST || m->type == BROKER_ASK_PLAN;
	}
}

/* One who is not welcome must not use up the tenant's rate, and is refused further on. */
bool fairness_hears(struct broker *b, const struct broker_msg *m)
{
	struct refusal unused;

	return !counts_on_arrival(m) || !peer_is_welcome(b->trust, &m->peer, &unused) ||
	       fairness_takes_request(b, m, NULL);
}

void fairness_done(struct broker *b)
{
	list_for_each(struct rate, rate, &b->fairness.rates)
		forget(rate);
}
