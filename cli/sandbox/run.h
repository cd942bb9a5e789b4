/* Runs a command in a sandbox as if it ran here: streams, terminal, signals and exit status. */
#pragma once

#include "cli/sandbox/run_events.h"
#include "cli/sandbox/run_order.h"

/* Returns the exit status or an error. If a signal ended the command, it ends the program too. */
int run_attended(const struct run_order *order, struct error *err);
