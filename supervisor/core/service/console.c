#include "supervisor/core/service/console.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/kd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/linux/mounts.h"
#include "lib/log.h"
#include "lib/msg/console_fds.h"
#include "supervisor/core/status.h"

/* No process waits for the console's service: a line that finds this much ahead of it is dropped. */
#define LOG_BYTES MIB
#define FINISH_WAIT_MS 5000
#define POLL_US 5000
/* <linux/mount.h> cannot be included beside <sys/mount.h>. */
#ifndef OPEN_TREE_CLONE
#define OPEN_TREE_CLONE 1
#endif

/*
 * Core holds them, so that a service that starts again goes on in the pipe and in the kernel's
 * messages where the last one stopped.
 */
static int terminal = -1, log_end = -1, kernel = -1, screen = -1, serials[CONSOLE_SERIALS_MAX];
static size_t serial_count;
static bool keeps_logs;

static void describe(struct jail *jail)
{
	static const char *const argv[] = { "/sbin/kiln-console", NULL };

	jail->argv = argv;
	jail->user = USER_CONSOLE;
	jail->root = MEMORY_LOG_DIR;
	jail->root_writable = true;
	jail->any_path = true; /* the state disk's directory comes later */
	jail->fds[STDIN_FILENO] = log_end;
	jail->fds[STDOUT_FILENO] = terminal;
	jail->fds[CONSOLE_FD_KERNEL] = kernel;
	jail->fds[CONSOLE_FD_SCREEN] = screen;
	for (size_t i = 0; i < serial_count; i++)
		jail->fds[CONSOLE_FD_FIRST_SERIAL + i] = serials[i];
}

/* As a mount of its own: from a plain directory, ".." would lead out of the jail. */
static void send_log_dir(void)
{
	static const struct core_msg m = { .type = CORE_LOG_DIR };
	cleanup_close int dir = (int)syscall(SYS_open_tree, AT_FDCWD, STATE_LOG_DIR,
					     OPEN_TREE_CLONE | O_CLOEXEC);

	if (dir < 0)
		log_line("the log will not outlast this boot: open %s: %m", STATE_LOG_DIR);
	else
		service_send(&console, &m, &(struct channel_fds){ { dir }, 1 });
}

static bool heard(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	(void)fds;
	if (m->type != CORE_SERVING && m->type != CORE_ASK_STATUS)
		return false;
	status_send(s, 0);
	if (m->type == CORE_SERVING && keeps_logs)
		send_log_dir();
	return true;
}

static const struct service_kind kind = {
	.name = "console",
	.memory_bytes = 32 * MIB,
	/* Beside the first, a thread for each terminal and one for the state disk. */
	.tasks = 3 + CONSOLE_SERIALS_MAX,
	.describe = describe,
	.heard = heard,
};

struct service console = SERVICE_INIT(&kind);

/* Returns it, or -1. No key is echoed, stops the output or sends a signal, and no carrier is needed. */
static int open_terminal(const char *name)
{
	char path[64];
	struct termios modes;

	snprintf(path, sizeof(path), "/dev/%s", name);

	cleanup_close int fd = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || tcgetattr(fd, &modes) < 0)
		return -1;
	modes.c_iflag = IGNBRK;
	modes.c_lflag = 0;
	modes.c_cflag = (modes.c_cflag | CLOCAL) & ~CREAD;
	return tcsetattr(fd, TCSANOW, &modes) < 0 || fcntl(fd, F_SETFL, 0) < 0 ? -1 : take_fd(&fd);
}

static void open_terminals(void)
{
	char active[256] = "", *rest = active;

	/* Ctrl-Alt-Del becomes a signal that core does not take. */
	reboot(RB_DISABLE_CAD);
	screen = open_terminal("tty1");
	if (screen >= 0)
		ioctl(screen, KDSKBMODE, K_OFF);
	file_read_line(AT_FDCWD, "/sys/class/tty/console/active", active, sizeof(active));
	for (const char *name; serial_count < CONSOLE_SERIALS_MAX && (name = strsep(&rest, " "));) {
		bool is_screen = strncmp(name, "tty", 3) == 0 && isdigit((unsigned char)name[3]);

		if (!is_screen && (serials[serial_count] = open_terminal(name)) >= 0)
			serial_count++;
	}
}

int console_pipe_log(struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
		return fail(err, -errno, "make the log's pipe: %m");

	cleanup_close int reader = ends[0], writer = ends[1];

	if (fcntl(writer, F_SETPIPE_SZ, LOG_BYTES) < 0 || dup2(writer, STDERR_FILENO) < 0)
		return fail(err, -errno, "set up the log's pipe: %m");
	return take_fd(&reader);
}

int console_init(struct error *err)
{
	/* Twice what lib/storage/log_files.h keeps. */
	const struct mount_point log = { "log", MEMORY_LOG_DIR, "tmpfs", MOUNT_INERT,
					 "mode=755,size=4m" };
	int r = mount_all(&log, 1, err);

	if (r < 0)
		return r;
	if (chown(log.target, USER_CONSOLE, USER_CONSOLE) < 0)
		return fail(err, -errno, "make %s: %m", log.target);
	kernel = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (kernel < 0)
		return fail(err, -errno, "open /dev/kmsg: %m");
	open_terminals();
	terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (terminal < 0)
		return fail(err, -errno, "keep the console: %m");
	if ((r = console_pipe_log(err)) < 0)
		return r;
	log_end = r;
	console.wanted = true;
	return 0;
}

void console_state_mounted(void)
{
	/* Setting the owner is a write, which a full disk may refuse and an old directory can spare. */
	struct stat st;

	keeps_logs = (mkdir(STATE_LOG_DIR, 0755) == 0 || errno == EEXIST) &&
		     lstat(STATE_LOG_DIR, &st) == 0 &&
		     (st.st_uid == USER_CONSOLE ||
		      lchown(STATE_LOG_DIR, USER_CONSOLE, USER_CONSOLE) == 0);
	if (keeps_logs)
		send_log_dir();
	else
		log_line("the log will not outlast this boot: make %s: %m", STATE_LOG_DIR);
}

bool console_keeps_logs(void)
{
	return keeps_logs;
}

static bool terminal_is_behind(void)
{
	int unsent = 0;

	return ioctl(terminal, TIOCOUTQ, &unsent) == 0 && unsent > 0;
}

void console_take_back(void)
{
	uint64_t deadline_ms = monotonic_ms() + FINISH_WAIT_MS;

	watch_stop(&console.channel);
	while (((console.child.pid && waitpid(console.child.pid, NULL, WNOHANG) == 0) ||
		terminal_is_behind()) &&
	       monotonic_ms() < deadline_ms)
		usleep(POLL_US);
	/* Core's last words must not wait for a stuck terminal, and so keep the power on. */
	if (terminal >= 0 && !terminal_is_behind())
		dup2(terminal, STDERR_FILENO);
}
