/* What E2B's SDKs send to start a build, as a recipe (lib/build/recipe.h). No I/O. */
#pragma once

#include "supervisor/gateway/problem.h"

/*
 * Stands before the key of each upload of E2B's API. A tunnel may lend an operator's certificate, and
 * its callers must not be able to replace what that operator's own builds use.
 */
#define E2B_UPLOAD_PREFIX "e2b-"

/*
 * A new reference, or NULL with the problem. It has one step for each of the request's, and has yet
 * to be checked by recipe_read().
 */
json_t *recipe_from_e2b(json_t *body, struct problem *problem);
