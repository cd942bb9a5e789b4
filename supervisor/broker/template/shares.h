/* Roots share their lower layers. Each layer is counted once, against the first that has it. */
#pragma once

#include "supervisor/broker/storage/catalog.h"

/*
 * Sets each entry's share_bytes: first the templates', then the saves' bases and the roots that no template has,
 * and last the cache's, from the most recently used. So the least recently used frees just its share.
 */
void shares_count(struct catalog *c);
/* What a template with this layer's root would add to its tenant's charge. */
uint64_t shares_unpaid_bytes(const struct catalog *c, const struct stock *layer);
