/*
 * Making a bake. The guest is prepared, rehearses, and is saved. It then rehearses once more on the
 * saved memory, as a restored one will, and the two rehearsals together give its working set.
 */
#pragma once

#include "lib/error.h"
#include "supervisor/vmm/snapshot/pages.h"

struct vmm;

struct bake {
	enum {
		BAKE_PREPARING,
		BAKE_REHEARSING,
		BAKE_TRYING
	} stage;
	struct pages touched; /* in the first rehearsal */
};

/* After each warm-up, with the vCPUs paused. Returns 0 if it has set up another, and 1 at the end. */
int bake_advance(struct vmm *v, struct error *err);
