/* What a build needs of core and the pool: its kiln-build, and the sandboxes that do its work. */
#pragma once

#include "lib/msg/build_msg.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"

#define BUILDER_TEMPLATE "base"
#define BUILDER_MEMORY_MIN (512 * MIB)
/* For an image's layers, their files, and the root that is made of them. It is sparse. */
#define BUILDER_DISK_MIN (64 * GIB)

struct broker;
struct refusal;
struct errand;

/*
 * Has core start a kiln-build with copies of the two descriptors; at most BUILDS_MAX at once. Returns the
 * channel to it, which the caller owns, or -1. Closing that kills it. If it cannot start, the channel
 * closes unanswered.
 */
int workshop_start(struct broker *b, int recipe, int log, struct refusal *obstacle);

/*
 * fds has those of enum grant_fd and OFFER_FD_DOOR. Take what you keep: the rest are closed, and the
 * sandbox ends with the last copy of its lease. Or fds is NULL, and obstacle says why. The errand is
 * over by then. Never called from within the function that was given it.
 */
typedef void workshop_fn(struct broker *b, void *owner, struct channel_fds *fds,
			 const struct refusal *obstacle);

/*
 * Gets a sandbox of BUILDER_TEMPLATE, at least of that size, whose network is `egress.build`. It goes on
 * record as the peer's run. It waits up to ERRAND_MAX_MS. Returns NULL if it is refused at once.
 */
struct errand *workshop_sandbox(struct broker *b, const struct peer *peer,
				const struct template_size *size, workshop_fn *done, void *owner,
				struct refusal *obstacle);
/* For one that is not over, or NULL. done is not called. */
void workshop_cancel(struct broker *b, struct errand *errand);

/*
 * Puts a copy of the image, read-only, in an empty bay of the sandbox that has this door. Nothing tells
 * when the vmm has done so: a guest that finds the bay empty tries again.
 */
bool workshop_attach(int door, uint32_t bay, int image, struct refusal *obstacle);
