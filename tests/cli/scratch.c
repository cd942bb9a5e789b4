#include "tests/cli/scratch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/util.h"
#include "tests/support/temp_dir.h"

#define WORDS_MAX 32
/* A command that hangs ends with SIGALRM, which fails its test. */
#define COMMAND_DEADLINE_S 120
#define AWAIT_MS 60000
#define LOOK_MS 5

int scratch_enter(void **state)
{
	static const char *const names[] = {
		"DOCKER_CONFIG",
		"GIT_CONFIG_GLOBAL",
		"KILN_API_KEY",
		"KILN_CA",
		"KILN_CERT",
		"KILN_FLEET",
		"KILN_IMAGE",
		"KILN_KEY",
		"KILN_NODE",
		"KILN_PKI",
		"KILN_PROFILE",
		"KILN_QEMU",
		"KILN_REGISTRY_PASSWORD",
		"KILN_TASK",
		"KILN_URL",
		"XDG_CONFIG_HOME",
		"XDG_STATE_HOME",
	};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		unsetenv(names[i]);
	return temp_dir_enter(state) ?: setenv("HOME", *state, 1);
}

int scratch_leave(void **state)
{
	return temp_dir_leave(state);
}

void scratch_write(const char *path, const char *text, mode_t mode)
{
	assert_int_equal(file_write(AT_FDCWD, path, span_text(text), mode), 0);
}

const char *scratch_read(const char *path)
{
	return text_of(path);
}

const char *scratch_await(const char *path, const char *text)
{
	for (uint64_t end_ms = monotonic_ms() + AWAIT_MS; monotonic_ms() < end_ms;) {
		const char *found = strstr(text_of(path), text);

		if (found)
			return found + strlen(text);
		poll(NULL, 0, LOOK_MS);
	}
	fail_msg("%s lacks \"%s\": %s", path, text, text_of("err"));
	return "";
}

pid_t scratch_start(const struct command *command, int input, int output, const char *const *words)
{
	char *argv[WORDS_MAX] = { (char *)command->name };
	/* Emptied before the fork, so that no test can find an earlier command's words in them. */
	cleanup_close int out = output < 0 ? creat("out", 0600) : -1, err = creat("err", 0600);
	int argc = 1;

	for (; *words; words++)
		argv[argc++] = (char *)*words;
	fflush(NULL);

	pid_t child = fork();

	assert_true(child >= 0);
	if (child > 0)
		return child;
	dup2(input >= 0 ? input : open("/dev/null", O_RDONLY), STDIN_FILENO);
	dup2(output >= 0 ? output : out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1);
	alarm(COMMAND_DEADLINE_S);
	exit(command_main(command, argc, argv));
}

int scratch_wait(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
