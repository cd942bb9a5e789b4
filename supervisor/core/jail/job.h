/* Slow work, done by a jailed helper that writes its answer to standard output and exits. */
#pragma once

#include "lib/buf.h"
#include "supervisor/core/jail/jail.h"
#include "supervisor/core/loop.h"

struct job {
	struct child child;
	int output_fd;
	size_t output_max;
	/* output is NULL if it failed, and err then says how. The callee may take the buffer over. */
	void (*done)(struct job *job, struct buf *output, const struct error *err);
};

/* A jail for a helper, with standard error on the console. Helpers share one cgroup. */
struct jail job_jail(const char *const *argv, uid_t user);

/* Set output_max and done first. A job that cannot start is done at once. */
void job_start(struct job *job, struct jail *jail);

static inline bool job_running(const struct job *job)
{
	return job->child.pid != 0;
}
