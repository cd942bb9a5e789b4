/* What a client says of a key that it wants, and is told of one. No I/O. */
#pragma once

#include "lib/msg/key_msg.h"
#include "supervisor/gateway/problem.h"

/* From the members `name` and `ttl_ms`, with a new key's text. Returns 0, or a negative errno. */
int key_order_read(const json_t *body, struct key_order *order, char text[KEY_TEXT_SIZE],
		   struct problem *problem);
/* With the text unless that is NULL. NULL for lack of memory. */
json_t *key_json(const struct key_facts *facts, const char *text, bool with_policy);
