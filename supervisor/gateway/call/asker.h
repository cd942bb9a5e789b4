/* What a request adds to its connection's peer: the minted key that it shows, and its task. No I/O. */
#pragma once

#include "lib/msg/key_msg.h"
#include "supervisor/gateway/conn/http.h"

/* The text of that key, or NULL. */
const char *asker_key(const struct http_request *request);
/* What Authorization has after "Bearer", or an empty string. */
const char *asker_bearer(const struct http_request *request);
/* A guest's peer is left as it is. Returns 0, or -EINVAL with the problem. */
int asker_read(const struct http_request *request, struct peer *peer, struct problem *problem);
/* For an E2B create: its metadata's `task`, unless the request has named one or that is no task's id. */
void asker_take_metadata(struct peer *peer, struct span metadata);
