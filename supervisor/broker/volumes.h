/* Volumes: answering for them, and bringing them to the slots of runs and creates. */
#pragma once

#include "supervisor/broker/queue.h"

/*
 * For STORAGE_MAKE_VOLUME to STORAGE_COMMIT, and STORAGE_SHOW and STORAGE_REMOVE of a volume. The
 * peer is welcome, the catalog is ready, and only a read or a write comes from other than a holder.
 */
void volumes_ask(struct broker *b, const struct broker_msg *m);
/* For an admitted run or create that has mounts. Takes all that the model owns. */
void volumes_claim(struct broker *b, const struct broker_msg *m, struct request *model);
/* The long-lived sandbox that has the volume writable, be it starting, running or paused; or NULL. */
struct sandbox *volumes_writer(const struct broker *b, const struct entry *volume);
