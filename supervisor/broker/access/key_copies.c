#include "supervisor/broker/access/key_copies.h"

#include "lib/clock.h"
#include "supervisor/broker/access/minting.h"
#include "supervisor/broker/access/struck_keys.h"

static void drop_approvals(struct key *key)
{
	key->approval[0] = '\0';
	memset(key->approved, 0, sizeof(key->approved));
}

int key_copy_write(const struct key *key, struct buf *record)
{
	struct key copy = *key;

	drop_approvals(&copy);
	return wire_encode(key_fields, &copy, record);
}

static bool is_sound(const struct key *key, const struct key_request *q)
{
	return strspn(key->digest, "0123456789abcdef") == DIGEST_SIZE - 1 &&
	       strcmp(key->id, q->id) == 0 && tenant_name_is_sound(key->minter.tenant) &&
	       (!key->task[0] || task_is_sound(key->task)) && key->created_ms < key->expires_ms &&
	       key->expires_ms <= realtime_ms() + KEY_LIFE_MAX_MS + KEY_CLOCK_SLACK_MS;
}

static bool has_minter(const struct key *key, const char *name, const char *issuer,
		       const char *serial)
{
	return strcmp(key->minter.name, name) == 0 &&
	       strcmp(key->certificate.issuer, issuer) == 0 &&
	       strcmp(key->certificate.serial, serial) == 0;
}

/* Without its text, a caller could choose its id, which is how saves know their keys. */
static bool shows_enough(const struct peer *peer, const struct key_request *q,
			 const struct key *key, struct refusal *obstacle)
{
	if (peer_is_operator(peer) && !q->order.digest[0])
		return true;
	return (strcmp(q->order.digest, key->digest) == 0 &&
		strcmp(key->minter.tenant, peer->tenant) == 0) ||
	       refuse(obstacle, REFUSED_FORBIDDEN,
		      "only an operator may copy a key without showing it, or another tenant's");
}

static bool may_vouch(const struct broker *b, const struct peer *peer, const struct key *key,
		      const struct key *parent, struct refusal *obstacle)
{
	if (peer_is_operator(peer))
		return true;
	if (peer->key[0] ? parent && key_is_under(b, parent, key_of_peer(b, peer)) :
			   has_minter(key, peer->name, peer->issuer, peer->serial) &&
				   key->expires_ms / 1000 <= peer->not_after_s)
		return true;
	return refuse(obstacle, REFUSED_FORBIDDEN,
		      "a key is copied by the certificate or a key that it comes from, or by an "
		      "operator");
}

static bool fits_parent(const struct key *key, const struct key *parent, struct refusal *obstacle)
{
	if (!parent || strcmp(parent->minter.tenant, key->minter.tenant) != 0)
		return refuse(obstacle, REFUSED_NO_SUCH,
			      "the key that it was minted from was not found on this node");
	return (has_minter(key, parent->minter.name, parent->certificate.issuer,
			   parent->certificate.serial) &&
		key->expires_ms <= parent->expires_ms) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "the key's record does not fit the key that it was minted from");
}

static bool is_in_force(const struct broker *b, const struct key *key, struct refusal *obstacle)
{
	struct error why;

	if (key->expires_ms <= realtime_ms())
		return refuse(obstacle, REFUSED_CONFLICT, "the key %s has expired", key->id);
	if (key_minter_is_revoked(key, b->trust))
		return refuse(obstacle, REFUSED_CONFLICT,
			      "the certificate that minted the key %s has been revoked", key->id);

	int r = struck_keys_check(b->state_dir, key->minter.tenant, key->id, key->created_ms, &why);

	return r == 0 || refuse(obstacle, r == -EKEYREVOKED ? REFUSED_CONFLICT : REFUSED_FAILED,
				"%s", why.text);
}

/*
 * Nothing proves a record, so a key that has the text of one that has ended could pass that off as its
 * own child, and would then see its saves. A copy of a new key comes before any save.
 */
static bool inherits_nothing(const struct broker *b, const struct key *key,
			     struct refusal *obstacle)
{
	if (b->node.state.disks > 0 && !catalog_is_ready(b, obstacle))
		return false;
	list_for_each(struct entry, e, &b->catalog.entries)
		for (uint32_t i = 0; i < e->key_count; i++)
			if (strcmp(e->keys[i], key->id) == 0 &&
			    strcmp(e->item.tenant, key->minter.tenant) == 0)
				return refuse(obstacle, REFUSED_CONFLICT,
					      "the key %s has left saves on this node, so no key "
					      "may bring it back",
					      key->id);
	return true;
}

bool key_copy_read(struct broker *b, const struct peer *peer, const struct key_request *q,
		   struct key *key, const struct key **known, struct refusal *obstacle)
{
	int r = wire_decode(key_fields, key, q->record);

	if (r == 0)
		key_id_of(key->digest, key->id);
	if (r < 0 || !is_sound(key, q))
		return refuse(obstacle, REFUSED_INVALID, "record is not that key's");
	drop_approvals(key);

	const struct key *parent = key_by_id(b, key->parent), *twin = key_by_id(b, key->id);

	if (!shows_enough(peer, q, key, obstacle) ||
	    (key->parent[0] && !fits_parent(key, parent, obstacle)) ||
	    !may_vouch(b, peer, key, parent, obstacle))
		return false;
	if (twin && strcmp(twin->digest, key->digest) == 0 &&
	    strcmp(twin->parent, key->parent) == 0 &&
	    strcmp(twin->minter.tenant, key->minter.tenant) == 0) {
		*known = twin;
		return true;
	}
	if (!is_in_force(b, key, obstacle) || (peer->key[0] && !inherits_nothing(b, key, obstacle)))
		return false;
	if (!key_name(b, key))
		return refuse(obstacle, REFUSED_CONFLICT, "another key has the id %s", key->id);
	return mint_has_room(b, key, parent, !peer_is_operator(peer), obstacle);
}
