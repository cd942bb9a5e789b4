/* Reads what busybox's clients give their hook. All of it is the network's word. */
#pragma once

#include "lib/msg/lease_msg.h"

/*
 * variables is an environment, and ends with NULL. Terms that make no sense are left out, and a
 * lease with no usable address counts as no answer. Returns false for an event of no interest.
 */
bool terms_read(const char *event, char *const *variables, struct lease_msg *m);
