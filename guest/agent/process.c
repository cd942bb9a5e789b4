#include "guest/agent/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "guest/agent/root.h"

#define STREAMS (1 + OUTPUTS)
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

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

__attribute__((noreturn, noinline)) static void run_child(char **argv, const struct context *c,
							  const int streams[STREAMS])
{
	const char *subject = "set up the command";
	int status = EXIT_NOT_EXECUTABLE;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ FILES_SOFT_MAX, FILES_HARD_MAX });
	for (int i = 0; i < STREAMS; i++)
		dup2(streams[i], i);
	if (become(&c->account) == 0) {
		subject = c->cwd;
		if (chdir(c->cwd) == 0) {
			subject = argv[0];
			execvp(argv[0], argv);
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

static int spawn(char **argv, char **env, const struct context *c, const int streams[STREAMS])
{
	char **own_env = environ;

	/* execvp() takes PATH from here. vfork() spares us a copy of every page that we then touch. */
	environ = env;
	pid_t pid = vfork(); /* NOLINT(*.insecureAPI.vfork,bugprone-unsafe-functions) */

	if (pid == 0)
		run_child(argv, c, streams); /* NOLINT(clang-analyzer-unix.Vfork) */
	environ = own_env;
	return pid < 0 ? -errno : pid;
}

int process_start(struct process *p, struct span argv, const struct context *c, struct error *err)
{
	cleanup_buf struct buf variables = BUF_INIT(CONTEXT_ENV_MAX);
	int r = context_environment(c, &variables);
	cleanup_free char **arguments = vector_of(argv);
	cleanup_free char **env = vector_of(buf_span(&variables));
	int streams[STREAMS] = { -1, -1, -1 };

	if (r < 0 || !arguments || !env)
		return fail(err, -ENOMEM, "start the command: no memory");
	r = make_pipe(&p->input_fd, &streams[0], true, &c->account);
	for (int i = 0; r == 0 && i < OUTPUTS; i++)
		r = make_pipe(&p->outputs[i].fd, &streams[1 + i], false, &c->account);
	if (r == 0)
		r = spawn(arguments, env, c, streams);
	for (int i = 0; i < STREAMS; i++)
		close_fd(&streams[i]);
	if (r < 0)
		return fail(err, r, "start the command: %s", strerror(-r));
	p->pid = r;
	return 0;
}

void process_done(struct process *p)
{
	if (p->pid > 0)
		kill(-p->pid, SIGKILL);
	close_fd(&p->input_fd);
	for (int i = 0; i < OUTPUTS; i++)
		close_fd(&p->outputs[i].fd);
	buf_done(&p->input);
	*p = PROCESS_INIT;
}

void process_feed(struct process *p)
{
	if (p->input_fd >= 0 && buf_flush(&p->input, p->input_fd) < 0)
		close_fd(&p->input_fd);
	if (p->input_fd < 0)
		buf_drop(&p->input, p->input.len);
}

int process_drain(struct process *p, int output, struct buf *out)
{
	static uint8_t bytes[AGENT_DATA_MAX];
	struct output *o = &p->outputs[output];

	if (o->fd < 0)
		return 0;

	ssize_t n = read(o->fd, bytes, p->pid ? sizeof(bytes) : MIN(sizeof(bytes), o->left));

	if (n < 0 && errno == EAGAIN && p->pid)
		return 0;
	if (n > 0 && !p->pid)
		o->left -= n;
	if (n <= 0 || (!p->pid && o->left == 0))
		close_fd(&o->fd);
	return agent_put_data(out, output == 0 ? AGENT_STDOUT : AGENT_STDERR,
			      span_of(bytes, MAX(n, 0)));
}

void process_exited(struct process *p, int status)
{
	p->pid = 0;
	p->status = status;
	close_fd(&p->input_fd);
	process_feed(p);
	for (struct output *o = p->outputs; o < p->outputs + OUTPUTS; o++) {
		int waiting = 0;

		if (o->fd >= 0 && ioctl(o->fd, FIONREAD, &waiting) == 0 && waiting > 0)
			o->left = waiting;
		else
			close_fd(&o->fd);
	}
}

bool process_finished(const struct process *p)
{
	return !p->pid && p->outputs[0].fd < 0 && p->outputs[1].fd < 0;
}
