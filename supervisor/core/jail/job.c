#include "supervisor/core/jail/job.h"

#include <sys/mman.h>

#include "lib/file.h"
#include "lib/util.h"
#include "supervisor/core/jail/cgroup.h"

/* Nearly all of it is cache of the snapshots that helpers read, which then stays charged here. */
#define JOBS_MEMORY_BYTES (16 * GIB)
#define JOBS_TASKS 32

struct jail job_jail(const char *const *argv, uid_t user)
{
	struct jail jail = jail_for(argv, user, -1);

	jail.memory_bytes = JOBS_MEMORY_BYTES;
	jail.tasks = JOBS_TASKS;
	jail.fds[STDERR_FILENO] = STDERR_FILENO;
	return jail;
}

static void on_exit_of(struct child *child, int status)
{
	struct job *job = container_of(child, struct job, child);
	cleanup_buf struct buf output = BUF_INIT(job->output_max);
	cleanup_close int fd = take_fd(&job->output_fd);
	int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, &output);
	struct error err;

	/* One that fails writes the reason in place of its answer. */
	if (r < 0)
		fail(&err, r, "read a helper's answer: %s", strerror(-r));
	else if (status != 0 && output.len > 0)
		r = fail(&err, -EIO, "%.*s", (int)output.len, (const char *)output.data);
	else if (status != 0)
		r = fail(&err, -EIO, "a helper %s", child_fate(status));
	job->done(job, r < 0 ? NULL : &output, &err);
}

static int start(struct job *job, struct jail *jail, struct error *err)
{
	cleanup_close int cgroup = cgroup_open("node/jobs", err);

	if (cgroup < 0)
		return cgroup;

	cleanup_close int output = memfd_create("answer", MFD_CLOEXEC);

	if (output < 0)
		return fail(err, -errno, "make a file for a helper's answer: %m");
	jail->cgroup = cgroup;
	jail->fds[STDOUT_FILENO] = output;

	int pid = jail_start(jail, err);

	if (pid < 0)
		return pid;
	job->output_fd = take_fd(&output);
	child_adopt(&job->child, pid, on_exit_of);
	return 0;
}

void job_start(struct job *job, struct jail *jail)
{
	struct error err;

	if (start(job, jail, &err) < 0)
		job->done(job, NULL, &err);
}
