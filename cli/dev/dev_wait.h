/* Watches a dev node boot. */
#pragma once

#include "cli/api/dev_dir.h"

/*
 * Relays the console's progress until the node's API says that it is ready, or until it is plain
 * that it never will. If it was running before we came, only lines from now on are relayed.
 */
int dev_wait_ready(const struct dev_dir *dir, bool was_running, struct error *err);
