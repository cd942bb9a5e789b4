#include "guest/agent/process/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <termios.h>

#include <linux/sched.h>

#include "guest/agent/boot/root.h"
#include "guest/agent/confine/fence.h"
#include "guest/agent/confine/pinning.h"
#include "guest/agent/confine/privileges.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define CHILD_STACK_BYTES (64 * KIB)
#define DEFAULT_TERM "TERM=xterm-256color"

struct child {
	char **argv;
	const struct context *context;
	int streams[STREAMS];
	bool terminal;
	const struct fence *fence;
	const char *program; /* if it is pinned: the path, or empty for none */
};

/* The strings as a vector that borrows them. The caller frees it. */
static char **vector_of(struct span strings)
{
	struct cursor c = cursor_of(strings);
	const char *string;
	size_t count = 0;

	while (cursor_string(&c, &string) == 0)
		count++;

	char **vector = calloc(count + 1, sizeof(*vector));

	c = cursor_of(strings);
	for (size_t i = 0; vector && cursor_string(&c, &string) == 0; i++)
		vector[i] = (char *)string;
	return vector;
}

/* Raw calls, because the C library's would act on the parent, whose memory this child shares. */
static int become(const struct account *a)
{
	if (a->uid == getuid() && a->gid == getgid())
		return 0;
	if (syscall(SYS_setgroups, a->group_count, a->groups) < 0 ||
	    syscall(SYS_setgid, a->gid) < 0)
		return -1;
	return (int)syscall(SYS_setuid, a->uid);
}

void spawn_exec(char **argv)
{
	char *program = argv[0];

	execvp(program, argv);
	/* The E2B SDKs start every command and terminal so, and many images have only sh. */
	if (errno == ENOENT && strcmp(program, "/bin/bash") == 0 && argv[1] &&
	    (strcmp(argv[1], "-l") == 0 || strcmp(argv[1], "-i") == 0)) {
		argv[0] = "/bin/sh";
		execv(argv[0], argv);
		argv[0] = program;
	}
}

static int confine(const struct child *child)
{
	return child->fence->count > 0 ? fence_enter(child->fence) ?: privileges_shed() : 0;
}

__attribute__((noreturn, noinline)) static void run_child(const struct child *child)
{
	const struct context *c = child->context;
	const char *subject = "set up the command";
	int status = EXIT_NOT_EXECUTABLE;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	for (int i = 0; i < STREAMS; i++)
		dup2(child->streams[child->terminal ? 0 : i], i);
	syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ FILES_SOFT_MAX, FILES_HARD_MAX });
	if ((!child->terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0) &&
	    become(&c->account) == 0 && confine(child) == 0) {
		subject = c->cwd;
		if (chdir(c->cwd) == 0) {
			subject = child->argv[0];
			if (child->program)
				execv(child->program, child->argv);
			else
				spawn_exec(child->argv);
			status = errno == ENOENT ? EXIT_NOT_FOUND : status;
		}
	}
	dprintf(STDERR_FILENO, "kiln: %.300s: %m\n", subject);
	_exit(status);
}

/* The account owns the pipe, or opening /dev/stdout would be refused. */
static int make_pipe(int *ours, int *theirs, bool they_read, const struct account *a)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	*ours = ends[they_read];
	*theirs = ends[!they_read];
	return fchown(*ours, a->uid, a->gid) < 0 || fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ? -errno :
											    0;
}

static int make_pipes(int ours[STREAMS], int theirs[STREAMS], bool input, const struct account *a)
{
	int r = 0;

	if (!input && (theirs[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0)
		return -errno;
	for (int i = !input; r == 0 && i < STREAMS; i++)
		r = make_pipe(&ours[i], &theirs[i], i == 0, a);
	return r;
}

int terminal_resize(int fd, struct terminal_size size)
{
	struct winsize window = { .ws_row = size.rows, .ws_col = size.cols };

	return ioctl(fd, TIOCSWINSZ, &window) < 0 ? -errno : 0;
}

static int make_terminal(int ours[STREAMS], int *theirs, struct terminal_size size,
			 const struct account *a)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	struct termios modes;

	ours[0] = posix_openpt(flags | O_NONBLOCK);
	if (ours[0] < 0 || unlockpt(ours[0]) < 0 ||
	    (ours[1] = fcntl(ours[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
	    (*theirs = ioctl(ours[0], TIOCGPTPEER, flags)) < 0 || fchown(*theirs, a->uid, -1) < 0 ||
	    tcgetattr(*theirs, &modes) < 0)
		return -errno;
	modes.c_iflag |= IUTF8;
	return tcsetattr(*theirs, TCSANOW, &modes) < 0 ? -errno : terminal_resize(ours[0], size);
}

/* vfork() spares us a copy of every page that we then touch. */
static int vfork_here(const struct child *child)
{
	pid_t pid = vfork(); /* NOLINT(*.insecureAPI.vfork,bugprone-unsafe-functions) */

	if (pid == 0)
		run_child(child); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid < 0 ? -errno : pid;
}

/*
 * The same, but the child is born in the cgroup: a move would wait for an RCU grace period, and pass
 * the limit on tasks. The C library has no call for it.
 */
static int vfork_into(int cgroup, const struct child *child)
{
	static _Alignas(16) uint8_t stack[CHILD_STACK_BYTES];
	struct clone_args args = {
		.flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.stack = (uintptr_t)stack,
		.stack_size = sizeof(stack),
		.cgroup = cgroup,
	};
	long result = SYS_clone3;

	__asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
			 : "+a"(result)
			 : "D"(&args), "S"(sizeof(args)), "d"(child), "b"(run_child)
			 : "rcx", "r11", "cc", "memory");
	return (int)result;
}

static int launch(const struct child *child, char **env, int cgroup)
{
	char **own_env = environ;

	/* execvp() takes PATH from here. */
	environ = env;
	int r = cgroup < 0 ? vfork_here(child) : vfork_into(cgroup, child);

	environ = own_env;
	return r;
}

static int keep_terms(struct child *child, struct fence *fence, char program[PATH_MAX],
		      struct error *err)
{
	const struct context *c = child->context;
	int r = pinning_check_guest(c->charter, err) ?: fence_init(fence, c, err);

	if (r == 0 && fence->count > 0)
		r = privileges_prepare(err);
	if (r < 0 || !context_is_pinned(c) ||
	    (r = pinning_find(c, child->argv[0], program, err)) < 0)
		return r;
	child->program = program;
	if (program[0])
		child->argv[0] = program;
	return 0;
}

int spawn(const struct process_start *how, const struct context *c, int cgroup, int ours[STREAMS],
	  struct error *err)
{
	bool terminal = how->streams == STREAMS_TERMINAL;
	cleanup_buf struct buf variables = BUF_INIT(CONTEXT_ENV_MAX);
	int r = context_environment(c, terminal ? DEFAULT_TERM : NULL, &variables);
	bool replaced = context_is_pinned(c) && c->charter->terms.argv.len > 0;
	cleanup_free char **argv = vector_of(replaced ? c->charter->terms.argv : how->argv);
	cleanup_free char **env = vector_of(buf_span(&variables));
	cleanup_fence struct fence fence = { 0 };
	struct child child = { argv, c, { -1, -1, -1 }, terminal, &fence, NULL };
	static char program[PATH_MAX];

	if (r < 0 || !argv || !env)
		return fail(err, -ENOMEM, "start the command: no memory");
	if (c->charter && (r = keep_terms(&child, &fence, program, err)) < 0)
		return r;
	for (int i = 0; i < STREAMS; i++)
		ours[i] = -1;
	r = terminal ? make_terminal(ours, &child.streams[0], how->size, &c->account) :
		       make_pipes(ours, child.streams, how->streams == STREAMS_PIPES, &c->account);
	if (r == 0)
		r = launch(&child, env, cgroup);
	for (int i = 0; i < STREAMS; i++) {
		close_fd(&child.streams[i]);
		if (r < 0)
			close_fd(&ours[i]);
	}
	if (r == -EAGAIN)
		return fail(err, r, "the sandbox has as many processes and threads as it may");
	return r < 0 ? fail(err, r, "start the command: %s", strerror(-r)) : r;
}
