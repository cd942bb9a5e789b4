/*
 * A cgroup for each command of a long-lived sandbox. Their parent leaves the agent memory, threads
 * and most of the CPU when it wants them. The agent stays in the root, with nothing to hand down.
 */
#pragma once

#include "lib/error.h"
#include "lib/util.h"

struct cgroup {
	int dir; /* -1 if there is none */
	uint64_t number;
};

int cgroups_set_up(struct error *err);
/* Makes the cgroup that a container engine will take for its own, with the limits of one command. */
int cgroups_add_top(const char *name, struct error *err);
/* Stops all commands and containers where they are, and waits at most so long for the last of them. */
void cgroups_freeze(int wait_ms);
void cgroups_thaw(void);

/* Makes none, and succeeds, unless the above has been called. */
int cgroup_make(struct cgroup *g, uint64_t number, struct error *err);
/* Removes it, unless processes are left in it. */
void cgroup_remove(struct cgroup *g);

/* Signals every process in it. Only SIGKILL is sure to outrun their forks. */
void cgroup_signal(const struct cgroup *g, int signal);
/* How many of its processes the kernel has killed for lack of memory. */
uint64_t cgroup_oom_kills(const struct cgroup *g);
