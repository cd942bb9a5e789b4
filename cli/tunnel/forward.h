/* Carries the connections to a local port to a port in a sandbox, each on a connection of its own. */
#pragma once

#include "cli/tunnel/listener.h"

struct forward {
	struct listener listener;
	const char *sandbox; /* letters and digits */
	uint16_t port;
};

/* [LOCAL:]PORT. Returns 0 or -EINVAL. */
int forward_parse(struct forward *forward, const char *text);
/* The pool must be open. It must not move afterwards. */
int forward_open(struct forward *forward, const char *sandbox, struct error *err);
/* Serves all that are open. It returns only when their sandbox has gone. */
int forward_run(struct error *err);
