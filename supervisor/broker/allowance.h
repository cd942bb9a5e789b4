/*
 * What guests may make the node record, so that none can rotate away the records of others. A family
 * of sandboxes has one allowance. authorise() draws on it for every operation of a guest's peer, and
 * for every one that has a standing and whose traits say that it is metered.
 *
 * A metered operation or a refusal that repeats one of the last ALLOWANCE_REPEAT_MS is only counted.
 * Past the rate or the total, an operation is refused with REFUSED_OVER_SHARE, and only counted too.
 * The counts are recorded later.
 */
#pragma once

#include "supervisor/broker/broker.h"

#define ALLOWANCE_BURST_RECORDS 2000
#define ALLOWANCE_RECORDS_PER_S 200
#define ALLOWANCE_BYTES (32 * MIB)
#define ALLOWANCE_REGAINED_BYTES_PER_HOUR MIB
#define ALLOWANCE_REPEAT_MS 60000
