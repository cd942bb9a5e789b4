/* A node's system slots, its drain and its SMT, in the words of `kiln status`. */
#pragma once

#include "cli/api/reply.h"

/* From the answer to GET /v1/node. */
void system_show(const json_t *node);
/* From its "machine". */
const char *system_smt_text(const json_t *machine);
