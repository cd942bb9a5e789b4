/* The keys that size a template, both in its own file and in the node's. */
#pragma once

#include "lib/config/value.h"
#include "lib/msg/plan.h"

#define SIZING_KEYS "memory", "cpus", "disk", "warm"
/* What a template's name may hold besides letters and digits. */
#define TEMPLATE_NAME_EXTRA "._-"

struct sizing {
	struct setting memory_bytes; /* rounded up to SANDBOX_MEMORY_UNIT */
	struct setting cpus;
	struct setting disk_bytes; /* rounded up to SANDBOX_DISK_UNIT */
	struct setting warm;
};

/* Reads those that a checked map has. */
int sizing_read(const struct config_value *map, struct sizing *sizing, struct error *err);
