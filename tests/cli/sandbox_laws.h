/* What must hold of the sandbox commands' parsers for any bytes. It aborts if it does not. */
#pragma once

#include "lib/cursor.h"

void sandbox_laws_check(struct span bytes);
