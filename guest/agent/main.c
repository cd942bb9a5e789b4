/*
 * kiln-agent: PID 1 of a guest. It sets the machine up, then serves the host over vsock
 * (lib/msg/agent_msg.h). It trusts the host, which does not trust it.
 */
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

#include <linux/vm_sockets.h>

#include "guest/agent/boot/containers.h"
#include "guest/agent/boot/root.h"
#include "guest/agent/boot/services.h"
#include "guest/agent/confine/origin.h"
#include "guest/agent/net/network.h"
#include "guest/agent/process/spawn.h"
#include "guest/agent/refusals.h"
#include "guest/agent/session.h"
#include "guest/agent/usage.h"
#include "lib/log.h"
#include "lib/sandbox.h"

/* The vmm holds the host to its limit, but we may not yet have seen the last ones close. */
#define SESSIONS_MAX (2 * SANDBOX_STREAMS_MAX)

enum {
	POLL_LISTENER,
	POLL_CHILDREN,
	POLL_REFUSALS,
	POLL_SESSIONS
};

struct agent {
	int listener;
	int children; /* a signalfd */
	int refusals;
	struct context defaults;
	struct session *sessions[SESSIONS_MAX];
	int session_count;
};

static int vsock_socket(void)
{
	return socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int start_listening(struct agent *a, struct error *err)
{
	struct sockaddr_vm address = {
		.svm_family = AF_VSOCK,
		.svm_cid = VMADDR_CID_ANY,
		.svm_port = AGENT_PORT,
	};
	cleanup_close int knocker = vsock_socket();

	a->listener = vsock_socket();
	if (a->listener < 0 ||
	    bind(a->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(a->listener, SESSIONS_MAX) < 0)
		return fail(err, -errno, "listen on vsock: %m");

	/* The host refuses this, and so learns that it can connect, without having to poll. */
	struct pollfd answer = { .fd = knocker, .events = POLLOUT };

	address.svm_cid = VMADDR_CID_HOST;
	if (connect(knocker, (struct sockaddr *)&address, sizeof(address)) < 0 &&
	    errno == EINPROGRESS)
		poll(&answer, 1, -1);
	return 0;
}

static int watch_children(struct agent *a, struct error *err)
{
	sigset_t set;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	a->children = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	return a->children < 0 ? fail(err, -errno, "watch for children: %m") : 0;
}

static void reap(struct agent *a)
{
	struct signalfd_siginfo info;

	(void)!read(a->children, &info, sizeof(info));
	processes_reap();
}

static void accept_session(struct agent *a)
{
	struct sockaddr_vm peer = { .svm_cid = VMADDR_CID_ANY };
	socklen_t len = sizeof(peer);
	cleanup_close int fd = accept4(a->listener, (struct sockaddr *)&peer, &len,
				       SOCK_NONBLOCK | SOCK_CLOEXEC);

	/* A session can run anything as root, so it is for the host alone. */
	if (fd < 0 || peer.svm_cid != VMADDR_CID_HOST || a->session_count == SESSIONS_MAX)
		return;

	struct session *s = session_new(take_fd(&fd), &a->defaults);

	if (s)
		a->sessions[a->session_count++] = s;
}

/* Another session might write to a frozen disk, and so keep us from ever thawing it. */
static int serve_while_frozen(struct session *s)
{
	struct pollfd events;
	int r = 0;

	while (r == 0 && s->frozen) {
		session_poll(s, &events);
		if (poll(&events, 1, -1) > 0)
			r = session_advance(s, &events);
	}
	return r;
}

static void turn(struct agent *a)
{
	static struct pollfd polls[POLL_SESSIONS + SESSIONS_MAX + PROCESS_POLLS_MAX];
	struct pollfd *of_session = &polls[POLL_SESSIONS];
	int count = POLL_SESSIONS + a->session_count, timeout_ms = services_wait_ms();

	polls[POLL_LISTENER] = (struct pollfd){ .fd = a->listener, .events = POLLIN };
	polls[POLL_CHILDREN] = (struct pollfd){ .fd = a->children, .events = POLLIN };
	polls[POLL_REFUSALS] = (struct pollfd){ .fd = a->refusals, .events = POLLIN };
	for (int i = 0; i < a->session_count; i++)
		session_poll(a->sessions[i], &of_session[i]);
	count += processes_poll(&polls[count], &timeout_ms);
	if (poll(polls, count, timeout_ms) < 0)
		return;
	usage_hold();
	if (polls[POLL_CHILDREN].revents)
		reap(a);
	processes_advance();
	services_advance();
	for (int i = a->session_count - 1; i >= 0; i--) {
		if (session_advance(a->sessions[i], &of_session[i]) < 0 ||
		    serve_while_frozen(a->sessions[i]) < 0) {
			session_free(a->sessions[i]);
			a->sessions[i] = a->sessions[--a->session_count];
		}
	}
	if (polls[POLL_LISTENER].revents)
		accept_session(a);
	usage_release();
}

/* What AGENT_TRY does, in a command's own process. */
static int try_command(char **argv)
{
	pid_t pid = argv[0] ? fork() : -1;

	if (pid == 0)
		spawn_exec(argv);
	else if (pid > 0)
		waitpid(pid, NULL, 0);
	return 0;
}

int main(int argc, char **argv)
{
	static struct agent agent;
	struct error err;

	if (getpid() != 1 && argc > 1 && strcmp(argv[1], AGENT_TRY) == 0)
		return try_command(argv + 2);
	log_init("kiln-agent");
	if (getpid() != 1) {
		log_line("this program runs only as PID 1 of a guest");
		return 1;
	}
	agent.defaults = CONTEXT_INIT;
	/* The network's thread must inherit the blocked SIGCHLD. */
	if (root_set_up(&err) < 0 || watch_children(&agent, &err) < 0 ||
	    (agent.refusals = refusals_watch(&err)) < 0 || network_start(&err) < 0 ||
	    cgroups_set_up(&err) < 0 || containers_prepare(&err) < 0 ||
	    start_listening(&agent, &err) < 0) {
		/* An exit would be a panic, whose trace would push this line out of the vmm's sight. */
		log_line("%s", err.text);
		tcdrain(STDERR_FILENO);
		reboot(RB_AUTOBOOT);
		return 1;
	}
	services_open(root_disk());
	origin_init(root_disk());
	for (;;)
		turn(&agent);
}
