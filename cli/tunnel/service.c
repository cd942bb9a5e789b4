#include "cli/tunnel/service.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/terminal/text.h"
#include "cli/tunnel/client.h"
#include "cli/tunnel/limits.h"
#include "cli/tunnel/pool.h"

/* As a shell gives them. */
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

/* What the handler writes to the pipe. uv_signal_t would not tell who sent it. */
struct caught {
	int number;
	bool by_process;
};

static const int held[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD, SIGPIPE };
static struct service *service;
static sigset_t held_mask, inherited_mask;
static int signal_pipe[2], exit_status;
static uv_poll_t signal_poll;
static struct task reloader, stopper;
static pid_t child;
static bool stopping;

int service_hold_signals(struct error *err)
{
	sigemptyset(&held_mask);
	for (size_t i = 0; i < ARRAY_LEN(held); i++)
		sigaddset(&held_mask, held[i]);
	/* If that were ignored, the child's status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &held_mask, &inherited_mask);

	int r = uv_pipe(signal_pipe, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);

	r = r ?: uv_poll_init(uv_default_loop(), &signal_poll, signal_pipe[0]);
	return r < 0 ? fail(err, r, "cannot watch for signals: %s", uv_strerror(r)) : 0;
}

static void catch_signal(int number, siginfo_t *info, void *context)
{
	int code = info->si_code, saved = errno;
	struct caught caught = { number, code <= 0 || code == SI_USER || code == SI_QUEUE };

	(void)context;
	if (write(signal_pipe[1], &caught, sizeof(caught)) < 0)
		errno = saved;
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_sigaction = catch_signal,
				    .sa_mask = held_mask,
				    .sa_flags = SA_SIGINFO | SA_RESTART };

	for (size_t i = 0; i < ARRAY_LEN(held); i++)
		sigaction(held[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_UNBLOCK, &held_mask, NULL);
}

static void reload(bool forced)
{
	credential_refresh(&service->key, forced);
	credential_refresh(&service->server, forced);
	pool_refresh(forced);
	task_due(&reloader, task_now_ms() + tunnel_limits.reload_ms);
}

static void on_reload_due(struct task *task)
{
	(void)task;
	reload(false);
}

static void stop_now(void)
{
	uv_stop(uv_default_loop());
}

static void on_stop_due(struct task *task)
{
	(void)task;
	say("cutting the requests that are still in progress");
	stop_now();
}

static void stop_gently(void)
{
	task_due(&stopper, stopping ? 0 : task_now_ms() + tunnel_limits.stop_ms);
	if (stopping)
		return;
	stopping = true;
	listener_close(&service->listener);
	say("stopping; requests in progress have %u s, or until the next signal",
	    tunnel_limits.stop_ms / 1000);
	clients_drain(stop_now);
}

static void reap(void)
{
	int status;

	if (!child || waitpid(child, &status, WNOHANG) != child)
		return;
	child = 0;
	exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
	stop_now();
}

static void take_signal(struct caught caught)
{
	int number = caught.number;
	/* Ctrl-C and Ctrl-\ have reached the child too. A second one would mean "at once" to many. */
	bool typed = !caught.by_process && (number == SIGINT || number == SIGQUIT);

	if (number == SIGCHLD)
		reap();
	else if (child && !typed)
		kill(child, number);
	else if (service->stops_at_once)
		stop_now();
	else if (!service->command && number == SIGHUP)
		reload(true);
	else if (!service->command && (number == SIGINT || number == SIGTERM || number == SIGQUIT))
		stop_gently();
}

static void on_signal(uv_poll_t *poll, int status, int events)
{
	struct caught caught;

	(void)poll, (void)status, (void)events;
	while (read(signal_pipe[0], &caught, sizeof(caught)) == sizeof(caught))
		take_signal(caught);
}

/* Returns 0 or a positive errno. */
static int spawn(char **command)
{
	posix_spawnattr_t attributes;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &inherited_mask);

	int r = posix_spawnp(&child, command[0], NULL, &attributes, command, environ);

	posix_spawnattr_destroy(&attributes);
	return r;
}

int service_run(struct service *new_service)
{
	service = new_service;

	int r = service->command ? spawn(service->command) : 0;

	if (r != 0) {
		say("cannot run %s: %s", service->command[0], strerror(r));
		return r == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
	}
	/* Only now, so that the child has our parent's limit, and ignores what that meant it to. */
	tunnel_limits_fit();
	catch_signals();
	/* The child may have ended by now, and some systems drop a SIGCHLD that nothing catches. */
	raise(SIGCHLD);
	task_init(&stopper, on_stop_due);
	task_init(&reloader, on_reload_due);
	task_due(&reloader, 0);
	uv_poll_start(&signal_poll, UV_READABLE, on_signal);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	return exit_status;
}
