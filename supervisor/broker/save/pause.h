/* Pausing a sandbox, because a client asks or its time is up. */
#pragma once

#include "supervisor/broker/broker.h"

/* After a pause at its timeout has failed. */
#define PAUSE_AGAIN_MS 15000
/* So many of those by its guest's own fault end it. */
#define PAUSE_FAULTS_MAX 3
/* One whose lifetime or key has run out is ended by the first that fails so long after its timeout. */
#define PAUSE_GRACE_MS 60000

/* For STORAGE_PAUSE. */
void pause_ask(struct broker *b, const struct broker_msg *m);
/* For the node's own ends, and one that no change holds. Its operation is still to be named and permitted. */
struct change *pause_begin(struct broker *b, const struct sandbox *s, struct refusal *obstacle);
/* For one that no change holds. It pauses, gets a retry_ms, or is ended. */
void pause_overdue(struct broker *b, struct sandbox *s);
