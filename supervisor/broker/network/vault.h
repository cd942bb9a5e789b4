/* The stored secrets: all in memory, and each in a file. A change blocks until it is on the disk. */
#pragma once

#include "lib/msg/secret_msg.h"

#define TENANT_SECRETS_MAX 1000
#define TENANT_SECRET_BYTES_MAX (4 * MIB)
#define NODE_SECRETS_MAX 10000
#define NODE_SECRET_BYTES_MAX (32 * MIB)

struct vault {
	int dir;
	size_t count, bytes;
	struct secret *secrets[NODE_SECRETS_MAX]; /* by tenant, then by name in lower case */
};

/* Some that stand together. They last until the vault changes. */
struct secret_row {
	struct secret *const *at;
	size_t count;
};

/* Borrows dir. A file that cannot be read is logged, and stands as a damaged secret. */
int vault_open(struct vault *v, int dir, struct error *err);
void vault_close(struct vault *v);

/* The tenant's whose names come after this one, which may be empty. */
struct secret_row vault_row(const struct vault *v, const char *tenant, const char *after);
/* By its id, or its name in any letter case. NULL if there is none. */
const struct secret *vault_find(const struct vault *v, const char *tenant, const char *name);

/* Whether it fits within the limits, in place of any of its name. */
bool vault_has_room(const struct vault *v, const struct secret *s, struct error *why);
/*
 * Each returns 0 or a negative errno. If only the last sync failed, the change is in force but may
 * not outlast a power cut. What is put must have room, and may borrow from the one that it replaces.
 */
int vault_put(struct vault *v, const struct secret *s, struct error *err);
int vault_remove(struct vault *v, const struct secret *s, struct error *err);
