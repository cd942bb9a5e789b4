#include "cli/local/tar.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/local/temp_file.h"
#include "lib/file.h"

static int write_names(int fd, const struct inventory *entries)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < entries->count; i++)
		r = write_all(fd, entries->items[i].path, strlen(entries->items[i].path) + 1);
	return r ?: lseek(fd, 0, SEEK_SET) < 0 ? -errno : 0;
}

/* Returns 0 or a positive errno. It gets no variables, since TAR_OPTIONS could change anything. */
static int spawn(pid_t *pid, const char *dir, const int streams[3])
{
	const char *argv[] = { "tar",
			       "--create",
			       "--file=-",
			       "--format=gnu",
			       "--owner=0",
			       "--group=0",
			       "--numeric-owner",
			       "--hard-dereference",
			       "--no-unquote",
			       "--directory",
			       dir,
			       "--no-recursion",
			       "--null",
			       "--files-from=-",
			       NULL };
	posix_spawn_file_actions_t actions;
	int code = posix_spawn_file_actions_init(&actions);

	if (code != 0)
		return code;
	for (int fd = 0; fd < 3; fd++)
		code = code ?: posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
	/*
	 * Where the system's own tar is another, GNU's has the first name. Its absence is not always
	 * ENOENT: one closed directory in PATH makes it EACCES.
	 */
	if (code == 0 &&
	    posix_spawnp(pid, "gtar", &actions, NULL, (char **)argv, (char *[]){ NULL }) != 0)
		code = posix_spawnp(pid, "tar", &actions, NULL, (char **)argv, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

int tar_start(struct tar *tar, const char *dir, const struct inventory *entries, struct error *err)
{
	cleanup_close int names = temp_file("/tmp", err);
	int ends[2];
	pid_t pid = 0;
	int errors = names < 0 ? names : temp_file("/tmp", err);

	if (errors < 0)
		return errors;
	tar->errors = errors;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "cannot run tar: %m");

	cleanup_close int theirs = ends[1];

	tar->output = ends[0];
	/* If our parent left it ignored, no exit status would be kept. */
	signal(SIGCHLD, SIG_DFL);

	int code = -write_names(names, entries) ?:
			   spawn(&pid, dir, (int[]){ names, theirs, tar->errors });

	if (code == ENOENT)
		return fail(err, -ENOPKG, "this needs GNU tar, which is not in PATH; install it");
	if (code != 0)
		return fail(err, -code, "cannot run tar: %s", strerror(code));
	tar->pid = pid;
	return 0;
}

int tar_finish(struct tar *tar, struct error *err)
{
	char words[ERROR_SIZE] = "", more;
	int status = -1;

	if (read(tar->output, &more, 1) > 0)
		return fail(err, -ESTALE, "the files changed while they were read; try again");
	while (waitpid(tar->pid, &status, 0) < 0 && errno == EINTR)
		;
	tar->pid = 0;
	if (status == 0)
		return 0;
	if (pread(tar->errors, words, sizeof(words) - 1, 0) < 0)
		words[0] = '\0';
	return fail(err, -ECHILD, "GNU tar failed: %.*s", (int)strcspn(words, "\n"), words);
}

void tar_done(struct tar *tar)
{
	if (tar->pid > 0 && kill(tar->pid, SIGKILL) == 0)
		waitpid(tar->pid, NULL, 0);
	close_fd(&tar->output);
	close_fd(&tar->errors);
	*tar = TAR_INIT;
}
