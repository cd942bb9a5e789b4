#include "supervisor/broker/access/keys.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/broker.h"
#include "supervisor/broker/doubts.h"
#include "supervisor/broker/pace.h"
#include "supervisor/broker/state_file.h"

/* An id is the start of its key's digest, so one order serves to find both. */
struct keys {
	size_t count;
	struct key *at[NODE_KEYS_MAX]; /* by id; each is a held_key */
	struct pace pace;
};

struct held_key {
	struct key key;
	uint64_t spenders[]; /* PLAN_STEPS_MAX for a plan's; then what its spans hold */
};

static const struct state_format format = {
	"key", ".key", "kilnmkey", 1, sizeof(struct key) + KIB + POLICY_BYTES_MAX + PLAN_BYTES_MAX
};

void key_fields(struct wire *w, void *message)
{
	struct key *key = message;

	WIRE_TEXT(w, key->digest);
	WIRE_TEXT(w, key->parent);
	WIRE_TEXT(w, key->minter.tenant);
	WIRE_TEXT(w, key->minter.name);
	WIRE_TEXT(w, key->certificate.issuer);
	WIRE_TEXT(w, key->certificate.serial);
	WIRE_TEXT(w, key->name);
	WIRE_TEXT(w, key->task);
	wire_u64(w, &key->created_ms);
	wire_u64(w, &key->expires_ms);
	policy_field(w, &key->policy);
	steps_field(w, &key->steps);
	WIRE_TEXT(w, key->approval);
	for (size_t i = 0; key->steps.len > 0 && i < PLAN_STEPS_MAX; i++)
		wire_bool(w, &key->approved[i]);
}

static size_t spender_count(const struct key *key)
{
	return key->steps.len > 0 ? PLAN_STEPS_MAX : 0;
}

static size_t size_of(const struct key *key)
{
	return sizeof(struct held_key) + spender_count(key) * sizeof(uint64_t) + key->policy.len +
	       key->steps.len;
}

void key_id_of(const char *digest, char id[KEY_ID_SIZE])
{
	snprintf(id, KEY_ID_SIZE, KEY_ID_PREFIX "%.*s", 2 * KEY_NUMBER_BYTES, digest);
}

/* The index of the first that comes after this id. */
static size_t place_after(const struct keys *keys, const char *id)
{
	size_t low = 0, high = keys->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(keys->at[middle]->id, id) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Even if it has expired. */
static const struct key *held(const struct keys *keys, const char *id)
{
	size_t place = place_after(keys, id);

	return place > 0 && strcmp(keys->at[place - 1]->id, id) == 0 ? keys->at[place - 1] : NULL;
}

static const struct key *if_live(const struct key *key)
{
	return key && realtime_ms() < key->expires_ms ? key : NULL;
}

const struct key *key_by_id(const struct broker *b, const char *id)
{
	return if_live(held(b->keys, id));
}

bool key_is_in_doubt(const struct broker *b, const char *id)
{
	return !held(b->keys, id) && state_file_is_in_doubt(&format, id);
}

bool keys_may_have(const struct broker *b, const char *id)
{
	cleanup_buf struct buf bytes = {};
	struct error unused;
	struct span record;

	return doubts_any() && looks_like_key_id(id) &&
	       state_file_read(b->state_dir, &format, id, &bytes, &record, &unused) != -ENOENT;
}

const struct key *keys_find(const struct keys *keys, const struct peer *peer)
{
	char id[KEY_ID_SIZE];

	if (!keys || !peer->key[0])
		return NULL;
	key_id_of(peer->key, id);

	const struct key *key = if_live(held(keys, id));

	if (!key || strcmp(key->digest, peer->key) != 0)
		return NULL;
	return strcmp(key->minter.tenant, peer->tenant) == 0 ? key : NULL;
}

const struct key *key_of_peer(const struct broker *b, const struct peer *peer)
{
	return keys_find(b->keys, peer);
}

void key_lend_task(const struct broker *b, struct peer *peer)
{
	const struct key *key = key_of_peer(b, peer);

	if (key && !peer->task[0])
		memcpy(peer->task, key->task, sizeof(peer->task));
}

const struct key *key_after(const struct broker *b, const char *id)
{
	for (size_t i = place_after(b->keys, id); i < b->keys->count; i++)
		if (if_live(b->keys->at[i]))
			return b->keys->at[i];
	return NULL;
}

uint32_t key_chain(const struct broker *b, const struct key *key,
		   const struct key *chain[KEY_DEPTH_MAX])
{
	uint32_t count = 0;

	for (; key && count < KEY_DEPTH_MAX; key = held(b->keys, key->parent)) {
		memmove(chain + 1, chain, count++ * sizeof(void *));
		chain[0] = key;
	}
	return count;
}

bool key_is_under(const struct broker *b, const struct key *key, const struct key *elder)
{
	const struct key *chain[KEY_DEPTH_MAX];

	for (uint32_t i = key_chain(b, key, chain); i > 0; i--)
		if (chain[i - 1] == elder)
			return true;
	return false;
}

struct level key_level(const struct key *key)
{
	struct level level = { .kind = LEVEL_KEY, .policy = key->policy };

	memcpy(level.name, key->id, sizeof(key->id));
	return level;
}

bool key_name(const struct broker *b, struct key *key)
{
	key_id_of(key->digest, key->id);
	return strspn(key->digest, "0123456789abcdef") == DIGEST_SIZE - 1 &&
	       !held(b->keys, key->id);
}

static void forget(struct keys *keys, size_t index)
{
	free(keys->at[index]);
	memmove(keys->at + index, keys->at + index + 1, (--keys->count - index) * sizeof(void *));
}

static bool is_orphan(const struct broker *b, const struct key *key)
{
	const struct key *chain[KEY_DEPTH_MAX];

	key_chain(b, key, chain);
	return chain[0]->parent[0];
}

/* If the removal of such a file is undone or fails, the next broker finds it just as useless. */
static void sweep(struct broker *b, bool orphans_too)
{
	struct error unused;

	for (size_t i = b->keys->count; i > 0; i--) {
		const struct key *key = b->keys->at[i - 1];

		if (!if_live(key) || (orphans_too && is_orphan(b, key))) {
			/* Its parent may only be unreadable. */
			if (!if_live(key) || !doubts_any())
				state_file_unlink(b->state_dir, &format, key->id, &unused);
			forget(b->keys, i - 1);
		}
	}
}

bool keys_have_room(struct broker *b, const struct key *key, struct error *why)
{
	size_t own_count = 1, own_bytes = size_of(key), bytes = size_of(key);

	sweep(b, false);
	for (size_t i = 0; i < b->keys->count; i++) {
		const struct key *other = b->keys->at[i];

		bytes += size_of(other);
		if (strcmp(other->minter.tenant, key->minter.tenant) == 0) {
			own_count++;
			own_bytes += size_of(other);
		}
	}
	if (own_count > TENANT_KEYS_MAX || own_bytes > TENANT_KEY_BYTES_MAX)
		return fail(why, false,
			    "a tenant has at most %d keys, of %llu MiB in all; revoke some",
			    TENANT_KEYS_MAX, TENANT_KEY_BYTES_MAX / MIB);
	if (b->keys->count == NODE_KEYS_MAX || bytes > NODE_KEY_BYTES_MAX)
		return fail(why, false, "a node has at most %d keys, of %llu MiB in all",
			    NODE_KEYS_MAX, NODE_KEY_BYTES_MAX / MIB);
	return true;
}

static int keep(struct keys *keys, const struct key *key)
{
	struct held_key *copy = keys->count < NODE_KEYS_MAX ? calloc(1, size_of(key)) : NULL;

	if (!copy)
		return -ENOMEM;

	struct span *spans[] = { &copy->key.policy, &copy->key.steps };
	uint8_t *room = (uint8_t *)(copy->spenders + spender_count(key));
	size_t place = place_after(keys, key->id);

	copy->key = *key;
	for (size_t i = 0; i < ARRAY_LEN(spans); i++) {
		if (spans[i]->len > 0)
			memcpy(room, spans[i]->data, spans[i]->len);
		spans[i]->data = room;
		room += spans[i]->len;
	}
	memmove(keys->at + place + 1, keys->at + place, (keys->count++ - place) * sizeof(void *));
	keys->at[place] = &copy->key;
	return 0;
}

/* A file that a failure leaves is of a copy that was allowed, or of a key whose text nobody learns. */
int keys_add(struct broker *b, const struct key *key, struct error *err)
{
	int r = state_file_write(b->state_dir, &format, key->id, key_fields, key, err);

	if (r == 0 && (r = keep(b->keys, key)) < 0)
		fail(err, r, "the broker is out of memory");
	return r;
}

int keys_drop(struct broker *b, const struct key *key, struct error *err)
{
	int r = state_file_unlink(b->state_dir, &format, key->id, err);

	forget(b->keys, place_after(b->keys, key->id) - 1);
	return r;
}

int keys_settle(struct broker *b, struct error *err)
{
	sweep(b, true);
	return state_files_sync(b->state_dir, err);
}

int keys_spend(struct broker *b, const struct key *key, uint32_t step, uint64_t question,
	       struct error *err)
{
	struct held_key *own = (struct held_key *)b->keys->at[place_after(b->keys, key->id) - 1];

	own->key.approved[step] = false;

	int r = state_file_write(b->state_dir, &format, key->id, key_fields, key, err);

	own->spenders[step] = r == 0 ? question : 0;
	return r;
}

uint64_t key_spender(const struct key *key, uint32_t step)
{
	return ((const struct held_key *)key)->spenders[step];
}

struct pace *keys_pace(const struct broker *b)
{
	return &b->keys->pace;
}

static int load(void *broker, const char *name, struct span record, const char *damage)
{
	struct broker *b = broker;
	struct key key = { 0 };

	if (!damage && (wire_decode(key_fields, &key, record) < 0 || !key_name(b, &key) ||
			strcmp(key.id, name) != 0))
		damage = "its fields are not that key's";
	if (!damage)
		return keep(b->keys, &key);
	log_line("secrets/%s%s %s, so its key is unknown: %s", name, format.suffix,
		 state_file_is_in_doubt(&format, name) ? "cannot be read" : "is damaged", damage);
	return 0;
}

void keys_load(struct broker *b)
{
	struct error err;

	if (state_files_each(b->state_dir, &format, load, b, &err) == 0) {
		sweep(b, true);
		return;
	}
	log_line("%s; every key is unknown", err.text);
	keys_done(b);
}

void keys_init(struct broker *b)
{
	static struct keys keys;

	keys.pace = (struct pace){ 0 };
	b->keys = &keys;
}

void keys_done(struct broker *b)
{
	while (b->keys->count > 0)
		free(b->keys->at[--b->keys->count]);
}
