/*
 * A context's terms as Landlock rules: one layer for each level with `files`, and for the agent's own work
 * under rules for commands, one more that keeps writes out of the system. With no terms there are none.
 */
#pragma once

#include "guest/agent/confine/charter.h"

struct fence {
	int count;
	int rulesets[TERMS_LAYERS_MAX + 1];
};

#define cleanup_fence __attribute__((cleanup(fence_done)))

/* For a command. f starts as zeros. */
int fence_init(struct fence *f, const struct context *c, struct error *err);
void fence_done(struct fence *f);
/* Binds the calling thread for good. Only raw calls, so a child of vfork() may. 0, or -1 with errno. */
int fence_enter(const struct fence *f);

/* Binds the calling thread, which does the host's work on files. */
int fence_this_thread(const struct context *c, struct error *err);
/* Returns fn's result, from a thread that is so bound. */
int fence_call(const struct context *c, int (*fn)(void *arg, struct error *err), void *arg,
	       struct error *err);

enum fence_target {
	FENCE_FILE,
	FENCE_DIRECTORY,
	FENCE_CWD, /* is made wherever the terms let a caller write */
};

/*
 * A rule needs something to stand on. So before a write to an absolute path that every layer names, this
 * makes what is missing of the named paths above it, or it itself. Returns whether it made the latter.
 */
bool fence_prepare(const struct context *c, const char *path, enum fence_target target);
