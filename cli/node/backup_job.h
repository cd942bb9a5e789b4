/* The node that is backed up or restored. Archives pass through unread: only a node can judge one. */
#pragma once

#include "cli/crew/crew.h"

/* It starts as all zeros. */
struct backup_job {
	struct member node; /* of no fleet, or the one that --node picks */
	size_t copied, unchanged;
};

#define cleanup_backup_job __attribute__((cleanup(backup_job_done)))

/* Finds the node and asks its name. dir is the --dir option. */
int backup_job_begin(struct backup_job *job, const char *dir, struct error *err);
void backup_job_done(struct backup_job *job);

/* Sends the file, or else fills it. Returns -ENOENT if the node no longer has the item. */
int backup_job_transfer(struct backup_job *job, const struct route *route, const char *path, int fd,
			bool sends, struct error *err);

/* Prints the counts, and returns the exit status. */
int backup_job_report(const struct backup_job *job, const struct path *list, bool as_json);
