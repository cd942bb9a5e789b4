/* An approval as its approver reads it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * Leaves out nothing of its deed or its context, not even members that this version does not know.
 * Returns 0, or -ENOMEM, and then it is not whole.
 */
int approval_put(FILE *out, const json_t *approval);
