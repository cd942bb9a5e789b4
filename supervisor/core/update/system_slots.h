/* What core knows of the two system slots, and having kiln-disks change them. */
#pragma once

#include "lib/error.h"
#include "lib/msg/slots_msg.h"

/* All zeros until the survey, and on a node that has none. */
extern struct slots system_slots;

/* Takes the survey's, and works out what became of a trial that this boot is not part of. */
void system_slots_found(const struct slots *found);
/* "a" or "b"; or NULL if the node has no slots, or did not start from one. */
const char *system_slot_running(void);

/* One order runs at a time. */
bool system_slots_busy(void);
/*
 * Fills in the order's paths, and borrows parcel, which may be -1. done gets NULL once the choice is
 * on the disk and in system_slots, and may be called at once.
 */
void system_slots_order(struct slots_order *order, int parcel,
			void (*done)(const struct error *err));

/* Ends the attempt, and logs how. */
void attempt_end(struct update_attempt *attempt, enum update_outcome outcome, const char *why);
