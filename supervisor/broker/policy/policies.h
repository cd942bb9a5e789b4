/*
 * The node's and the tenants' policies: all in memory, and each in a file beside the secrets. A change
 * blocks until it is on the disk. The node's own has the tenant "".
 */
#pragma once

#include "lib/policy/policy.h"

#define TENANT_POLICIES_MAX 1024

struct policies;

/*
 * Borrows dir, which is -1 without a state disk. A file that cannot be read is logged, and allows nothing until
 * its policy is applied again. NULL for lack of memory.
 */
struct policies *policies_open(int dir);
void policies_free(struct policies *p);

/*
 * Starts *out with the node's level and the tenant's, or those of them that exist. It borrows them until
 * the next change. p may be NULL.
 */
void policies_authority(const struct policies *p, const char *tenant, struct authority *out);

/* Whether that one could be put. */
bool policies_have_room(const struct policies *p, const char *tenant);
/* Keeps a sound policy and its text. After a failure of either, the old one is still in force. */
int policies_put(struct policies *p, const char *tenant, struct span policy, struct span text,
		 struct error *err);
int policies_remove(struct policies *p, const char *tenant, struct error *err);
/* Appends the text that was put. Returns 0, -ENOENT if there is no policy, or another negative errno. */
int policies_read_text(const struct policies *p, const char *tenant, struct buf *text);
