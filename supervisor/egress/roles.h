/* The keys of this sandbox's roles: asked for when a request needs them, and again as they age. */
#pragma once

#include "lib/aws/role_msg.h"
#include "lib/egress/order.h"

/* After a failure, requests get the same answer for this long. */
#define ROLE_RETRY_MS 5000
/* For the broker, core's queue and kiln-sts together. It is under the SDKs' 60 s. */
#define ROLE_WAIT_MS 40000

struct roles_owner {
	/* Sends LINK_ASSUME. Returns 0 or a negative errno. */
	int (*ask)(const char *placeholder);
	/* Calls roles_tend() when fd is readable. Closing it ends that. Returns 0 or -errno. */
	int (*watch)(int fd);
};

/* Forgets all. The owner is borrowed. */
void roles_init(const struct roles_owner *owner);

/* Returns 0 with keys that last until the next call here, -EAGAIN while they come, or -EACCES. */
int roles_keys(const struct credential *c, const struct aws_keys **keys, struct error *why);

/* For each order: drops the keys of a role that has gone or changed. */
void roles_review(const struct egress_order *order);
/* For LINK_KEYS. Takes the channel. */
void roles_expect(const char *placeholder, int channel);
/* For a new link: what was asked on the last one will not be answered. */
void roles_relink(void);

/* Hears answers, and gives up on late ones. Returns whether requests that wait should try again. */
bool roles_tend(void);
/* The monotonic time at which roles_tend() is next due, or NEVER. */
uint64_t roles_due_ms(void);
