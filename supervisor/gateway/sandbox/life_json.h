/* A sandbox as each API shows it. Each function returns a new reference, or NULL for lack of memory. */
#pragma once

#include "lib/sandbox.h"
#include "lib/text/json_bytes.h"

/* The SDKs switch features on by this, and it is the lowest that switches on all of them. */
#define ENVD_VERSION "0.6.4"

json_t *metadata_json(struct span metadata);

/* With its tokens if the record has them. */
json_t *sandbox_json(const struct sandbox_record *record);

/* E2B's: for create and connect, for a list, and for info. */
json_t *e2b_sandbox_json(const struct sandbox_record *record);
json_t *e2b_listed_json(const struct sandbox_record *record);
json_t *e2b_detail_json(const struct sandbox_record *record, struct span view);
