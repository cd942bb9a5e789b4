/*
 * What the broker and kiln-depot say to each other. The depot keeps items on the state disk, and
 * decides nothing. It first lists them all. Then it answers each request once, in any order, by
 * DEPOT_DONE or DEPOT_FAILED. What is done outlasts a power cut, and what has failed changed nothing.
 *
 * The depot exits when its link closes, so the broker's view is never older than the link. Requests
 * that were open then are whole or absent in the next list.
 */
#pragma once

#include "lib/storage/item.h"

/* The broker has no more open at once. */
#define DEPOT_REQUESTS_MAX 256

enum depot_msg_type {
	/* Depot to broker. */
	DEPOT_ITEM, /* item; as fast as the broker reads them */
	DEPOT_LISTED,
	DEPOT_DONE,   /* item, as it is now or was when it was removed; perhaps a descriptor */
	DEPOT_FAILED, /* cause, and item.problem */
	/*
	 * Broker to depot. Each names item.id, and those that make an item give all of it. Each that
	 * stores anything fails past bytes_max, or when the disk is low.
	 */
	DEPOT_SAVE, /* with the other ends of a VMM_SAVE's two descriptors; ITEM_PAUSED ends the vmm */
	DEPOT_CHECK, /* that a save is as it was stored; without item.has_memory, only its disks */
	DEPOT_COPY,  /* item becomes a save with the files of source, in place of any of its id */
	DEPOT_AMEND, /* item.record */
	DEPOT_REMOVE,
	DEPOT_MAKE_VOLUME,
	DEPOT_OPEN,   /* access; done with a descriptor for VMM_ATTACH */
	DEPOT_COMMIT, /* with a draft of item.generation, which must still be the volume's */
	/* With a stream socket, to which it writes an archive that holds item.record instead. */
	DEPOT_EXPORT,
	/*
	 * With a stream socket, from which it reads an archive, for item.tenant. The answer's kind and
	 * record are the archive's, and hostile. The item is passing until a DEPOT_AMEND.
	 */
	DEPOT_IMPORT,
	/*
	 * These two make a template, a layer or an upload. The first comes with a stream socket, and adds
	 * item.size_bytes from it to a clone of source's root, or to nothing. The second shares the
	 * root of source, or else that of the configuration's template.
	 */
	DEPOT_APPEND,
	DEPOT_LINK,
	DEPOT_MSG_TYPES
};

enum depot_access {
	/*
	 * The present generation, which never changes: read-only, and shared. If a writer has had the
	 * volume since the last push, its journal may need a replay, so this is a private clone.
	 */
	ACCESS_READ,
	/*
	 * The volume itself, with a lock that lasts while any copy of the descriptor does. It waits
	 * up to wait_ms for the last writer's to go.
	 */
	ACCESS_WRITE,
	ACCESS_DRAFT, /* a private clone of at least item.size_bytes, while there is no writer */
	ACCESS_BAY,   /* what a save has in the bay, as for ACCESS_READ */
	ACCESS_ROOT,  /* that of a template, a layer or an upload: read-only */
	DEPOT_ACCESSES
};

enum depot_cause {
	DEPOT_BROKEN,
	DEPOT_MISSING,
	DEPOT_DAMAGED, /* the problem names the file */
	DEPOT_FULL,
	DEPOT_OVER_QUOTA,
	DEPOT_IN_USE,	   /* the volume has a writer, or has had one since the draft was made */
	DEPOT_BAD_ARCHIVE, /* or any stream ended or stalled */
	DEPOT_GUEST_FAULT, /* the guest or its vmm did not do its part of a save */
	DEPOT_CAUSES
};

struct depot_msg {
	uint32_t type; /* enum depot_msg_type */
	uint64_t id;   /* the broker's, for a request and its answer */
	struct item item;
	char source[ITEM_ID_SIZE];
	char template[TEMPLATE_NAME_SIZE]; /* as a struct template_plan's source */
	uint64_t bytes_max;		   /* the most that item_charge_bytes() may come to */
	bool passing; /* it need not be synced, and the next depot removes it instead of listing it */
	bool keeps_generation; /* an imported volume has the archive's, and not 1 */
	uint32_t access;       /* enum depot_access */
	uint32_t bay;
	uint32_t wait_ms;
	uint32_t cause; /* enum depot_cause */
};

wire_fn depot_msg_fields;
