/* Standard input, made safe to wait for. */
#pragma once

#include "lib/error.h"

/*
 * Returns a descriptor that yields standard input, and whose reads do not block once it polls as
 * readable. Standard input itself gives no such promise: other processes may read it too, and its
 * flags are theirs as well. So a thread reads it, and is left behind when the program ends.
 */
int input_open(struct error *err);
