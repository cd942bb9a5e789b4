#include "supervisor/broker/policy/admission.h"

#include "lib/clock.h"
#include "lib/policy/clause.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/policy/fairness.h"

#define KEY_GONE "its key has expired, or been revoked"

static bool name_passes(const struct authority *a, enum named what, const char *name,
			struct refusal *obstacle)
{
	static const char *const nouns[] = { [NAMED_TEMPLATE] = "the template",
					     [NAMED_SECRET] = "the secret",
					     [NAMED_VOLUME_READ] = "reading the volume",
					     [NAMED_VOLUME_WRITE] = "writing to the volume" };
	const struct ruling ruling = policy_judge_name(a, what, name);

	return ruling.verdict == VERDICT_ALLOW ||
	       refuse_by_rule(obstacle, REFUSED_BY_POLICY, ruling.rule, "%s %s is not allowed",
			      nouns[what], name);
}

static bool size_passes(const struct authority *a, const struct standing *s,
			struct refusal *obstacle)
{
	const struct {
		enum bound bound;
		uint64_t has, unit;
		const char *noun;
	} sizes[] = { { BOUND_CPUS, s->cpus, 1, "CPUs" },
		      { BOUND_MEMORY_BYTES, s->memory_bytes, MIB, "MiB of memory" },
		      { BOUND_DISK_BYTES, s->disk_bytes, MIB, "MiB of disk" } };
	struct ruling denial;

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		if (sizes[i].has > policy_bound(a, sizes[i].bound, &denial))
			return refuse_by_rule(obstacle, REFUSED_BY_POLICY, denial.rule,
					      "a sandbox with %llu %s is not allowed",
					      (unsigned long long)(sizes[i].has / sizes[i].unit),
					      sizes[i].noun);
	return true;
}

struct secret_trial {
	const struct authority *authority;
	struct refusal *obstacle;
};

static bool secret_passes(void *arg, const char *name)
{
	const struct secret_trial *trial = arg;

	return name_passes(trial->authority, NAMED_SECRET, name, trial->obstacle);
}

static bool volumes_pass(const struct authority *a, const struct volume_mounts *mounts,
			 struct refusal *obstacle)
{
	for (const struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++)
		if (!name_passes(
			    a, v->mode == VOLUME_WRITABLE ? NAMED_VOLUME_WRITE : NAMED_VOLUME_READ,
			    v->name, obstacle))
			return false;
	return true;
}

static bool has_its_key(const struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	return s->key_count == 0 || key_by_id(b, s->keys[s->key_count - 1]) ||
	       refuse(obstacle, REFUSED_BAD_KEY, KEY_GONE);
}

/* Those that were minted from such a key are unknown too. The standing has copies of their policies. */
static bool has_key_in_doubt(const struct broker *b, const struct standing *s)
{
	uint32_t known = 0;

	while (known < s->key_count && key_by_id(b, s->keys[known]))
		known++;
	return known < s->key_count && key_is_in_doubt(b, s->keys[known]);
}

static bool passes(const struct broker *b, const struct standing *s, const struct authority *a,
		   struct refusal *obstacle)
{
	if (s->parent && !s->parent->serial)
		return refuse(obstacle, REFUSED_FORBIDDEN, "its parent has ended");
	if (s->parent && !children_are_allowed(b, s->parent, obstacle))
		return false;
	return a->count == 0 || s->kind == STANDING_HELPER ||
	       (name_passes(a, NAMED_TEMPLATE, s->template, obstacle) &&
		size_passes(a, s, obstacle) && volumes_pass(a, s->mounts, obstacle) &&
		secrets_each_name(b, s->wish, secret_passes,
				  &(struct secret_trial){ a, obstacle }));
}

bool admission_judge(const struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	struct authority a;

	standing_authority(b, s, &a);
	return has_its_key(b, s, obstacle) && passes(b, s, &a, obstacle);
}

bool admission_lets_stay(const struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	struct authority a;

	standing_authority(b, s, &a);
	for (struct level *level = a.levels; level < a.levels + a.count; level++)
		if (level->kind <= LEVEL_TENANT && span_equal(level->policy, policy_damaged()))
			level->policy.len = 0;
	return (has_key_in_doubt(b, s) || has_its_key(b, s, obstacle)) &&
	       passes(b, s, &a, obstacle);
}

bool admission_enter(struct broker *b, struct standing *s, struct refusal *obstacle)
{
	if (!drain_admits(b, s, obstacle) || !fairness_takes_create(b, s, obstacle))
		return false;
	standing_expect(b, s);
	return true;
}

bool admission_judge_wish(const struct broker *b, const struct standing *s, const struct wish *wish,
			  struct refusal *obstacle)
{
	struct authority a;

	standing_authority(b, s, &a);
	return secrets_each_name(b, wish, secret_passes, &(struct secret_trial){ &a, obstacle }) &&
	       child_wish_is_within(b, s, wish, obstacle);
}

bool admission_judge_volume(const struct broker *b, const struct peer *peer, const char *name,
			    bool writes, struct refusal *obstacle)
{
	struct authority a;

	peer_authority(b, peer, &a);
	return name_passes(&a, writes ? NAMED_VOLUME_WRITE : NAMED_VOLUME_READ, name, obstacle);
}

/* By its lifetime alone. One that has yet to start would start now. */
static uint64_t end_of_life_ms(const struct broker *b, const struct standing *s, uint64_t now_ms,
			       struct ruling *denial)
{
	struct authority a;

	standing_authority(b, s, &a);

	uint64_t lifetime_ms = policy_bound(&a, BOUND_LIFETIME_MS, denial);

	return lifetime_ms >= INT64_MAX ? NEVER : (s->since_ms ?: now_ms) + lifetime_ms;
}

uint64_t admission_limit_ms(const struct broker *b, const struct standing *s, struct refusal *why)
{
	struct ruling denial;
	uint64_t now_ms = monotonic_ms(), end_ms = end_of_life_ms(b, s, now_ms, &denial);
	uint64_t expiry_ms = s->expires_ms ?
				     now_ms + s->expires_ms - MIN(realtime_ms(), s->expires_ms) :
				     NEVER;

	if (why && expiry_ms < end_ms)
		refuse(why, REFUSED_BAD_KEY, KEY_GONE);
	else if (why && end_ms != NEVER)
		refuse_by_rule(why, REFUSED_BY_POLICY, denial.rule, "its lifetime is over");
	return MIN(end_ms, expiry_ms);
}

bool admission_judge_life(const struct broker *b, const struct standing *s, uint64_t life_ms,
			  struct refusal *obstacle)
{
	struct ruling denial;
	uint64_t now_ms = monotonic_ms(), end_ms = end_of_life_ms(b, s, now_ms, &denial);

	return now_ms + life_ms <= end_ms ||
	       refuse_by_rule(
		       obstacle, REFUSED_BY_POLICY, denial.rule,
		       "a timeout of %llu s is not allowed, as the sandbox may run for %llu s",
		       (unsigned long long)life_ms / 1000,
		       (unsigned long long)(end_ms - MIN(now_ms, end_ms)) / 1000);
}

bool admission_judge_first_life(const struct broker *b, const struct standing *s, uint64_t life_ms,
				struct refusal *obstacle)
{
	return life_ms == SANDBOX_LIFE_DEFAULT_MS || admission_judge_life(b, s, life_ms, obstacle);
}
