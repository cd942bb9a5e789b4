/* The policy that a request gives a sandbox or a key as its own. No I/O. */
#pragma once

#include "lib/policy/policy.h"
#include "supervisor/gateway/problem.h"

/* Where E2B's API, which has no such field, takes it. */
#define POLICY_METADATA_KEY "kiln.policy"

/*
 * Compiles the member "policy" of a run's or a create's body, or that key of its metadata. It starts
 * *out, which stays empty if there is neither. Returns 0, or a negative errno with the problem.
 */
int own_policy_read(const json_t *body, struct buf *out, struct problem *problem);
/* Compiles one value, which may be NULL, into out. Returns likewise. */
int own_policy_compile(const json_t *value, const char *label, struct buf *out,
		       struct problem *problem);
