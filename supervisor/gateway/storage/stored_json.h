/* What tenants have stored, as /v1 shows it. Each returns a new reference, or NULL for lack of memory. */
#pragma once

#include "lib/msg/holding_msg.h"
#include "lib/text/json_bytes.h"

/* With the fields that its kind has, and never with its token. */
json_t *stored_json(const struct stored *stored);
/* E2B's, of a checkpoint. */
json_t *e2b_snapshot_json(const struct stored *stored);
/* E2B's, of a volume. */
json_t *e2b_volume_json(const struct stored *stored);
json_t *holding_json(const struct holding *holding);
json_t *usage_json(const struct storage_usage *usage);
