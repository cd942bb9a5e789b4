/* A secret as each API shows it. Each function returns a new reference, or NULL for lack of memory. */
#pragma once

#include "lib/msg/secret_msg.h"
#include "lib/text/json_bytes.h"

json_t *secret_json(const struct secret *s);
json_t *e2b_secret_json(const struct secret *s, bool with_placeholder);
