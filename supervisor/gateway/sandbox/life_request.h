/* Reading a create, and the other requests that set a sandbox's life, in both APIs. No I/O. */
#pragma once

#include <limits.h>

#include "lib/sandbox.h"
#include "supervisor/gateway/problem.h"

/* With terminators. Linux starts no program that has one variable longer than this. */
#define CREATE_ENV_MAX (128 * KIB)

enum create_api {
	CREATE_V1,
	CREATE_E2B_OLD,
	CREATE_E2B,
};

struct create_request {
	struct sandbox_order order; /* borrows the metadata */
	struct volume_mounts mounts;
	struct buf metadata;
	struct buf env;	    /* strings, NAME=value */
	struct buf wish;    /* as in wish_request.h */
	struct buf policy;  /* compiled */
	char cwd[PATH_MAX]; /* or empty */
};

/* Each returns 0, or a negative errno with the problem. */

/* key is the header Idempotency-Key, or NULL. Whatever it returns, create_request_done() follows. */
int create_request_read(struct create_request *request, enum create_api api, json_t *body,
			const char *key, struct problem *problem);
void create_request_done(struct create_request *request);

enum life_api {
	LIFE_V1_TIMEOUT,
	LIFE_V1_RESUME,
	LIFE_E2B_TIMEOUT,
	LIFE_E2B_CONNECT,
	LIFE_E2B_RESUME,
	LIFE_E2B_REFRESH,
};

/* Fills in life_ms and from_disk. */
int life_request_read(enum life_api api, json_t *body, struct sandbox_use *use,
		      struct problem *problem);

/* Appends an object of strings, or NULL, as a record holds it. out's bound is SANDBOX_METADATA_MAX. */
int metadata_read(json_t *object, struct buf *out, struct problem *problem);
