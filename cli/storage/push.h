/* Makes a volume hold what a directory does, by sending only the difference. */
#pragma once

#include "cli/api/api.h"
#include "cli/terminal/progress.h"

struct push {
	const char *name;
	const char *root;    /* from push_find_root() */
	bool all;	     /* as for survey() */
	bool fits;	     /* the volume is made, and grown, to fit */
	uint64_t size_bytes; /* otherwise, what it is to grow to; or 0 */
	bool quiet;
	/* What came of it. */
	bool changed;
	struct progress sent;
	unsigned long long removed, generation;
};

int push_find_root(const char *path, char root[PATH_MAX], struct error *err);

/* If another push is under way, it waits and starts over. Unless quiet, it says what it sent. */
int push_run(struct push *push, struct api *api, struct error *err);
