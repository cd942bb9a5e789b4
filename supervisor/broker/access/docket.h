/*
 * The approvals that the broker knows. Those that are open and outlast it are in files too: all but a
 * connection's, which its egress asks for again. Closed ones stay a while, to be shown.
 */
#pragma once

#include "lib/msg/approval_msg.h"
#include "supervisor/broker/access/authorise.h"
#include "lib/list.h"

/* Of open ones. A sandbox's count is of all that it asks for, its children's commands too. */
#define SANDBOX_APPROVALS_MAX 32
#define TENANT_APPROVALS_MAX 512
#define TENANT_APPROVAL_BYTES_MAX (4 * MIB)
#define NODE_APPROVALS_MAX 4096
#define NODE_APPROVAL_BYTES_MAX (16 * MIB)
#define CLOSED_APPROVALS_MAX 512
#define CLOSED_APPROVAL_BYTES_MAX (4 * MIB)

struct matter {
	struct list node;
	struct approval approval; /* borrows bytes */
	uint64_t deadline_ms;	  /* by the monotonic clock */
	bool open;		  /* it can still decide a request */
	uint64_t used_by;	  /* the gateway's question, or 0 */
	size_t len;
	uint8_t bytes[];
};

struct docket {
	struct list matters; /* oldest first */
	uint64_t last_asked_ms;
};

void docket_init(struct docket *d);
void docket_done(struct docket *d);
/* Here and below, dir is as in state_file.h. A file that cannot be read is logged and removed. */
void docket_load(struct docket *d, int dir);

/* Adds an open copy, with its id and time. It is not stored yet. NULL, and why, past a limit. */
struct matter *docket_add(struct docket *d, const char *node_name, const struct approval *model,
			  struct refusal *obstacle);
void docket_remove(struct matter *matter);

/* These two block, and return 0 or a negative errno. */
int docket_store(int dir, const struct approval *a, struct error *err);
int docket_unstore(int dir, const struct approval *a, struct error *err);
/* Its file goes without a sync. It is not freed before docket_trim(). */
void docket_close(int dir, struct matter *matter, enum approval_state state);
/* Frees the oldest closed ones, down to the limits. */
void docket_trim(struct docket *d);

/* Each returns NULL if there is none. The first finds closed ones too. */
struct matter *docket_find(const struct docket *d, const char *id);
struct matter *docket_find_open(const struct docket *d, const char *digest);
