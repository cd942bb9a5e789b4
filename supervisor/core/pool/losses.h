/* The sandboxes that were lost, until a broker has surely recorded why. If it dies first, the next one is told. */
#pragma once

#include "supervisor/core/service/service.h"

/* Further ones may be only in the node's log. */
#define LOSSES_MAX 256

/* After the broker has been sent word of it, if it could be. Takes the sandbox's standing, if there is room. */
void losses_keep(struct service *broker, int *standing_fd, const char *why);
/* Due once a new broker has its gateways, whose clients may still be waiting for the reason. */
void losses_tell(struct service *broker);
/* Forgets those that it has heard of. */
void losses_tend(const struct service *broker);
