/* What tenants have stored, and the rules for it. docs/storage.md has the formats. */
#pragma once

#include "lib/sandbox.h"
#include "lib/storage/volume.h"

#define ITEMS_MAX 32768
#define ITEM_RECORD_MAX (62 * KIB)

/* With less free, the node takes no new sandbox and stores nothing new. */
#define STATE_LOW_BYTES (256 * MIB)
/* With less free, guests' writes fail. The rest is for the audit log and for btrfs. */
#define STATE_RESERVE_BYTES (128 * MIB)

/* The first two are saves. Those after ITEM_VOLUME are for users' templates, and never travel. */
enum item_kind {
	ITEM_PAUSED,
	ITEM_CHECKPOINT,
	ITEM_VOLUME,
	ITEM_TEMPLATE, /* one version of one */
	ITEM_LAYER,    /* a root that a later build may go on from */
	ITEM_UPLOAD,
	ITEM_KINDS
};

/* Owns the templates that all tenants may use. No certificate can name it. */
#define SHARED_TENANT "(shared)"

/* Under the state's root: a directory for each item, named by its id. */
#define DEPOT_DIR "depot"
#define DEPOT_ITEMS DEPOT_DIR "/items"

/*
 * A save needs nothing outside its directory. It shares its base and its root with others by hard
 * links, so the file system counts who refers to them.
 */
enum save_file {
	SAVE_STATE,  /* absent, like the next two, from a save of the disk alone */
	SAVE_MEMORY, /* every page that differs from the base */
	SAVE_BASE,   /* a bake's memory; absent if the sandbox was booted */
	SAVE_DISK,
	SAVE_ROOT,
	SAVE_BAY, /* plus a bay: the generation of a read-only volume that it has there */
	SAVE_FILES = SAVE_BAY + BAYS
};

extern const char *const save_file_names[SAVE_FILES];

struct item {
	uint32_t kind; /* enum item_kind */
	char id[ITEM_ID_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	uint64_t created_ms; /* Unix time */
	struct span record;  /* the broker's, which nobody else reads */
	bool has_memory;     /* of a save */
	uint64_t size_bytes; /* what a volume can hold; the length of a root or an upload */
	/* The depot fills these in. */
	/* On the disk, without a base or root that the node made, or what it has from its source. */
	uint64_t stored_bytes;
	/* If a build made its root: a number that all who share that file have, and its blocks. */
	uint64_t root_serial, root_stored_bytes;
	uint64_t base_serial, base_stored_bytes; /* likewise, if it is of a user's bake */
	uint64_t generation;	  /* of a volume: rises with each push and each writer */
	char problem[ERROR_SIZE]; /* it is damaged; its tenant and record may then be empty */
};

/* It is one file, which never changes and is named as a save's root is. */
static inline bool kind_is_stock(enum item_kind kind)
{
	return kind > ITEM_VOLUME;
}

/* It may be dropped at any time that no build needs it. */
static inline bool kind_is_cached(enum item_kind kind)
{
	return kind == ITEM_LAYER || kind == ITEM_UPLOAD;
}

/* What a save or a volume counts against a quota. A volume may fill up unseen, so it counts in full. */
static inline uint64_t item_charge_bytes(const struct item *item)
{
	return item->kind == ITEM_VOLUME ? item->size_bytes : item->stored_bytes;
}

void item_fields(struct wire *w, struct item *item);

#define QUOTAS_MAX 256
#define ISOLATED_MAX 128
#define NO_QUOTA UINT64_MAX

/* The configuration's `storage`. */
struct storage_rules {
	uint64_t retention_ms; /* of a paused sandbox; 0 is for ever */
	uint64_t quota_bytes;  /* of each tenant that is not listed */
	uint64_t audit_bytes;  /* of all of the audit log; 0 for the default */
	uint32_t quota_count;
	struct {
		char tenant[TENANT_NAME_MAX + 1];
		uint64_t bytes;
	} quotas[QUOTAS_MAX];
	uint32_t isolated_count; /* tenants that have bakes and roots of their own */
	char isolated[ISOLATED_MAX][TENANT_NAME_MAX + 1];
};

void storage_rules_fields(struct wire *w, struct storage_rules *rules);
