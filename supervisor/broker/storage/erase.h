/*
 * Erasing a tenant: its requests, approvals, keys, long-lived sandboxes, saves, volumes, templates,
 * builds, secrets and kept output.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* For STORAGE_ERASE. */
void erase_ask(struct broker *b, const struct broker_msg *m);
/*
 * Whether the question could add to a tenant that is being erased. It has then been kept for later,
 * or refused.
 */
bool erase_holds_up(struct broker *b, const struct broker_msg *m);
