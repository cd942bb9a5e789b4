/*
 * The stages of an item's way from one node to another, which an operator orders. Each is in the
 * item's record before it is answered. The node never calls the other one, and believes its name.
 *
 *     here:   settled <-> leaving -> left -> discarded
 *     there:  arriving -> settled or discarded
 */
#pragma once

#include "supervisor/broker/broker.h"

/* For STORAGE_MARK and STORAGE_DISCARD. */
void transit_mark(struct broker *b, const struct broker_msg *m);
void transit_discard(struct broker *b, const struct broker_msg *m);
