/* Network interfaces. */
#pragma once

#include "lib/error.h"

int link_up(const char *name, struct error *err);
