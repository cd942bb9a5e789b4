/* The terms of one connection (lib/policy/terms.h), with what of the template's they refer to. */
#pragma once

#include "guest/agent/process/context.h"
#include "lib/policy/terms.h"

struct charter {
	struct terms terms;
	/* The template's own, which no caller chooses. */
	char home[PATH_MAX];
	char cwd[PATH_MAX]; /* empty if it names none */
	struct span env;
	uint8_t bytes[]; /* which the terms borrow */
};

/* From the data of AGENT_TERMS. The caller frees it. */
int charter_new(struct span bytes, const struct context *defaults, struct charter **out,
		struct error *err);

static inline bool context_is_pinned(const struct context *c)
{
	return c->charter && c->charter->terms.pinned;
}

static inline bool context_is_confined(const struct context *c)
{
	return c->charter && c->charter->terms.layer_count > 0;
}
