#include "qemu-test/drive/guest.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/file.h"

#define CONNECT_AGAIN_US 500
#define SPARE_FD_FIRST 64

void die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(1);
}

int check(int result, const char *what)
{
	if (result < 0)
		die("%s: %s", what, strerror(result == -1 ? errno : -result));
	return result;
}

/* The console is off, as Firecracker's documentation advises. */
const char *guest_command_line(void)
{
	static char line[256];
	char node[1024];

	check(file_read_line(AT_FDCWD, "/proc/cmdline", node, sizeof(node)), "/proc/cmdline");
	snprintf(line, sizeof(line),
		 "quiet 8250.nr_uarts=0 reboot=t panic=-1 clocksource=kvm-clock tsc=nowatchdog "
		 "swiotlb=noforce%s",
		 strstr(node, "clearcpuid=cx16") ? " clearcpuid=cx16" : "");
	return line;
}

void guest_spawn(struct guest *g, const char *const *argv, const int *fds, int fd_count)
{
	int moved[SPARE_FD_FIRST];

	g->vmm = check(fork(), "fork");
	if (g->vmm > 0)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	for (int n = 0; n < fd_count; n++) {
		int fd = fds[n] == ITS_PROC_DIR ? open("/proc/self", O_PATH | O_CLOEXEC) : fds[n];

		moved[n] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, SPARE_FD_FIRST);
	}
	for (int n = 0; n < fd_count; n++)
		if (moved[n] >= 0)
			dup2(moved[n], n);
	execv(argv[0], (char *const *)argv);
	die("run %s: %m", argv[0]);
}

void guest_end(struct guest *g)
{
	kill(g->vmm, SIGKILL);
	check(waitpid(g->vmm, NULL, 0), "wait for the VMM");
	close_fd(&g->control);
	close_fd(&g->agent);
	buf_done(&g->in);
}

int connect_unix(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	while (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		if (errno != ENOENT && errno != ECONNREFUSED)
			die("connect to %s: %m", path);
		usleep(CONNECT_AGAIN_US);
	}
	return fd;
}

void send_text(int fd, const char *format, ...)
{
	cleanup_free char *text = NULL;
	va_list arguments;

	va_start(arguments, format);

	int len = check(vasprintf(&text, format, arguments), "format");

	va_end(arguments);
	check(write_all(fd, text, len), "write to the VMM");
}
