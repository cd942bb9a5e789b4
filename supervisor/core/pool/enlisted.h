/*
 * Users' templates, for as long as the broker has them enlisted. Each finds its bake in the cache or
 * makes one, as in template.h, but several do so at once, and none waits for or holds up one of the
 * configuration's. One that fails stays so, and only the broker hears its guest's words.
 */
#pragma once

#include "supervisor/core/pool/template.h"
#include "supervisor/core/service/service.h"

#define FINDS_MAX 4
#define BAKE_TURNS_MAX 8

struct store_turn {
	struct enlisted *all;
	struct template *template; /* NULL once it is dismissed; the job may run on */
	struct job job;
	/* Of a bake. */
	uint64_t bake;
	uint64_t party;
};

struct enlisted {
	struct templates *templates;
	struct service *broker;
	uint32_t end; /* past the last index in use; 0 if there is none */
	struct store_turn finds[FINDS_MAX], bakes[BAKE_TURNS_MAX];
	uint64_t last_bake;
	bool bake_ended; /* so there is more in the cache or the scratch; cleared by whoever trims */
};

void enlisted_init(struct enlisted *all, struct templates *templates, struct service *broker);

/* For an index that is free, or has this token. No slot may be left of any other. */
void enlisted_put(struct enlisted *all, const struct enlistment *order);
void enlisted_remove(struct enlisted *all, struct template *t);
/* 0 for a template that is not enlisted. */
uint64_t enlisted_token(const struct template *t);

/* Looks for the bakes of those that are new. Returns when to call again. */
uint64_t enlisted_tend(struct enlisted *all, uint64_t now_ms);

/* For one that is STAGE_BAKING: whether it can have a turn, and taking that just before its slot starts. */
bool enlisted_may_bake(const struct enlisted *all, const struct template *t, uint32_t cpus);
void enlisted_begin_bake(struct enlisted *all, struct template *t);
/* Whether nothing will ever want what that bake wrote. */
bool enlisted_bake_is_over(const struct enlisted *all, uint64_t bake);

/* As template_slot_done(). */
void enlisted_slot_done(struct template *t, enum vmm_mode mode, const char *problem);

#define for_each_enlisted(t, all)                                       \
	for (struct template *t = (all)->templates->at + TEMPLATES_MAX; \
	     t < (all)->templates->at + (all)->end; t++)                \
		if (t->recruit)
