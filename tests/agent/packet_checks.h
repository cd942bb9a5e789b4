/* What must hold for any bytes, for property tests and fuzzers alike. */
#pragma once

#include "lib/cursor.h"

void check_syn(struct span packet);
/* reply stands for another server's. */
void check_dns(struct span query, struct span reply);
