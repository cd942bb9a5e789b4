#include "cli/terminal/input.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/util.h"

#define FOREGROUND_CHECK_MS 200

static int sink = -1;

static bool in_background(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

/* After a failed read: waits if there may yet be input, and says whether there may. */
static bool wait_for_input(int problem)
{
	struct pollfd readable = { .fd = STDIN_FILENO, .events = POLLIN };

	if (problem == EAGAIN)
		return poll(&readable, 1, -1) > 0;
	if (problem == EIO && in_background())
		return poll(NULL, 0, FOREGROUND_CHECK_MS) == 0;
	/* nohup leaves a descriptor that cannot be read, and means by it that there is no input. */
	if (problem != EBADF)
		say("cannot read standard input: %s", strerror(problem));
	return false;
}

static void *relay(void *unused)
{
	static char data[64 * KIB];
	ssize_t n;

	do
		n = read(STDIN_FILENO, data, sizeof(data));
	while (n < 0 ? wait_for_input(errno) : n > 0 && write_all(sink, data, n) == 0);
	close_fd(&sink);
	return unused;
}

int input_open(struct error *err)
{
	sigset_t all, before;
	pthread_t thread;
	int ends[2];

	/* A background job that reads its terminal then gets EIO, instead of being stopped. */
	signal(SIGTTIN, SIG_IGN);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "cannot read standard input: %m");

	cleanup_close int source = ends[0];

	sink = ends[1];

	/* The thread takes no signals, so that they interrupt whatever the caller is waiting for. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);

	int problem = pthread_create(&thread, NULL, relay, NULL);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (problem) {
		close_fd(&sink);
		return fail(err, -problem, "cannot read standard input: %s", strerror(problem));
	}
	pthread_detach(thread);
	return take_fd(&source);
}
