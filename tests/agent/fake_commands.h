/*
 * For one file of a test program. The agent sets a command up as ever, but no child is made: the test
 * holds the child's ends of the pipes, writes its output, and says when it ends.
 */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "guest/agent/process/spawn.h"

#define FAKE_COMMANDS_MAX (2 * PROCESSES_MAX)

/* Each one's pid is its index plus 1. */
static struct fake_command {
	int ends[STREAMS];
	int status;
	bool ended, reaped;
} fake_commands[FAKE_COMMANDS_MAX];
static int fake_command_count;

static int latest_pipes[STREAMS][2];
static size_t latest_pipe_count;

int pipe2(int pipedes[2], int flags)
{
	int r = (int)syscall(SYS_pipe2, pipedes, flags);

	if (r == 0 && latest_pipe_count < STREAMS)
		memcpy(latest_pipes[latest_pipe_count++], pipedes, sizeof(latest_pipes[0]));
	return r;
}

pid_t vfork(void)
{
	size_t first = STREAMS - latest_pipe_count; /* it may have no pipe for input */

	latest_pipe_count = 0;
	errno = EAGAIN;
	if (fake_command_count == FAKE_COMMANDS_MAX)
		return -1;

	struct fake_command *c = &fake_commands[fake_command_count];

	*c = (struct fake_command){ .ends = { -1, -1, -1 } };
	for (size_t i = first; i < STREAMS; i++) {
		c->ends[i] = fcntl(latest_pipes[i - first][i > 0], F_DUPFD_CLOEXEC, 0);
		fcntl(c->ends[i], F_SETFL, O_NONBLOCK);
	}
	return ++fake_command_count;
}

static void fake_command_close(struct fake_command *c)
{
	for (int i = 0; i < STREAMS; i++)
		close_fd(&c->ends[i]);
}

static void fake_command_end(struct fake_command *c, int status)
{
	fake_command_close(c);
	if (!c->ended)
		c->status = status;
	c->ended = true;
}

int kill(pid_t pid, int sig)
{
	if (pid != 0 && abs(pid) <= fake_command_count && (sig == SIGKILL || sig == SIGTERM))
		fake_command_end(&fake_commands[abs(pid) - 1], sig);
	return 0;
}

pid_t waitpid(pid_t pid, int *stat_loc, int options)
{
	(void)pid, (void)options;
	for (int i = 0; i < fake_command_count; i++) {
		struct fake_command *c = &fake_commands[i];

		if (c->ended && !c->reaped) {
			c->reaped = true;
			*stat_loc = c->status;
			return i + 1;
		}
	}
	return 0;
}

static void fake_commands_clear(void)
{
	while (fake_command_count > 0)
		fake_command_end(&fake_commands[--fake_command_count], 0);
}
