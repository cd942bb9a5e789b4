/* The elements of GET /v1/node/items, and which of them must share a node. No I/O happens here. */
#pragma once

#include "cli/api/reply.h"
#include "cli/api/route.h"

#define ROUTE_ITEMS "/v1/node/items"

bool item_is(const json_t *item, const char *kind);
/* "settled", or the stage of its transit. */
const char *item_stage(const json_t *item);
bool item_is_at(const json_t *item, const char *stage);
/* Of its transit: the other node, and the ticket. */
const char *item_other_node(const json_t *item);
unsigned long long item_ticket(const json_t *item);
/* Whether its id can stand in a path or be a file's name. */
bool item_has_id(const json_t *item);

/* Such as "the volume notes of acme". */
struct error item_words(const json_t *item);

/*
 * An array of arrays: a sandbox is with the volumes that it mounts and the checkpoints that were taken
 * of it, and so with all that share those. In each, volumes come first and sandboxes last. Templates and
 * what is damaged are in none. NULL for lack of memory.
 */
json_t *items_group(const json_t *items);
