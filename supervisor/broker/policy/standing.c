#include "supervisor/broker/policy/standing.h"

#include <assert.h>
#include <stdio.h>

#include "lib/linux/sealed.h"
#include "lib/text/ascii.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/broker.h"
#include "supervisor/broker/policy/policies.h"

#define SEALED_MAX (STANDING_LEVELS_BYTES_MAX + 8 * KIB)

/* These are stored as numbers. */
_Static_assert(LEVEL_KEY == 2 && LEVEL_SANDBOX == 3, "levels");

static const struct volume_mounts no_mounts;

struct standing *standing_plain(const char *tenant)
{
	struct standing *s = malloc(sizeof(*s));

	if (!s)
		return NULL;
	*s = (struct standing){ .holders = 1,
				.kind = STANDING_LASTING,
				.levels = BUF_INIT(STANDING_LEVELS_BYTES_MAX),
				.mounts = &no_mounts };
	list_init(&s->node);
	snprintf(s->maker.tenant, sizeof(s->maker.tenant), "%.*s", TENANT_NAME_MAX, tenant);
	return s;
}

struct standing *standing_copy(const struct standing *model)
{
	cleanup_standing struct standing *s = standing_plain("");

	if (!s)
		return NULL;
	*s = *model;
	list_init(&s->node);
	s->holders = 1;
	s->serial = 0;
	s->is_parent = s->let_in = s->waits = false;
	s->levels = BUF_INIT(STANDING_LEVELS_BYTES_MAX);
	s->mounts = &no_mounts;
	standing_hold(s->parent);
	wish_hold(s->wish);
	if (buf_put(&s->levels, model->levels.data, model->levels.len) < 0 ||
	    !standing_set_mounts(s, model->mounts))
		return NULL;
	return standing_hold(s);
}

struct standing *standing_hold(struct standing *s)
{
	if (s)
		s->holders++;
	return s;
}

void standing_drop(struct standing **s)
{
	for (struct standing *at = *s, *parent; at && --at->holders == 0; at = parent) {
		parent = at->parent;
		list_remove(&at->node);
		buf_done(&at->levels);
		wish_drop(&at->wish);
		standing_set_mounts(at, &no_mounts);
		free(at);
	}
	*s = NULL;
}

void standing_set_wish(struct standing *s, struct wish *wish)
{
	wish_hold(wish);
	wish_drop(&s->wish);
	s->wish = wish;
}

bool standing_set_mounts(struct standing *s, const struct volume_mounts *mounts)
{
	struct volume_mounts *own = mounts->count > 0 ? malloc(sizeof(*own)) : NULL;

	if (mounts->count > 0 && !own)
		return false;
	if (own)
		*own = *mounts;
	if (s->mounts != &no_mounts)
		free((void *)s->mounts);
	s->mounts = own ?: &no_mounts;
	return true;
}

/* Kept for ever, as saves have it. A policy is checked when it comes in, and not at each use. */
static void level_layout(struct wire *w, void *message)
{
	struct level *level = message;

	wire_count(w, &level->kind, LEVEL_SANDBOX);
	wire_check(w, level->kind >= LEVEL_KEY);
	WIRE_TEXT(w, level->name);
	wire_span(w, &level->policy, POLICY_BYTES_MAX);
}

static bool next_level(struct wire *walk, struct level *level)
{
	if (walk->in.left == 0)
		return false;
	level_layout(walk, level);
	return walk->error == 0;
}

static struct wire walk_levels(const struct standing *s)
{
	return (struct wire){ .in = cursor_of(buf_span(&s->levels)) };
}

uint32_t standing_level_count(const struct standing *s)
{
	uint32_t count = 0;

	for (; s; s = s->parent)
		count += s->level_count;
	return count;
}

static bool add_level(struct standing *s, const struct level *level, struct refusal *obstacle)
{
	if (level->policy.len == 0)
		return true;
	if (standing_level_count(s) >= STANDING_LEVELS_MAX)
		return refuse(obstacle, REFUSED_INVALID,
			      "policy: a sandbox has at most %d policies, with those of its keys "
			      "and its ancestors",
			      STANDING_LEVELS_MAX);

	int r = wire_encode(level_layout, level, &s->levels);

	if (r == -EMSGSIZE)
		return refuse(obstacle, REFUSED_INVALID,
			      "policy: a sandbox's policies, with those of its keys, compile to at "
			      "most %llu KiB together",
			      STANDING_LEVELS_BYTES_MAX / KIB);
	s->level_count += r == 0;
	return r == 0 || refuse_no_memory(obstacle);
}

bool standing_narrow(struct standing *s, struct span policy, struct refusal *obstacle)
{
	struct level level = { .kind = 0 };

	if (policy.len == 0)
		return true;
	if (!policy_is_sound(policy))
		return refuse(obstacle, REFUSED_INVALID,
			      "the gateway garbled the request's policy");
	for (struct wire walk = walk_levels(s); next_level(&walk, &level);)
		if (level.kind == LEVEL_SANDBOX && span_equal(level.policy, policy))
			return true;
	return add_level(s, &(struct level){ LEVEL_SANDBOX, .policy = policy }, obstacle);
}

bool standing_inherit(struct standing *s, const struct standing *other, struct refusal *obstacle)
{
	struct level level = { .kind = 0 };

	s->labels |= other->labels;
	for (struct wire walk = walk_levels(other); next_level(&walk, &level);)
		if (level.kind == LEVEL_SANDBOX && !standing_narrow(s, level.policy, obstacle))
			return false;
	return true;
}

static bool is_id(const char *text)
{
	return !text[strspn(text, ALPHANUMERIC "_-")];
}

int standing_set_levels(struct standing *s, struct span levels)
{
	struct wire walk = { .in = cursor_of(levels) };
	struct level level = { .kind = 0 };
	uint32_t count = 0;

	while (next_level(&walk, &level))
		wire_check(&walk, ++count <= STANDING_LEVELS_MAX && is_id(level.name) &&
					  level.policy.len > 0 && policy_is_sound(level.policy));
	if (walk.error || levels.len > STANDING_LEVELS_BYTES_MAX)
		return -EBADMSG;
	buf_done(&s->levels);
	s->level_count = count;
	return buf_put(&s->levels, levels.data, levels.len);
}

bool standing_make_anonymous(struct standing *s)
{
	struct wire walk = walk_levels(s);
	cleanup_buf struct buf before = s->levels;
	struct level level = { .kind = 0 };
	struct refusal unused;

	s->maker.name[0] = s->task[0] = '\0';
	s->key_count = s->level_count = 0;
	s->expires_ms = 0;
	s->levels = BUF_INIT(STANDING_LEVELS_BYTES_MAX);
	while (next_level(&walk, &level))
		if (!standing_narrow(s, level.policy, &unused))
			return false;
	return true;
}

static bool take_keys(const struct broker *b, struct standing *s, const struct peer *peer,
		      struct refusal *obstacle)
{
	const struct key *key = key_of_peer(b, peer), *chain[KEY_DEPTH_MAX];

	if (!key)
		return refuse(obstacle, REFUSED_BAD_KEY, "the key has expired, or been revoked");
	memcpy(s->maker.name, key->minter.name, sizeof(s->maker.name));
	s->expires_ms = key->expires_ms;
	s->key_count = key_chain(b, key, chain);
	for (uint32_t i = 0; i < s->key_count; i++) {
		const struct level level = key_level(chain[i]);

		memcpy(s->keys[i], chain[i]->id, sizeof(s->keys[i]));
		if (!add_level(s, &level, obstacle))
			return false;
	}
	return true;
}

static bool take_parent(const struct broker *b, struct standing *s, const struct peer *peer,
			struct refusal *obstacle)
{
	struct standing *parent = standing_of_sandbox(b, peer->guest);

	if (!parent)
		return refuse(obstacle, REFUSED_FORBIDDEN, "the sandbox %s, which asks, has ended",
			      peer->guest);
	parent->is_parent = true;
	s->parent = standing_hold(parent);
	s->parent_serial = parent->serial;
	s->maker = parent->maker;
	s->key_count = parent->key_count;
	s->expires_ms = parent->expires_ms;
	s->labels = parent->labels;
	memcpy(s->keys, parent->keys, sizeof(s->keys));
	memcpy(s->task, parent->task, sizeof(s->task));
	return true;
}

struct standing *standing_new(const struct broker *b, const struct peer *peer,
			      enum standing_kind kind, struct refusal *obstacle)
{
	cleanup_standing struct standing *s = standing_plain(peer->tenant);

	if (!s) {
		refuse_no_memory(obstacle);
		return NULL;
	}
	s->kind = kind;
	memcpy(s->maker.name, peer->name, sizeof(s->maker.name));
	memcpy(s->task, peer->task, sizeof(s->task));
	if (peer->guest[0] ? !take_parent(b, s, peer, obstacle) :
			     peer->key[0] && !take_keys(b, s, peer, obstacle))
		return NULL;
	return standing_hold(s);
}

struct sealed_standing {
	struct standing *s;
	struct span levels;
	struct volume_mounts mounts;
};

static void sealed_fields(struct wire *w, void *message)
{
	struct sealed_standing *sealed = message;
	struct standing *s = sealed->s;

	wire_count(w, &s->kind, STANDING_KINDS - 1);
	WIRE_TEXT(w, s->sandbox);
	WIRE_TEXT(w, s->maker.tenant);
	WIRE_TEXT(w, s->maker.name);
	WIRE_TEXT(w, s->task);
	wire_count(w, &s->key_count, KEY_DEPTH_MAX);
	for (uint32_t i = 0; i < s->key_count; i++)
		WIRE_TEXT(w, s->keys[i]);
	wire_u64(w, &s->expires_ms);
	wire_u64(w, &s->parent_serial);
	wire_count(w, &s->labels, LABELS_ALL);
	wire_u64(w, &s->recorded_bytes);
	wire_span(w, &sealed->levels, STANDING_LEVELS_BYTES_MAX);
	WIRE_TEXT(w, s->template);
	wire_u32(w, &s->cpus);
	wire_u64(w, &s->memory_bytes);
	wire_u64(w, &s->disk_bytes);
	volume_mounts_fields(w, &sealed->mounts);
	wire_u64(w, &s->since_ms);
}

int standing_seal(const struct standing *s)
{
	cleanup_buf struct buf bytes = BUF_INIT(SEALED_MAX);
	const struct sealed_standing sealed = { (struct standing *)s, buf_span(&s->levels),
						*s->mounts };

	return wire_encode(sealed_fields, &sealed, &bytes) ?: sealed_new(buf_span(&bytes));
}

struct standing *standing_unseal(int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(SEALED_MAX);
	cleanup_standing struct standing *s = standing_plain("");
	struct sealed_standing sealed = { .s = s };

	if (!s || sealed_read(fd, &bytes) < 0 ||
	    wire_decode(sealed_fields, &sealed, buf_span(&bytes)) < 0 ||
	    standing_set_levels(s, sealed.levels) < 0 || !standing_set_mounts(s, &sealed.mounts))
		return NULL;
	return standing_hold(s);
}

static void lend_levels(const struct standing *s, struct authority *out)
{
	struct level level = { .kind = 0 };

	for (struct wire walk = walk_levels(s); next_level(&walk, &level);) {
		assert(out->count < LEVELS_MAX);
		if (level.kind == LEVEL_SANDBOX)
			snprintf(level.name, sizeof(level.name), "%s", s->sandbox);
		out->levels[out->count++] = level;
	}
}

void standing_authority(const struct broker *b, const struct standing *s, struct authority *out)
{
	policies_authority(b->policies, s->maker.tenant, out);
	for (const struct standing *done = NULL; done != s;) {
		const struct standing *next = s;

		while (next->parent != done)
			next = next->parent;
		lend_levels(next, out);
		done = next;
	}
}

void peer_authority(const struct broker *b, const struct peer *peer, struct authority *out)
{
	const struct standing *guest = peer->guest[0] ? standing_of_sandbox(b, peer->guest) : NULL;
	const struct key *key = peer->key[0] ? key_of_peer(b, peer) : NULL, *chain[KEY_DEPTH_MAX];

	if (guest) {
		standing_authority(b, guest, out);
		return;
	}
	policies_authority(b->policies, peer->tenant, out);
	for (uint32_t i = 0, count = key ? key_chain(b, key, chain) : 0; i < count; i++)
		out->levels[out->count++] = key_level(chain[i]);
}

bool standing_has_key(const struct standing *s, const char *id)
{
	for (uint32_t i = 0; i < s->key_count; i++)
		if (strcmp(s->keys[i], id) == 0)
			return true;
	return false;
}

bool standing_descends_from(const struct standing *s, const struct standing *ancestor)
{
	while ((s = s->parent))
		if (s == ancestor)
			return true;
	return false;
}

struct viewer viewer_of(const struct broker *b, const struct peer *peer)
{
	struct viewer v = { .tenant = peer->tenant };

	if (peer->guest[0]) {
		v.guest = standing_of_sandbox(b, peer->guest);
		v.blind = !v.guest;
	} else if (peer->key[0]) {
		const struct key *key = key_of_peer(b, peer);

		v.key = key ? key->id : NULL;
		v.blind = !key;
	}
	return v;
}

bool viewer_sees(const struct viewer *v, const struct standing *s)
{
	return !v->blind && strcmp(s->maker.tenant, v->tenant) == 0 &&
	       (!v->key || standing_has_key(s, v->key)) &&
	       (!v->guest || standing_descends_from(s, v->guest));
}

bool standing_is_seen_by(const struct broker *b, const struct standing *s, const struct peer *peer)
{
	const struct viewer v = viewer_of(b, peer);

	return viewer_sees(&v, s);
}
