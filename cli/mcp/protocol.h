/*
 * The protocol's versions. Up to 2025-11-25 a client begins with `initialize`; from 2026-07-28 each
 * request names its version, and results have more members. Either may come at any time. No I/O.
 */
#pragma once

#include "lib/text/json_bytes.h"

/* The error for a request that names its version wrongly, or NULL if it may be served. */
json_t *protocol_refusal(const json_t *request);

/* The results of initialize, server/discover and tools/list; or NULL. */
json_t *protocol_greeting(const json_t *request);
json_t *protocol_discovery(void);
json_t *protocol_tools(const json_t *request);

/* The reply, in the request's version; or NULL. It takes the reference to the result. */
json_t *protocol_reply(const json_t *request, json_t *result);
