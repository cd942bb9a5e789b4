/* The empty file system that each new volume is a clone of. */
#pragma once

#include "supervisor/depot/depot.h"

/* Returns it, read-only. The first call after an upgrade that changed it unpacks it, sparsely. */
int blank_open(struct depot *d, struct error *err);
