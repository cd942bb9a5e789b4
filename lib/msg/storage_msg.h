/* What the gateway asks the broker about stored things, in a BROKER_ASK_STORAGE, and is told. */
#pragma once

#include "lib/storage/item.h"

#define FORKS_MAX 64

/* Stored as numbers. In each stage but the first, its tenant can list an item and do no more with it. */
enum transit_stage {
	TRANSIT_NONE,
	TRANSIT_LEAVING,  /* it is being copied, and may yet stay */
	TRANSIT_LEFT,	  /* the copy is whole, and is the item from now on */
	TRANSIT_ARRIVING, /* it is such a copy */
	TRANSIT_STAGES
};

/* How far an item has come on its way from one node to another. */
struct transit {
	uint32_t stage;		   /* enum transit_stage */
	char node[NODE_NAME_SIZE]; /* the other one */
	uint64_t ticket;	   /* the mover's, which tells one attempt from another */
};

/* Each says what of the request counts, and how it is answered. */
enum storage_action {
	/* sandbox, disk_only; BROKER_SANDBOX. REFUSED_PAUSED if it already is. USE_CONNECT resumes. */
	STORAGE_PAUSE,
	/*
	 * sandbox, name (or none), disk_only, passing; BROKER_STORED. A passing one is for forks: it is
	 * in no list, and goes when its gateway does, or after ten minutes.
	 */
	STORAGE_CHECKPOINT,
	STORAGE_ROLLBACK, /* sandbox, name; BROKER_SANDBOX */
	/*
	 * name, of a passing checkpoint; life_ms. BROKER_SANDBOX, with one running copy of the source,
	 * which is kept already. It has the source's network, metadata and settings, and new tokens.
	 */
	STORAGE_FORK,
	STORAGE_LIST,	/* kind, sandbox (or any), name (or any), after, limit; BROKER_STORED */
	STORAGE_SHOW,	/* kind, name; BROKER_STORED, with a volume's token */
	STORAGE_REMOVE, /* kind, name; BROKER_STORED. A paused sandbox goes by USE_KILL */
	STORAGE_MAKE_VOLUME, /* name, size_bytes (0 for the default); as STORAGE_SHOW */
	/*
	 * These three reach a volume's contents: name, and token unless the caller is a holder. The
	 * answer is a BROKER_GRANT with a sandbox that has the volume in the bay of its grant.bay. Its
	 * mounts, if any, are still to be sent. The first two lead to the long-lived sandbox that is
	 * the volume's writer, if there is one, and that grant has no lease.
	 */
	STORAGE_READ,
	STORAGE_WRITE,
	STORAGE_PUSH, /* also size_bytes, to which it grows; generation, which it must have, or 0 */
	STORAGE_COMMIT, /* push_id; BROKER_STORED. A push that is cancelled instead changes nothing */
	/*
	 * kind, name (for ITEM_PAUSED, sandbox). BROKER_STORED at once, with two descriptors: a stream
	 * of the archive, and a channel that brings the outcome, as BROKER_STORED or BROKER_REFUSAL.
	 */
	STORAGE_EXPORT,
	STORAGE_IMPORT, /* name, to use instead; new_id. As STORAGE_EXPORT, with an empty first page */
	STORAGE_USAGE, /* after; BROKER_STORED, of struct storage_usage. An operator sees all tenants */
	STORAGE_ERASE, /* tenant; as STORAGE_USAGE, with what it had */
	STORAGE_RETAIN, /* sandbox, running or paused; retention_ms, for its lifecycle. BROKER_SANDBOX */
	/* The rest are an operator's, on any tenant's items, which name gives by their ids. */
	STORAGE_INVENTORY, /* after; BROKER_STORED, as in lib/msg/holding_msg.h */
	STORAGE_COPY_OUT,  /* name. As STORAGE_EXPORT, and the archive has all of its record */
	STORAGE_COPY_IN, /* name, tenant, transit (as it arrives). As STORAGE_IMPORT, of such an archive */
	STORAGE_MARK, /* name, transit, life_ms (to resume one that settles); BROKER_STORED, empty */
	STORAGE_DISCARD, /* name, transit.ticket; likewise */
	STORAGE_ACTIONS
};

struct storage_request {
	uint32_t action; /* enum storage_action */
	uint32_t caller; /* enum caller */
	uint32_t kind;	 /* enum item_kind */
	char sandbox[SANDBOX_ID_SIZE];
	char name[ITEM_NAME_SIZE]; /* or an item's id */
	char token[TOKEN_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	char after[TENANT_NAME_MAX + 1]; /* the last page's last place */
	uint32_t limit;
	bool disk_only, passing, new_id;
	bool replace; /* a checkpoint takes the place and the id of any that has its name */
	uint64_t life_ms, retention_ms, size_bytes, generation, push_id;
	struct transit transit;
	char detail[USE_DETAIL_SIZE]; /* for the audit log: a path, cut to fit */
};

/* An item, as its tenant sees it. */
struct stored {
	uint32_t kind; /* enum item_kind */
	char id[ITEM_ID_SIZE];
	char name[ITEM_NAME_SIZE];
	char place[TENANT_NAME_MAX + 1]; /* in lists, which have the newest first */
	/* The one that it is, or was taken of; or the long-lived one that writes to a volume. */
	char sandbox[SANDBOX_ID_SIZE];
	char template[TEMPLATE_NAME_SIZE];
	char token[TOKEN_SIZE];
	bool has_memory;
	uint32_t labels; /* as in lib/policy/labels.h */
	uint64_t created_ms, stored_bytes, size_bytes, generation;
	char problem[ERROR_SIZE];
};

struct storage_usage {
	char tenant[TENANT_NAME_MAX + 1];
	uint64_t quota_bytes, charged_bytes;
	struct {
		uint32_t count;
		uint64_t stored_bytes;
	} kinds[ITEM_KINDS];
	uint64_t disk_bytes, disk_free_bytes; /* the node's */
};

void transit_fields(struct wire *w, struct transit *transit);
void storage_request_fields(struct wire *w, struct storage_request *request);
/* A page holds these, one after another. */
wire_fn stored_fields, storage_usage_fields;
