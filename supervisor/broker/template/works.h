/* The work of one or more equal builds, and the queue in which works wait for a place to run. */
#pragma once

#include "supervisor/broker/template/builds.h"

/* From when it has a place, its waits for sandboxes and its bake included. */
#define BUILD_TIME_MAX_MS (2 * 3600 * 1000ULL)
/* Of the recipes of those that are queued. */
#define RECIPES_BYTES_MAX (64 * MIB)
#define TENANT_RECIPES_BYTES_MAX (32 * MIB)

struct work {
	struct list node; /* until it ends */
	uint32_t holders; /* builds that have it */
	uint32_t waiters; /* those of them that are not finished */
	/* As its first build has them. */
	struct peer peer;
	char owner[TENANT_NAME_MAX + 1];
	char name[TEMPLATE_NAME_SIZE];
	struct template_size size;
	bool warm_is_stated;
	char digest[DIGEST_SIZE];

	int recipe; /* until it runs. It may hold a password, and is never read here */
	int log;
	uint64_t recipe_bytes, log_bytes; /* the second, once it has ended */
	uint64_t deadline_ms;
	uint32_t step_count;
	struct change *foreman;	    /* while it runs */
	struct change *publication; /* once it has a root */
	bool naming;		    /* its name is on the way to the disk, so nothing can stop it */
};

/* Core has room for some more, which have been ended and are not yet gone. */
#define WORKS_RUNNING_MAX (BUILDS_MAX - 2)

/* How many run at once. Past that, only a tenant's first does, so that nobody can hold every place. */
static inline uint32_t works_running_max(uint32_t cpus)
{
	return MIN(MAX(cpus / 2, 2), BUILDS_MAX * 3 / 4);
}

/*
 * An equal one that is under way, or else a new one, which takes the recipe. The caller is then one
 * of its holders and waiters. Or NULL, and why.
 */
struct work *work_join(struct broker *b, const struct build *build, const char *digest, int *recipe,
		       struct refusal *obstacle);
/* One waiter fewer. It ends with the last. */
void work_leave(struct broker *b, struct work *w);
/* One holder fewer. It is freed with the last. Takes NULL. */
void work_drop(struct broker *b, struct work *w);
/* Adds the tags of its waiters. Returns false if they are too many. */
bool work_tags(const struct broker *b, const struct work *w, struct tags *tags);

/* Starts those that have a place, and fails those that are overdue. Returns when one next is. */
uint64_t works_tend(struct broker *b);
