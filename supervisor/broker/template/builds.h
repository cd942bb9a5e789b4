/*
 * Builds, as their clients know them. Each that has a recipe has a work, which equal builds share. The
 * next broker knows only of those that were running, and that they have failed (build_notes.h).
 */
#pragma once

#include "supervisor/broker/template/library.h"

/* That are not finished. Those that wait for a recipe give way to new ones. */
#define OPEN_BUILDS_MAX 2048
#define TENANT_OPEN_BUILDS_MAX 1024
#define BUILD_WAIT_MAX_MS (2 * 3600 * 1000ULL)
/* A finished one is known for so long, unless there are too many or their logs too large. */
#define BUILD_KNOWN_MS (24 * 3600 * 1000ULL)
#define FINISHED_BUILDS_MAX 2048
#define BUILD_LOGS_MAX (32 * MIB)

struct build {
	struct list node;
	struct peer peer;
	char owner[TENANT_NAME_MAX + 1];
	struct build_status status; /* its tags are those below */
	struct tags tags;
	bool warm_is_stated;
	struct work *work; /* NULL while it waits for a recipe */
	uint64_t due_ms;   /* when it stops waiting, or is forgotten */
};

void builds_init(struct broker *b);
void builds_done(struct broker *b);

/* For the four TEMPLATE_BUILD actions. A start may take the recipe. */
void builds_new(struct broker *b, const struct broker_msg *m);
void builds_start(struct broker *b, const struct broker_msg *m, int *recipe);
void builds_show(struct broker *b, const struct broker_msg *m);
void builds_cancel(struct broker *b, const struct broker_msg *m);

/* Each finishes one that is not yet. Its work ends with the last such. */
void build_succeed(struct broker *b, struct build *build, const struct stock *version);
void build_fail(struct broker *b, struct build *build, const char *problem, uint32_t step);
/* Fails each that shares the work. */
void builds_fail(struct broker *b, struct work *w, const char *problem, uint32_t step);
/* To be recorded. It borrows the build, and lasts until the next call. */
struct operation build_operation(const struct build *build);

/* Stops and forgets all of the tenant's. */
void builds_erase(struct broker *b, const char *tenant);
/* Returns when it is next due. */
uint64_t builds_tend(struct broker *b);

static inline bool build_awaits(const struct build *build, const struct work *w)
{
	return build->work == w && build->status.state == BUILD_RUNNING;
}
