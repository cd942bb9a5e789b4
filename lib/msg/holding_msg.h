/* A page of STORAGE_INVENTORY: what every tenant has stored, as an operator sees it. */
#pragma once

#include "lib/msg/storage_msg.h"

#define STAMP_SIZE 33

struct holding {
	uint32_t kind; /* enum item_kind, up to ITEM_TEMPLATE */
	char tenant[TENANT_NAME_MAX + 1];
	struct stored stored; /* its kind means nothing */
	struct transit transit;
	/* It stays the same only while an archive of the item would. Empty while that may change unseen. */
	char stamp[STAMP_SIZE];
	uint64_t resume_ms; /* of a sandbox that the drain has paused: the life that it had left */
	uint32_t volume_count; /* that a paused sandbox mounts */
	char volumes[BAYS][ITEM_ID_SIZE];
};

/* A page holds these, one after another and oldest first. */
wire_fn holding_fields;

/* Each stage's word in the API. */
extern const char *const transit_stage_names[TRANSIT_STAGES];
