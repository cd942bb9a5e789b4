/* A node's status as GET /v1/node gives it. */
#pragma once

#include "lib/node.h"
#include "lib/text/json_bytes.h"

/* How long before a certificate's end the warnings begin. */
#define EXPIRY_WARNING_DAYS 30

/* The warning, unless it is empty, joins the status's own. NULL when memory runs out. */
json_t *node_json(const struct node_status *node, const char *warning, uint64_t now_ms);
