/*
 * What is stored, as the depot has told it. It is emptied when the depot's link breaks, and an entry
 * is made anew whenever its item changes. So keep an item's id from one turn to the next, never its
 * entry.
 */
#pragma once

#include "supervisor/broker/sandbox/sandboxes.h"

/* Besides ITEMS_MAX. The bytes are of the broker's memory: records, and some for each entry. */
#define CATALOG_BYTES_MAX (128 * MIB)
#define TENANT_ITEMS_MAX 10000
#define TENANT_CATALOG_BYTES_MAX (64 * MIB)

#define ITEM_ID_ALPHABET "0123456789abcdefghjkmnpqrstvwxyz"

struct broker;
struct record;
struct stock;

struct entry {
	struct list node;
	struct item item; /* its problem also tells of a record that cannot be read */
	/* From its record. */
	char name[ITEM_NAME_SIZE];
	char token[TOKEN_SIZE];
	char sandbox[SANDBOX_ID_SIZE];
	char template[TEMPLATE_NAME_SIZE];
	uint32_t labels; /* of a volume */
	struct transit transit;
	bool vouched;	    /* as in record.h */
	uint32_t key_count; /* of a save's standing */
	char keys[KEY_DEPTH_MAX][KEY_ID_SIZE];
	struct sandbox *paused; /* in the broker's table of those, even if the entry is doomed */
	struct stock *stock;	/* never NULL if its kind has one; in one of the catalog's lists */
	uint64_t share_bytes;	/* as in shares.h */

	bool passing;	/* only catalog_get() finds it */
	bool doomed;	/* likewise: it is about to be removed */
	bool for_forks; /* a passing checkpoint that a gateway has been told of */
	uint8_t record[];
};

struct catalog {
	struct list entries;  /* oldest first */
	struct list versions; /* of templates: by name, and then newest first */
	struct list cache;    /* least recently used first */
	bool listed;
	bool versions_changed; /* for warmth.h */
	uint32_t count;
	size_t bytes;
	uint64_t due_ms; /* no paused sandbox expires sooner */
};

/* Nothing may be concluded from the catalog unless this is true. */
bool catalog_is_ready(const struct broker *b, struct refusal *obstacle);
/* Whether it is not, and the question has been kept to be asked again. */
bool catalog_defers(struct broker *b, const struct broker_msg *m);

/* Any tenant's, or NULL. */
struct entry *catalog_get(const struct broker *b, const char *id);
/* The tenant's checkpoint or volume of this id, or else the newest of this name; or NULL. */
struct entry *catalog_find(const struct broker *b, const char *tenant, enum item_kind kind,
			   const char *name);
/* The same, with the refusal for NULL, which may be that the catalog is not ready. */
struct entry *catalog_need(const struct broker *b, const char *tenant, enum item_kind kind,
			   const char *name, struct refusal *obstacle);
/* The same for a checkpoint that the peer sees. */
struct entry *catalog_need_checkpoint(const struct broker *b, const struct peer *peer,
				      const char *name, struct refusal *obstacle);
/* A save is seen as its sandbox was, though never by a guest; a volume, by keys that may read it. */
bool entry_is_seen_by(const struct broker *b, const struct entry *e, const struct peer *peer);
/* Refuses one that is on its way from one node to another, by name. */
bool entry_is_settled(const struct entry *e, struct refusal *obstacle);
/* Likewise, one that is damaged. */
bool entry_is_sound(const struct entry *e, struct refusal *obstacle);
/* Both. */
bool entry_is_whole(const struct entry *e, struct refusal *obstacle);
/* Has a refusal that tells of damage name the item. Any other stays as it is. */
void refuse_damaged(struct refusal *refusal, enum item_kind kind, const char *name);
/* Its record, for record_done(). */
bool entry_read(const struct entry *e, struct record *record, struct refusal *obstacle);

/* Begins an item that is to be made: its kind, tenant, a fresh id and the time. */
bool item_begin(struct item *item, enum item_kind kind, const char *tenant,
		struct refusal *obstacle);
bool item_name_is_sound(const char *name, struct refusal *obstacle);

/* After the node's retention has changed. */
void catalog_review_expiry(struct broker *b);

/* For depot_link.c. One that cannot be kept leaves the broker broken. */
void catalog_put(struct broker *b, const struct item *item, bool passing);
void catalog_drop(struct broker *b, struct entry *e);
void catalog_listed(struct broker *b);
void catalog_clear(struct broker *b);

size_t entry_cost_bytes(const struct item *item);

/* What counts against its tenant's quota. */
static inline uint64_t entry_charge_bytes(const struct entry *e)
{
	if (kind_is_cached(e->item.kind))
		return 0;
	return e->share_bytes + (e->stock ? 0 : item_charge_bytes(&e->item));
}

static inline bool entry_is_shown(const struct entry *e)
{
	return !e->passing && !e->doomed;
}
