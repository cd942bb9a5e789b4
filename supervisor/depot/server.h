/* The depot's side of its link to the broker (lib/msg/depot_msg.h). */
#pragma once

#include "supervisor/depot/depot.h"

/*
 * Lists the items, and serves until the link closes or d->core stirs. Returns 0, or fails.
 * Either way its threads may still be at work, so the process must then exit.
 */
int depot_serve(struct depot *d, int link, struct error *err);
