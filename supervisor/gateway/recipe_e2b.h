/* What E2B's SDKs send to start a build, as a recipe (lib/build/recipe.h). No I/O. */
#pragma once

#include "supervisor/gateway/problem.h"

/*
 * A new reference, or NULL with the problem. It has one step for each of the request's, and has yet
 * to be checked by recipe_read().
 */
json_t *recipe_from_e2b(json_t *body, struct problem *problem);
