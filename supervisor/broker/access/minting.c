#include "supervisor/broker/access/minting.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text/json_strings.h"
#include "supervisor/broker/access/key_copies.h"
#include "supervisor/broker/access/rights.h"
#include "supervisor/broker/access/struck_keys.h"
#include "supervisor/broker/pace.h"
#include "supervisor/broker/tell.h"

#define MINTERS (ROLE_CLIENT | ROLE_OPERATOR | ROLE_KEY)

static const struct operation_traits traits[KEY_ACTIONS] = {
	[KEY_MINT] = { "key.mint", MINTERS, .synced = true },
	[KEY_LIST] = { "key.list", MINTERS, .plain = true },
	[KEY_SHOW] = { "key.get", MINTERS, .plain = true },
	[KEY_REVOKE] = { "key.revoke", MINTERS, .synced = true, .recovers = true },
	[KEY_RECORD] = { "key.record", MINTERS, .plain = true },
	[KEY_ADOPT] = { "key.copy", MINTERS, .synced = true },
	[KEY_LIST_ALL] = { "key.list", ROLE_OPERATOR, .plain = true },
	[KEY_REVOKED] = { "key.list", ROLE_CLIENT | ROLE_OPERATOR, .plain = true },
};

struct key_facts key_facts_of(const struct key *key)
{
	struct key_facts facts = { .created_ms = key->created_ms,
				   .expires_ms = key->expires_ms,
				   .of_plan = key->steps.len > 0 };

	memcpy(facts.id, key->id, sizeof(facts.id));
	memcpy(facts.parent, key->parent, sizeof(facts.parent));
	memcpy(facts.tenant, key->minter.tenant, sizeof(facts.tenant));
	memcpy(facts.minter, key->minter.name, sizeof(facts.minter));
	memcpy(facts.name, key->name, sizeof(facts.name));
	memcpy(facts.task, key->task, sizeof(facts.task));
	return facts;
}

static bool may_descend(const struct broker *b, const struct key *parent, struct refusal *obstacle)
{
	const struct key *chain[KEY_DEPTH_MAX];
	uint32_t below = 0;

	if (key_chain(b, parent, chain) == KEY_DEPTH_MAX)
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "a chain has at most %d keys, and this key is the last of one",
			      KEY_DEPTH_MAX);
	for (const struct key *k = key_after(b, ""); k; k = key_after(b, k->id))
		below += k->parent[0] && key_is_under(b, k, chain[0]);
	return below < KEYS_BELOW_MAX ||
	       refuse(obstacle, REFUSED_OVER_QUOTA,
		      "at most %d keys descend from the key %s at once; revoke some",
		      KEYS_BELOW_MAX, chain[0]->id);
}

static bool set_life(struct key *key, uint64_t life_ms, uint64_t until_ms, const char *whose,
		     struct refusal *obstacle)
{
	uint64_t left_ms = MAX(until_ms, key->created_ms) - key->created_ms;

	key->expires_ms = key->created_ms + (life_ms ?: MIN(left_ms, KEY_LIFE_DEFAULT_MS));
	return (left_ms > 0 && life_ms <= left_ms) ||
	       refuse(obstacle, REFUSED_FORBIDDEN,
		      "a key cannot outlast the %s that mints it, which expires in %llu s", whose,
		      (unsigned long long)left_ms / 1000);
}

/* It would be bound all the same, but its holder would not know until something was refused. */
static bool asks_no_more(const struct broker *b, const struct peer *peer, const struct key *key,
			 struct refusal *obstacle)
{
	const struct level own = key_level(key);
	struct authority above;
	struct ruling denial;

	peer_authority(b, peer, &above);
	for (enum bound bound = 0; bound < BOUNDS; bound++) {
		uint64_t asked = level_bound(&own, bound, NULL);

		if (asked != NO_BOUND && asked > policy_bound(&above, bound, &denial))
			return refuse_by_rule(obstacle, REFUSED_BY_POLICY, denial.rule,
					      "the key's policy asks for more than its minter has");
	}
	return true;
}

bool mint_has_room(struct broker *b, const struct key *key, const struct key *parent, bool is_paced,
		   struct refusal *obstacle)
{
	struct error why;

	if (parent && !may_descend(b, parent, obstacle))
		return false;
	if (!keys_have_room(b, key, &why))
		return refuse(obstacle, REFUSED_OVER_QUOTA, "%s", why.text);
	return !is_paced ||
	       pace_allows(keys_pace(b), key->minter.tenant, MINTS_AT_ONCE, MINTS_PER_S) ||
	       refuse(obstacle, REFUSED_TOO_OFTEN,
		      "a tenant may mint %d keys at once, and then %d a second", MINTS_AT_ONCE,
		      MINTS_PER_S);
}

bool mint_prepare(struct broker *b, const struct peer *peer, const struct key_order *order,
		  struct key *key, struct refusal *obstacle)
{
	const struct key *parent = key_of_peer(b, peer);
	uint64_t until_ms = MIN(peer->not_after_s, UINT64_MAX / 1000) * 1000;

	/* It may have expired since it was made welcome. */
	if (peer->key[0] && !parent)
		return refuse(obstacle, REFUSED_BAD_KEY, "the API key has expired");
	if (parent) {
		memcpy(key->parent, parent->id, sizeof(key->parent));
		key->minter = parent->minter;
		key->certificate = parent->certificate;
		until_ms = parent->expires_ms;
	} else {
		memcpy(key->minter.tenant, peer->tenant, TENANT_NAME_MAX);
		memcpy(key->minter.name, peer->name, sizeof(key->minter.name));
		memcpy(key->certificate.issuer, peer->issuer, sizeof(peer->issuer));
		memcpy(key->certificate.serial, peer->serial, sizeof(peer->serial));
	}
	memcpy(key->digest, order->digest, sizeof(key->digest));
	memcpy(key->name, order->name, sizeof(key->name));
	memcpy(key->task, peer->task, sizeof(key->task));
	key->created_ms = realtime_ms();
	if (!key_name(b, key))
		return refuse(obstacle, REFUSED_INVALID, "the gateway sent no new key");
	return set_life(key, order->life_ms, until_ms, parent ? "key" : "certificate", obstacle) &&
	       asks_no_more(b, peer, key, obstacle) &&
	       mint_has_room(b, key, parent, true, obstacle);
}

static void name_key(struct operation *op, const struct key *key)
{
	op->item = key->id;
	op->item_name = key->name[0] ? key->name : NULL;
}

bool mint_commit(struct broker *b, uint64_t id, struct operation op, const struct key *key)
{
	struct refusal obstacle;
	struct error err;

	name_key(&op, key);
	op.life_ms = key->expires_ms - key->created_ms;
	if (!permit(b, id, &op))
		return false;
	if (keys_add(b, key, &err) == 0)
		return true;
	/* A second record says that it did not come about. */
	refuse(&obstacle, REFUSED_FAILED, "%s", err.text);
	op.obstacle = &obstacle;
	return permit(b, id, &op);
}

static struct buf body_room(void)
{
	static uint8_t room[BODY_BYTES_MAX];

	return (struct buf){ room, 0, sizeof(room), room, sizeof(room) };
}

static void tell_record(struct broker *b, uint64_t id, const struct key *key)
{
	struct buf body = body_room();

	key_copy_write(key, &body);
	tell_reply(b, id, buf_span(&body), NULL);
}

static void tell_revoked(struct broker *b, uint64_t id, const char *tenant)
{
	struct buf body = body_room();
	struct refusal refusal;
	struct error err;

	if (struck_keys_list(b->state_dir, tenant, &body, &err) == 0) {
		tell_reply(b, id, buf_span(&body), NULL);
		return;
	}
	refuse(&refusal, REFUSED_FAILED, "%s", err.text);
	tell_refusal(b, id, &refusal);
}

static struct buf page_room(void)
{
	static uint8_t room[KEY_PAGE_BYTES];

	return (struct buf){ room, 0, sizeof(room), room, sizeof(room) };
}

static void tell_key(struct broker *b, uint64_t id, const struct key *key)
{
	struct key_facts facts = key_facts_of(key);
	struct buf page = page_room();

	facts.policy = key->policy;
	wire_encode(key_facts_fields, &facts, &page);
	tell_encoded(b, id, key_page_fields, &(struct key_page){ .facts = buf_span(&page) }, NULL);
}

/* A key sees itself, and those minted from it. */
static bool is_seen(const struct broker *b, const struct peer *peer, const char *tenant,
		    const struct key *key)
{
	return strcmp(key->minter.tenant, tenant) == 0 &&
	       (!peer->key[0] || key_is_under(b, key, key_of_peer(b, peer)));
}

/* With no tenant, of all. */
static void list(struct broker *b, const struct broker_msg *m, const char *tenant,
		 const char *after)
{
	struct buf page = page_room();
	bool more = false;

	for (const struct key *k = key_after(b, after); k && !more; k = key_after(b, k->id)) {
		if (tenant && !is_seen(b, &m->peer, tenant, k))
			continue;

		struct key_facts facts = key_facts_of(k);

		more = wire_encode(key_facts_fields, &facts, &page) < 0;
	}
	tell_encoded(b, m->id, key_page_fields, &(struct key_page){ buf_span(&page), more }, NULL);
}

/* The key is NULL if the node does not have it. */
static void revoke_asked(struct broker *b, uint64_t id, const char *tenant, const char *key_id,
			 const struct key *key)
{
	uint64_t until_ms = key ? key->expires_ms : realtime_ms() + KEY_LIFE_MAX_MS;
	struct refusal refusal;
	struct error err;
	int r = struck_keys_add(b->state_dir, tenant, key_id, until_ms, &err);

	if (key) {
		r = keys_drop(b, key, &err) ?: r;
		r = keys_settle(b, &err) ?: r;
		standings_review(b, tenant);
	}
	if (r == 0) {
		tell_encoded(b, id, key_page_fields, &(struct key_page){ .more = false }, NULL);
		return;
	}
	refuse(&refusal, REFUSED_FAILED,
	       "the key is revoked, but a restart of the node may bring it back: %s", err.text);
	tell_refusal(b, id, &refusal);
}

static bool is_list(enum key_action action)
{
	return action == KEY_LIST || action == KEY_LIST_ALL || action == KEY_REVOKED;
}

/* Sets the key that the request is about, if it is about one. */
static bool can_be_done(struct broker *b, const struct peer *peer, const struct key_request *q,
			struct key *fresh, const struct key **key, struct refusal *obstacle)
{
	const char *tenant = q->tenant[0] ? q->tenant : peer->tenant;

	if (!peer_is_welcome(b->trust, peer, obstacle) ||
	    !(peer_role(peer) & traits[q->action].roles))
		return false;
	if (q->action == KEY_ADOPT)
		return key_copy_read(b, peer, q, fresh, key, obstacle);
	if (q->action == KEY_MINT)
		return mint_prepare(b, peer, &q->order, fresh, obstacle);
	if (strcmp(tenant, peer->tenant) != 0 && !peer_is_operator(peer))
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "only an operator may name another tenant");
	if (!tenant_name_is_sound(tenant))
		return refuse(obstacle, REFUSED_INVALID, "tenant is not a tenant's name");
	if (is_list(q->action))
		return true;
	*key = key_by_id(b, q->id);
	/* One that was said not to be there must not come back. */
	if (!*key && keys_may_have(b, q->id))
		return refuse(
			obstacle, REFUSED_NOT_READY,
			"the file of the key %s, or of one above it, cannot be read at present",
			q->id);
	if (*key && !is_seen(b, peer, tenant, *key))
		*key = NULL;
	/* A key could otherwise strike out those that it does not see. */
	return *key ||
	       (q->action == KEY_REVOKE && q->remembers && !peer->key[0] &&
		looks_like_key_id(q->id)) ||
	       refuse(obstacle, REFUSED_NO_SUCH,
		      "the key %s was not found: it may have expired, or been revoked", q->id);
}

/* For the audit log. */
static json_t *describe(const struct key *key, bool is_copy)
{
	return json_pack("{s:o*,s:s*,s:o*}", "policy",
			 key->policy.len > 0 ? policy_json(key->policy) : NULL, "for_tenant",
			 is_copy ? key->minter.tenant : NULL, "minter",
			 is_copy ? text_json(key->minter.name) : NULL);
}

static void carry_out(struct broker *b, const struct broker_msg *m, const struct key_request *q,
		      const struct key *key)
{
	const char *tenant = q->tenant[0] ? q->tenant : m->peer.tenant;

	if (q->action == KEY_LIST || q->action == KEY_LIST_ALL)
		list(b, m, q->action == KEY_LIST ? tenant : NULL, q->id);
	else if (q->action == KEY_REVOKED)
		tell_revoked(b, m->id, tenant);
	else if (q->action == KEY_REVOKE)
		revoke_asked(b, m->id, tenant, q->id, key);
	else if (key)
		(q->action == KEY_RECORD ? tell_record : tell_key)(b, m->id, key);
}

void minting_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle = { REFUSED_INVALID, "the gateway's question is damaged" };
	struct key_request q = { 0 };

	if (wire_decode(key_request_fields, &q, m->body) < 0) {
		tell_refusal(b, m->id, &obstacle);
		return;
	}

	cleanup_json json_t *extra = q.tenant[0] ? json_pack("{s:s}", "for_tenant", q.tenant) :
						   NULL;
	struct operation op = { OPERATION_NAMED, &m->peer, .traits = &traits[q.action],
				.extra = extra };
	struct key fresh = { .policy = q.policy };
	const struct key *key = NULL;

	op.item = !is_list(q.action) && q.id[0] ? q.id : NULL;
	if (!can_be_done(b, &m->peer, &q, &fresh, &key, &obstacle)) {
		op.obstacle = &obstacle;
		permit(b, m->id, &op);
		return;
	}

	bool makes = !key && (q.action == KEY_MINT || q.action == KEY_ADOPT);

	if (key)
		name_key(&op, key);
	if (makes) {
		json_decref(extra);
		extra = describe(&fresh, q.action == KEY_ADOPT);
		op.extra = extra;
	}
	if (makes ? mint_commit(b, m->id, op, &fresh) : permit(b, m->id, &op))
		carry_out(b, m, &q, makes ? &fresh : key);
}

typedef bool doom_fn(const struct key *key, const void *arg);

/* However many there are, the disk is waited for once. Returns whether there were any. */
static bool revoke_each(struct broker *b, doom_fn *is_doomed, const void *arg, const char *why)
{
	static const struct operation_traits own = { "key.revoke", .recovers = true };
	char id[KEY_ID_SIZE] = "";
	struct refusal never;
	struct error err;
	bool any = false;
	int r = 0;

	for (const struct key *key; (key = key_after(b, id));) {
		memcpy(id, key->id, sizeof(id));
		if (key->parent[0] || !is_doomed(key, arg))
			continue;

		const struct peer owner = peer_of_tenant(key->minter.tenant);
		struct operation op = { OPERATION_NAMED, &owner, .traits = &own, .detail = why };

		name_key(&op, key);
		authorise(b->audit, b->trust, &op, &never);
		r = keys_drop(b, key, &err) ?: r;
		any = true;
	}
	if (!any)
		return false;
	if (keys_settle(b, &err) < 0 || r < 0)
		log_line("%s; a restart may bring revoked keys back", err.text);
	standings_review(b, NULL);
	return true;
}

bool key_minter_is_revoked(const struct key *key, const void *trust)
{
	struct peer minter = { .not_after_s = 0 };

	memcpy(minter.issuer, key->certificate.issuer, sizeof(minter.issuer));
	memcpy(minter.serial, key->certificate.serial, sizeof(minter.serial));
	return trust_revokes(trust, &minter);
}

void minting_review_trust(struct broker *b)
{
	if (b->trust)
		revoke_each(b, key_minter_is_revoked, b->trust,
			    "its minter's certificate is revoked");
}

static bool is_tenants(const struct key *key, const void *tenant)
{
	return strcmp(key->minter.tenant, tenant) == 0;
}

void minting_erase(struct broker *b, const char *tenant)
{
	struct error err;

	if (revoke_each(b, is_tenants, tenant, "its tenant was erased") &&
	    struck_keys_add_all(b->state_dir, tenant, &err) < 0)
		log_line("%s; a copy may bring an erased tenant's keys back", err.text);
}
