/* Who may have which key, and the end of one: the answers to BROKER_ASK_KEY. */
#pragma once

#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/broker.h"

#define MINTS_AT_ONCE 200
#define MINTS_PER_S 20
/* Under one that a certificate minted, so that no key uses up its tenant's. */
#define KEYS_BELOW_MAX 256

void minting_ask(struct broker *b, const struct broker_msg *m);

/* Fills in the key, which has its policy and steps, for a welcome peer. Returns false if it is refused. */
bool mint_prepare(struct broker *b, const struct peer *peer, const struct key_order *order,
		  struct key *key, struct refusal *obstacle);
/* Whether it is within the limits on keys. The parent may be NULL. */
bool mint_has_room(struct broker *b, const struct key *key, const struct key *parent, bool is_paced,
		   struct refusal *obstacle);
/* Records the operation and makes the key. If not, the gateway has been told why. */
bool mint_commit(struct broker *b, uint64_t id, struct operation op, const struct key *key);
struct key_facts key_facts_of(const struct key *key);
bool key_minter_is_revoked(const struct key *key, const void *trust);

/* Each revokes keys, and ends what they made: those of revoked certificates, or all of a tenant's. */
void minting_review_trust(struct broker *b);
void minting_erase(struct broker *b, const char *tenant);
