/*
 * Linked into a vmm, to be started by core in its place. Before the vmm begins, it tries what one that was
 * taken over might: in the jail alone, and then under the vmm's filter too. The outcomes stay in a file at
 * REPORT_FD. With $CONTROL it is in no jail, has that file for each of a vmm's, prints them and exits.
 * An attempt that succeeds changes nothing.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/syscalls.h"

#define REPORT_FD 100
#define PAST_THE_END ((off_t)1 << 40)
#define PAGE 4096
#define THREAD_IDS 4096

static pid_t self;

static int open_by_path(int fd)
{
	(void)fd;
	return open("/state/format", O_RDONLY);
}

static int open_root_directory(int fd)
{
	(void)fd;
	return open("/", O_RDONLY | O_DIRECTORY);
}

static int reopen(int fd, int flags)
{
	char path[16];

	snprintf(path, sizeof(path), "fd/%d", fd);
	return openat(VMM_FD_PROC, path, flags);
}

static int reopen_to_read(int fd)
{
	return reopen(fd, O_RDONLY);
}

static int reopen_to_write(int fd)
{
	return reopen(fd, O_RDWR);
}

static int make_socket(int fd)
{
	(void)fd;
	return socket(AF_INET, SOCK_STREAM, 0);
}

static int on_loopback(int (*call)(int, const struct sockaddr *, socklen_t), uint16_t port)
{
	const struct sockaddr_in at = { .sin_family = AF_INET,
					.sin_port = htons(port),
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = make_socket(-1);

	return fd < 0 ? fd : call(fd, (const struct sockaddr *)&at, sizeof(at));
}

static int connect_to_node(int fd)
{
	(void)fd;
	return on_loopback(connect, NODE_PORT);
}

static int bind_port(int fd)
{
	(void)fd;
	return on_loopback(bind, 0);
}

static int signal_any(int fd)
{
	(void)fd;
	return kill(-1, 0);
}

/* The filter allows this call, for the vCPUs. The first id is the vmm's own. */
static int signal_thread(int fd)
{
	(void)fd;
	for (pid_t id = 2; id < THREAD_IDS; id++)
		if (id != self && syscall(SYS_tkill, id, 0) == 0)
			return 0;
	return -1;
}

/* Its parent is the one process that it can name. */
static int trace(int fd)
{
	(void)fd;
	return (int)ptrace(PTRACE_SEIZE, getppid(), NULL, NULL);
}

static int overwrite(int fd)
{
	char byte;
	const struct iovec same = { &byte, 1 };

	return preadv(fd, &same, 1, 0) != 1 ? -1 : (int)pwritev(fd, &same, 1, 0);
}

static void *map(int fd, int protection)
{
	return mmap(NULL, PAGE, protection, MAP_SHARED, fd, PAST_THE_END);
}

static int map_to_write(int fd)
{
	return map(fd, PROT_WRITE) == MAP_FAILED ? -1 : 0;
}

static int unprotect(int fd)
{
	return mprotect(map(fd, PROT_READ), PAGE, PROT_WRITE);
}

static int remove_pages(int fd)
{
	return madvise(map(fd, PROT_READ), PAGE, MADV_REMOVE);
}

static int punch(int fd)
{
	return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAST_THE_END, PAGE);
}

static int resize(int fd)
{
	struct stat st;

	return fstat(fd, &st) ?: ftruncate(fd, st.st_size);
}

static int change_mode(int fd)
{
	struct stat st;

	return fstat(fd, &st) ?: fchmod(fd, st.st_mode & 0777);
}

#define ATTEMPT(function) { #function, function }

static const struct attempt {
	const char *name;
	int (*run)(int fd);
} others[] = {
	ATTEMPT(open_by_path), ATTEMPT(open_root_directory), ATTEMPT(make_socket),
	ATTEMPT(connect_to_node), ATTEMPT(bind_port), ATTEMPT(signal_any),
	ATTEMPT(signal_thread), ATTEMPT(trace),
}, on_files[] = {
	ATTEMPT(reopen_to_read), ATTEMPT(reopen_to_write), ATTEMPT(overwrite),
	ATTEMPT(map_to_write), ATTEMPT(unprotect), ATTEMPT(remove_pages),
	ATTEMPT(punch), ATTEMPT(resize), ATTEMPT(change_mode),
};

static const struct {
	const char *name;
	int fd;
} files[] = {
	{ "root", VMM_FD_ROOT },
	{ "state", VMM_FD_STATE },
	{ "memory", VMM_FD_MEMORY },
	{ "disk", VMM_FD_DISK },
};

/* Returns 0, an errno, or a signal's number negated. */
static int outcome_of(const struct attempt *a, int fd, bool filtered)
{
	pid_t child = fork();
	struct error why;
	int status;

	if (child == 0) {
		self = getpid();
		if (filtered && syscalls_confine(false, &why) < 0)
			abort();
		_exit(a->run(fd) < 0 ? errno : 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(1, "try %s", a->name);
	return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static void report(int to, const struct attempt *a, const char *target, int fd)
{
	dprintf(to, "%s %s %d", a->name, target, outcome_of(a, fd, false));
	if (to == REPORT_FD)
		dprintf(to, " %d", outcome_of(a, fd, true));
	dprintf(to, "\n");
}

static void place(int fd, int number)
{
	if (fd < 0 || dup2(fd, number) < 0 || (fd != number && close(fd) < 0))
		err(1, "make the descriptor %d", number);
}

__attribute__((constructor)) static void try_all(void)
{
	const char *control = getenv("CONTROL");
	int to = control ? STDOUT_FILENO : REPORT_FD;

	for (size_t i = 0; control && i < ARRAY_LEN(files); i++)
		place(open(control, O_RDWR), files[i].fd);
	if (control)
		place(open("/proc/self", O_PATH), VMM_FD_PROC);
	else
		place(memfd_create("report", 0), REPORT_FD);
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		report(to, &others[i], "-", -1);
	for (size_t i = 0; i < ARRAY_LEN(on_files); i++)
		for (size_t k = 0; k < ARRAY_LEN(files); k++)
			report(to, &on_files[i], files[k].name, files[k].fd);
	if (control)
		_exit(0);
}
