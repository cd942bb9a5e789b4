/* Bringing a sandbox back under its own id: from where it was paused, or from a checkpoint. */
#pragma once

#include "supervisor/broker/broker.h"

/* After a resume has failed, a use does not start another. */
#define RESUME_AGAIN_MS 5000

/* These two are for a paused one that no change holds, and a caller who has been admitted. */

/* Answers USE_CONNECT. */
void resume_connect(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s);
/* For a use that needs its agent. Returns true if the question has been kept for later. */
bool resume_for_use(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s, struct refusal *obstacle);

/* As pause_begin(), for a paused one. */
struct change *resume_begin(struct broker *b, const struct sandbox *s, uint64_t life_ms,
			    struct refusal *obstacle);

/* For STORAGE_ROLLBACK. */
void resume_rollback(struct broker *b, const struct broker_msg *m);
