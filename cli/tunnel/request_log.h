/* The line that says how a request ended. */
#pragma once

#include "cli/tunnel/exchange.h"

/* On standard error. It holds no header, no query, and no path that a sandbox's own server chose. */
void request_log(const struct exchange *x);
