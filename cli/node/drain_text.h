/* A node's answer to /v1/node/drain, in words. */
#pragma once

#include <stdio.h>

#include "cli/api/reply.h"

#define DRAIN_PATH "/v1/node/drain"

/* Such as "2 sandboxes, 1 run and 0 builds". */
struct error drain_running_text(const json_t *drain);
/* A line for each sandbox that cannot be paused. */
void drain_put_obstacles(FILE *out, const json_t *drain);
