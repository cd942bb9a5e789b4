/* New sandboxes from a checkpoint: forks, and the runs and creates that name one as their template. */
#pragma once

#include "supervisor/broker/sandbox/queue.h"

/* For STORAGE_FORK. */
void clone_fork(struct broker *b, const struct broker_msg *m);
/*
 * For a welcome peer's run or create whose template neither the node nor the tenant has. Returns false if
 * the tenant has no such checkpoint either. Otherwise it has been answered, or will be.
 */
bool clone_request(struct broker *b, const struct broker_msg *m, struct request *request);
