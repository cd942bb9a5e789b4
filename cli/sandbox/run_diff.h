/* `kiln run --diff`: the sandbox must outlast the command, so it is a long-lived one of our own. */
#pragma once

#include "cli/sandbox/run_order.h"

/* Whether a patch could be made, before there is any work to lose. */
int run_diff_check(struct error *err);

/* As run_attended(), and then it writes the patch to path, or to standard output for "-". */
int run_diff(struct run_order *order, const char *path, struct error *err);
