/* Parsing a client's JSON, with a bound on how far it may expand in memory. */
#pragma once

#include "supervisor/gateway/problem.h"

/* A string or a number takes one or two allocations, and an object's member two more. */
#define JSON_ALLOCATIONS_MAX 500000

/*
 * The object that the text holds, as a new reference, or NULL with the problem. "what" names the
 * text in messages. Strings may hold NUL, every number is a real, and a byte order mark is skipped.
 */
json_t *json_load_object(struct span text, const char *what, struct problem *problem);

/* While it is on, what this thread frees of JSON is wiped, and a syntax error quotes nothing. */
void json_be_discreet(bool on);

/* Refuses a member that is not among the names, which end with NULL. */
int json_check_members(json_t *object, const char *const *names, const char *where,
		       struct problem *problem);
