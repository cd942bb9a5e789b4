/* Reading the requests that save a sandbox or go back to a save, in both APIs. No I/O. */
#pragma once

#include "lib/msg/storage_msg.h"
#include "supervisor/gateway/problem.h"

enum save_api {
	SAVE_V1_PAUSE,
	SAVE_V1_CHECKPOINT,
	SAVE_V1_ROLLBACK,
	SAVE_V1_FORK,
	SAVE_E2B_PAUSE,
	SAVE_E2B_SNAPSHOT,
	SAVE_E2B_FORK,
	SAVE_E2B_RETENTION,
	SAVE_APIS
};

/* Each returns 0, or a negative errno with the problem. */

/* Fills in all of the request but its sandbox and caller. A fork's count becomes its limit. */
int save_request_read(enum save_api api, json_t *body, struct storage_request *q,
		      struct problem *problem);

/* The members of a create that say what happens when its time is up, and after that. */
#define LIFECYCLE_V1_FIELDS "on_timeout", "auto_resume", "retention_ms"
int lifecycle_read_v1(json_t *body, struct lifecycle *lifecycle, struct problem *problem);
int lifecycle_read_e2b(json_t *body, struct lifecycle *lifecycle, struct problem *problem);

/* As /v1 spells them. */
extern const char *const on_timeout_names[ON_TIMEOUTS];
