#include "cli/local/git.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/local/temp_file.h"
#include "lib/file.h"

#define WORDS_MAX 32
/* A FIFO in place of one of its files, or a pattern made to be slow, would hold it for ever. */
#define SILENCE_S 300

/* Reading an index starts the monitor, and in a partial clone can start a fetch. */
static const char *const guard_words[] = {
	"git", "--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"
};
static const char *const guard_variables[] = { "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1",
					       "GIT_OPTIONAL_LOCKS=0", "GIT_ATTR_NOSYSTEM=1" };

static bool starts(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* In a hook, say, git's variables name another repository. */
static bool is_passed_on(const char *variable, bool alone)
{
	if (starts(variable, "HOME=") || starts(variable, "XDG_CONFIG_HOME=") ||
	    starts(variable, "GIT_CONFIG_GLOBAL=") || starts(variable, "GIT_CONFIG_SYSTEM=") ||
	    starts(variable, "GIT_CONFIG_NOSYSTEM="))
		return !alone;
	return !starts(variable, "GIT_");
}

static const char **make_environment(bool alone)
{
	size_t count = 0;

	while (environ[count])
		count++;

	const char **all = (const char **)calloc(count + ARRAY_LEN(guard_variables) + 2,
						 sizeof(*all));
	const char **end = all;

	if (!all)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		if (is_passed_on(environ[i], alone))
			*end++ = environ[i];
	}
	for (size_t i = 0; i < ARRAY_LEN(guard_variables); i++)
		*end++ = guard_variables[i];
	*end = alone ? "GIT_CONFIG_NOSYSTEM=1" : NULL;
	return all;
}

/* Returns 0 or a positive errno. */
static int spawn(pid_t *pid, const struct git_place *place, const char *const *words,
		 const int streams[3])
{
	cleanup_free const char **variables = make_environment(place->alone);
	const char *argv[WORDS_MAX] = {}, **end = argv;
	posix_spawn_file_actions_t actions;

	for (size_t i = 0; i < ARRAY_LEN(guard_words); i++)
		*end++ = guard_words[i];
	*end++ = "-C";
	*end++ = place->work_tree ?: "/";
	if (place->work_tree)
		*end++ = "--work-tree=.";
	if (place->dir) {
		*end++ = "--git-dir";
		*end++ = place->dir;
	}
	while (*words)
		*end++ = *words++;
	if (!variables || posix_spawn_file_actions_init(&actions) != 0)
		return ENOMEM;

	int code = 0;

	for (int fd = 0; fd < 3; fd++)
		code = code ?: posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
	code = code ?: posix_spawnp(pid, "git", &actions, NULL, (char **)argv, (char **)variables);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

int git_start(struct git *git, const struct git_place *place, const char *const *words, int input,
	      struct error *err)
{
	struct timeval silence = { .tv_sec = SILENCE_S };
	cleanup_close int errors = temp_file("/tmp", err);
	int ends[2];
	pid_t pid = 0;

	if (errors < 0)
		return errors;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "cannot run git: %m");

	cleanup_close int theirs = ends[1];

	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof(silence));
	git->verb = words[0];
	git->output = fdopen(ends[0], "r");
	git->errors = fdopen(errors, "r");
	if (git->errors)
		take_fd(&errors);
	if (!git->output || !git->errors)
		return fail(err, -errno, "cannot run git: %m");
	/* If our parent left it ignored, no exit status would be kept. */
	signal(SIGCHLD, SIG_DFL);

	int code = spawn(&pid, place, words,
			 (int[]){ input >= 0 ? input : theirs, theirs, fileno(git->errors) });

	if (code == ENOENT)
		return fail(err, GIT_MISSING, "this needs git, which is not in PATH; install it");
	if (code != 0)
		return fail(err, -code, "cannot run git: %s", strerror(code));
	git->pid = pid;
	return 0;
}

int git_finish(struct git *git, struct error *err)
{
	char words[ERROR_SIZE] = "";
	int status = -1;

	if (ferror(git->output) && errno == EAGAIN)
		return fail(err, -ETIMEDOUT, "git %s has not answered for %d s", git->verb,
			    SILENCE_S);
	shutdown(fileno(git->output), SHUT_RDWR);
	while (waitpid(git->pid, &status, 0) < 0 && errno == EINTR)
		;
	git->pid = 0;
	if (status == 0)
		return 0;

	ssize_t len = pread(fileno(git->errors), words, sizeof(words) - 1, 0);

	return fail(err, -ECHILD, "git %s failed: %.*s", git->verb,
		    (int)(len > 0 ? len - (words[len - 1] == '\n') : 0), words);
}

void git_done(struct git *git)
{
	if (git->pid > 0 && kill(git->pid, SIGKILL) == 0)
		waitpid(git->pid, NULL, 0);
	if (git->output)
		fclose(git->output);
	if (git->errors)
		fclose(git->errors);
	*git = (struct git){};
}

int git_run(const struct git_place *place, const char *const *words, int input, struct buf *output,
	    struct error *err)
{
	cleanup_git struct git git = {};
	int r = git_start(&git, place, words, input, err);

	if (r < 0)
		return r;
	r = read_all(fileno(git.output), output);
	if (r == -EMSGSIZE)
		return fail(err, r, "git %s printed over %llu KiB", git.verb, output->max / KIB);
	if (r < 0)
		return fail(err, r, "git %s has not answered: %s", git.verb, strerror(-r));
	return git_finish(&git, err);
}

int git_make_empty(struct temp_tree *tree, struct error *err)
{
	int r = temp_tree_make(tree, err);

	if (r < 0)
		return r;
	if (mkdirat(tree->fd, "objects", 0700) < 0 || mkdirat(tree->fd, "refs", 0700) < 0)
		r = -errno;
	r = r ?: file_write(tree->fd, "HEAD", span_text("ref: refs/heads/none\n"), 0600);
	return r < 0 ? fail(err, r, "cannot write in %s: %s", tree->path, strerror(-r)) : 0;
}
