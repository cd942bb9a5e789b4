/*
 * Operators' requests that bring the key of an encrypted state. Core hands each stream to kiln-disks,
 * and never sees a key. One is tried at a time, and after a wrong one the next must wait.
 */
#pragma once

#include "lib/msg/core_msg.h"
#include "lib/msg/disks_msg.h"

/* m is a CORE_ADMIN. The stream is borrowed. If it cannot be served, the reason is written to it. */
void lock_serve(const struct core_msg *m, int stream);
/* For the end of any try to mount the state. answer is NULL if kiln-disks gave none. */
void lock_note(const struct state_answer *answer);
