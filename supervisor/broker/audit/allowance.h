/*
 * What guests may make the node record, so that none can rotate away the records of others. A family
 * of sandboxes has one allowance. authorise() draws on it for every operation of a guest's peer, and
 * for every one that has a standing and whose traits say that it is metered.
 *
 * A metered operation or a refusal that repeats one of the last ALLOWANCE_REPEAT_MS is only counted.
 * Past the rate or the total, an operation is refused with REFUSED_OVER_SHARE, and only counted too.
 * The counts are recorded later.
 *
 * A program's ordinary traffic is never refused so. It may use half of the rate and of the total, and
 * past that it is summed up in one record for each ALLOWANCE_REPEAT_MS.
 */
#pragma once

#include "supervisor/broker/broker.h"

#define ALLOWANCE_BURST_RECORDS 2000
#define ALLOWANCE_RECORDS_PER_S 200
/* Its total is this part of the size of the whole log, and takes so long to be regained. */
#define ALLOWANCE_PARTS 16
#define ALLOWANCE_REGAINED_HOURS 32
#define ALLOWANCE_REPEAT_MS 60000
/* For what is kept of its children's output, which is regained likewise. */
#define ALLOWANCE_OUTPUT_BYTES (4 * MIB)

enum allowance_verdict {
	ALLOWANCE_GRANTED,
	ALLOWANCE_REPEATED,
	ALLOWANCE_SPENT, /* *refusal says how */
};

/* For a record that the guest of s would cause. If it folds, text is the record as JSON; else NULL. */
enum allowance_verdict allowance_ask(struct broker *b, struct standing *s, const char *text,
				     struct refusal *refusal);
/* Before that, for traffic. Returns true if the record has been counted, and is not to be written. */
bool allowance_sums_up(struct broker *b, struct standing *s, const json_t *record,
		       const char *text);
/* That record has just been written. */
void allowance_charge(struct broker *b, struct standing *s, const char *text);
/* Whether so much output of a child may be kept, which is then charged. */
bool allowance_keeps_output(struct broker *b, struct standing *child, size_t bytes);

/* Records the counts that are due. Returns when it is next due. */
uint64_t allowances_tend(struct broker *b, uint64_t now_ms);
void allowances_done(struct broker *b);
