/* What of a record may leave the node, and what a record from elsewhere must be. No I/O. */
#pragma once

#include "supervisor/broker/storage/record.h"

/*
 * Takes out the tokens and every secret value. A secret that was given with the sandbox becomes the
 * name of a stored one, and a header whose value is not shown to clients is left out. Its
 * standing, which must be its own, is made anonymous.
 */
bool travel_strip(struct record *r, struct refusal *obstacle);
/*
 * Whether an export could have made it, of something that a client could have asked for. Whether this
 * node grants its network is for admit_import().
 */
bool travel_vet(const struct record *r, struct refusal *obstacle);
/* The same for what travel_strip() would take out of it. */
bool travel_vet_private(const struct record *r, struct refusal *obstacle);
