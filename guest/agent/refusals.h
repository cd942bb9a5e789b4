/* What the network refuses or fails to do, on its way from the network's thread to the log and to the commands. */
#pragma once

#include "lib/denials.h"

/* Returns a descriptor that is readable while there is something to take. */
int refusals_watch(struct error *err);

/* For one thread, which calls it before the program in the guest can learn of the refusal. */
void refusals_note(const struct denial *what);

/* Moves those since the last call to news, for the caller to free. False if there are none. */
bool refusals_take(struct denials *news);
