/* The requests that two lists of rules are both for. */
#pragma once

#include "lib/egress/rule.h"

/*
 * Appends rules to out that rules_match() finds just where it finds one in each list. Returns 0,
 * -ENOMEM, or -E2BIG if they are more than max.
 */
int rules_meet(struct span a, struct span b, size_t max, struct buf *out);
