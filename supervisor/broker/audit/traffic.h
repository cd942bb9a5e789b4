/* A family's connections and uses of secrets, summed up for one record of a bounded size. */
#pragma once

#include <jansson.h>

#include "lib/util.h"

struct traffic_counts {
	json_t *by_name;
	size_t bytes;
};

/* All zero is empty. */
struct traffic {
	struct traffic_counts actions, hosts, secrets;
	uint64_t omitted; /* those of which a name had no room */
};

/* Counts what the record tells of. Each of the three lists takes names up to bytes_max. */
void traffic_add(struct traffic *t, const json_t *record, size_t bytes_max);
/* Moves the counts into the record, which may be NULL, and leaves t empty. */
void traffic_take(struct traffic *t, json_t *record);
