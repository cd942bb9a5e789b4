/*
 * Bringing volumes to a slot. A request first waits for any writer that is about to go, then has the
 * depot open its volumes, shares labels with them and with its family, and only then takes a slot. So
 * a refusal costs none.
 */
#pragma once

#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/storage/depot_link.h"

/* A client that drops a run may ask again before the gateway has noticed. */
#define RUN_GRACE_MS 250

struct claim {
	struct list node;
	struct cargo cargo;
	struct request *request; /* while it is held */
	enum {
		CLAIM_WAITING,
		CLAIM_OPENING,
		CLAIM_LABELLING,
		CLAIM_OPEN,
		CLAIM_DROPPED /* while the depot had a question of it */
	} phase;
	struct volume_mounts mounts;
	uint32_t labels; /* a helper's: of what it writes. Else: of the volumes that are open */
	uint32_t opened;
	int images[BAYS];
	struct depot_ask ask;
	bool is_helper; /* it has one mount, and is for this: */
	struct storage_request storage;
};

/* For an admitted run or create that has mounts, or labels and a parent. Takes all that the model owns. */
void claims_add(struct broker *b, const struct broker_msg *m, struct request *model);
/* For a read, a write or a push that has been admitted to the volume. */
void claims_add_helper(struct broker *b, const struct broker_msg *m, const struct entry *volume);

/* Whether one has the volume open for writing, or is opening it. */
bool claims_hold(const struct broker *b, const char *volume);
/* Returns when it is next due. */
uint64_t claims_tend(struct broker *b);
