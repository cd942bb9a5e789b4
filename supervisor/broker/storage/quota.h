/*
 * How much each tenant may store. What is known of a request's size is set aside while the depot has
 * it. A save's is not known, so saves that might not all fit take turns.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* For CORE_STORAGE. Rules that cannot be read leave the last ones in force. */
void quota_take_rules(struct broker *b, int fd);

/* Each may be NO_QUOTA. The room is what the tenant's other items leave for that one, or for "". */
uint64_t quota_of(const struct broker *b, const char *tenant);
uint64_t quota_room_bytes(const struct broker *b, const char *tenant, const char *item);
/* Whether the catalog has room for one more, of this entry_cost_bytes(). */
bool quota_takes_item(const struct broker *b, const char *tenant, size_t cost_bytes,
		      struct refusal *obstacle);
/* Fills in the refusal of what does not fit, and returns false. */
bool quota_refuse(const struct broker *b, const char *tenant, struct refusal *obstacle);
/* Whether the state disk is not known to be low. */
bool disk_has_room(const struct broker *b, struct refusal *obstacle);
