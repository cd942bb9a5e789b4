/* Having the depot store a running sandbox, or a copy of a save. */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/record.h"

/* The most that a save of it can take. */
uint64_t save_bound_bytes(const struct sandbox *s);

/*
 * Each is a change_ask() of m, whose item has been begun, with the record; so the next step follows
 * whatever happens. The second leaves the memory out unless item.has_memory is set.
 */
void save_running(struct broker *b, struct change *c, const struct sandbox *s, struct depot_msg *m,
		  const struct record *record, step_fn *next);
void save_copy(struct broker *b, struct change *c, const char *source, struct depot_msg *m,
	       const struct record *record, step_fn *next);
/* The same for a DEPOT_AMEND of the entry. */
void save_amend(struct broker *b, struct change *c, const struct entry *e,
		const struct record *record, step_fn *next);
