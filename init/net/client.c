#include "init/net/client.h"

#include <assert.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/msg/channel.h"

/* It picks the applet by its first argument. */
#define BUSYBOX "/sbin/udhcpc"
#define RESTART_FIRST_MS 1000
#define RESTART_MAX_MS 30000

static struct client *running[CLIENTS_MAX];
static size_t running_count;

static _Noreturn void become(const struct client *c, const char *const *argv, int channel)
{
	char *const no_env[] = { NULL };
	struct error err;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/*
	 * Standard input is /dev/null. The client gets that for its chatter, and so cannot write to
	 * the log, or reach core.
	 */
	if (dup2(channel, STDOUT_FILENO) >= 0 && dup2(STDIN_FILENO, STDERR_FILENO) >= 0 &&
	    confine_client(c->kind, &err) == 0)
		execve(BUSYBOX, (char *const *)argv, no_env);
	_exit(127);
}

static int start(struct client *c, const char *const *argv)
{
	cleanup_fds struct channel_fds ends = { .count = 0 };
	int r = channel_pair(ends.fd);

	if (r < 0)
		return r;
	ends.count = 2;

	pid_t pid = fork();

	if (pid < 0)
		return -errno;
	if (pid == 0)
		become(c, argv, ends.fd[1]);
	c->pid = pid;
	c->channel = take_fd(&ends.fd[0]);
	c->messages = 0;
	assert(running_count < CLIENTS_MAX);
	running[running_count++] = c;
	return 0;
}

static void wait_longer(struct client *c)
{
	bool steady = monotonic_ms() - c->started_ms > 2 * RESTART_MAX_MS;

	c->wait_ms = steady ? 0 : MIN(MAX(2 * c->wait_ms, RESTART_FIRST_MS), RESTART_MAX_MS);
}

uint64_t client_keep_running(struct client *c, const char *const *argv, uint64_t now_ms)
{
	if (!c->pid && now_ms >= c->started_ms + c->wait_ms) {
		int r = start(c, argv);

		c->started_ms = now_ms;
		if (r < 0) {
			log_line("cannot start %s: %s", c->title, strerror(-r));
			wait_longer(c);
		}
	}
	return c->pid ? NEVER : c->started_ms + c->wait_ms;
}

static void forget(struct client *c)
{
	for (size_t i = 0; i < running_count; i++)
		if (running[i] == c)
			running[i] = running[--running_count];
	close_fd(&c->channel);
	c->pid = 0;
}

void client_stop(struct client *c)
{
	if (!c->pid)
		return;
	kill(c->pid, SIGKILL);
	waitpid(c->pid, NULL, 0);
	forget(c);
	c->wait_ms = RESTART_FIRST_MS;
}

size_t clients_polls(struct pollfd *polls)
{
	for (size_t i = 0; i < running_count; i++)
		polls[i] = (struct pollfd){ .fd = running[i]->channel, .events = POLLIN };
	return running_count;
}

static void hear(struct client *c)
{
	struct lease_msg m;
	int r = c->channel < 0 ? -EAGAIN : channel_receive(c->channel, lease_msg_fields, &m, NULL);

	if (r == 0) {
		c->messages++;
		c->heard(c, &m);
	} else if (r != -EAGAIN) {
		close_fd(&c->channel);
		kill(c->pid, SIGKILL);
	}
}

static void ended(struct client *c, int status)
{
	log_line("%s %s %d; starting it again", c->title,
		 WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
		 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	forget(c);
	wait_longer(c);
}

void clients_attend(void)
{
	int status;

	for (size_t i = 0; i < running_count; i++)
		hear(running[i]);
	/* As PID 1 of its namespace, kiln-net also inherits the hooks of clients that have ended. */
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		for (size_t i = 0; i < running_count; i++)
			if (running[i]->pid == pid)
				ended(running[i], status);
}
