/* Starts a build on a node, and stays with it to its end. */
#pragma once

#include "cli/api/api.h"

/*
 * Its log goes to standard error, unless quiet. After a success api->reply.document is the build,
 * ready or failed. A signal such as Ctrl-C's cancels it, and then ends the program.
 */
int build_watch(struct api *api, const json_t *request, bool quiet, struct error *err);
