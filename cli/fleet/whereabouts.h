/*
 * What this process has learnt of where things are in its fleet. It only spares questions: any of it
 * may be forgotten, or be out of date.
 */
#pragma once

#include "cli/fleet/node_set.h"

/* Of a thing's name within a kind, which is any number. */
uint64_t whereabouts_key(uint64_t kind, const char *name);

void whereabouts_put(uint64_t key, struct node_set nodes, uint64_t for_ms);
/* Empty if nothing is known. */
struct node_set whereabouts_get(uint64_t key);

/* The nodes that HAProxy has chosen, and that have not since refused a create or failed. */
struct node_set whereabouts_room(void);
void whereabouts_note_room(size_t node, bool has_room);
