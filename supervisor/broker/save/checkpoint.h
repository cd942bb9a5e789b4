/* Taking checkpoints, of running and of paused sandboxes. */
#pragma once

#include "supervisor/broker/broker.h"

/* For as long as a passing one is kept for its forks. */
#define PASSING_MAX_MS (600 * 1000ULL)

/* For STORAGE_CHECKPOINT, and STORAGE_SHOW of a save. */
void checkpoint_ask(struct broker *b, const struct broker_msg *m);
void checkpoint_show(struct broker *b, const struct broker_msg *m);

/*
 * Whether a new checkpoint may have this name: it is sound, and is no template's of the node's or
 * the tenant's. It may be another checkpoint's.
 */
bool checkpoint_name_is_allowed(const struct broker *b, const char *tenant, const char *name,
				struct refusal *obstacle);
/* Whether a change will give one of the tenant's this name. */
bool checkpoint_is_being_named(const struct broker *b, const char *tenant, const char *name);
