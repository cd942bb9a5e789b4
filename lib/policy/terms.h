/*
 * How a deed that a policy allows is to be done. The broker writes them, the gateway passes them on in
 * AGENT_TERMS, and the agent keeps them. Empty bytes are none. A snapshot holds its agent, so their
 * layout is kept for ever.
 */
#pragma once

#include "lib/policy/judge.h"

#define TERMS_BYTES_MAX (44 * KIB)
/* Landlock has 16, and pinning takes one. */
#define TERMS_LAYERS_MAX 15

/* What a command is, to whoever would give it input. One that was approved is none, unless a terminal. */
#define FEEDS_PIPE 1U
#define FEEDS_TERMINAL 2U
#define FEEDS_APPROVED_TERMINAL 4U
#define FEEDS_UNPINNED 8U /* it started under no rules for commands */
#define FEEDS_ALL 15U

struct terms_layer {
	struct span paths[ACCESSES]; /* strings, which start with / or ~ */
};

struct terms {
	bool pinned; /* some level has `commands` */
	bool approved;
	/* These three are strings, and count only if it is pinned. */
	struct span argv;		   /* unless empty, what runs in place of the request's */
	struct span passed;		   /* the names of the caller's variables that it gets */
	struct span variables;		   /* the node's own, NAME=value */
	uint32_t feeds;			   /* which commands may get input */
	char feeds_rule[RULING_RULE_SIZE]; /* why the others may not */
	uint32_t layer_count;
	struct terms_layer layers[TERMS_LAYERS_MAX];
};

wire_fn terms_fields;

/* Its bit among FEEDS_ALL, or 0, for a command that starts under these. NULL stands for none. */
uint32_t terms_feed_kind(const struct terms *terms, bool terminal);
