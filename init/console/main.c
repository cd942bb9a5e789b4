/*
 * kiln-console empties the log, a pipe that is every process's standard error, into files and onto
 * the terminals, and shows the node's state there. It trusts no line, and reads no terminal. Only its
 * other threads wait for a terminal or a disk.
 */
#include <fcntl.h>
#include <poll.h>
#include <syslog.h>

#include "init/console/archive.h"
#include "init/console/lines.h"
#include "init/console/terminals.h"
#include "lib/clock.h"
#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/msg/channel.h"
#include "lib/msg/console_fds.h"

/* Core tells of great changes by itself, but not of each slot. */
#define ASK_EVERY_MS 5000
#define FINISH_POLL_MS 5
/* So that neither source's flood shuts the other out. The pipe's share is all that it can hold. */
#define KERNEL_LINES_PER_TURN 8192
#define READS_PER_TURN 16
#define READ_BYTES (64 * KIB)
#define KERNEL_RECORD_MAX (8 * KIB)

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(futex),
	ALLOW(poll),
	ALLOW(restart_syscall),
	ALLOW(rt_sigprocmask), /* by a thread that has only just begun */
	/* Messages and lines. */
	ALLOW(read),
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	ALLOW(write),
	/* The log's files. */
	ALLOW(close),
	ALLOW(fcntl),
	ALLOW(fdatasync),
	ALLOW(fstat),
	ALLOW(getdents64),
	ALLOW(lseek),
	ALLOW(mkdirat),
	ALLOW(openat),
	ALLOW(pread64),
	ALLOW(renameat),
	ALLOW(unlinkat),
};

static struct log_writer writer;

/* A line that memory has no room for has nowhere else to go. */
static void keep(uint64_t time_ms, const char *line)
{
	log_writer_add(&writer, time_ms, line);
	archive_wake(false);
}

static void take_line(const char *line)
{
	uint64_t time_ms = realtime_ms();

	keep(time_ms, line);
	terminals_log(time_ms / 1000, line);
}

static void read_pipe(void)
{
	static struct splitter splitter;
	static uint8_t bytes[READ_BYTES];

	for (int i = 0; i < READS_PER_TURN; i++) {
		ssize_t len = read(STDIN_FILENO, bytes, sizeof(bytes));

		if (len <= 0) {
			/* Words without a line end must not become the start of another's line. */
			splitter_flush(&splitter, take_line);
			return;
		}
		splitter_feed(&splitter, span_of(bytes, len), take_line);
	}
}

static void read_kernel(void)
{
	static struct kernel_line line;
	static uint8_t record[KERNEL_RECORD_MAX];

	for (int i = 0; i < KERNEL_LINES_PER_TURN; i++) {
		ssize_t len = read(CONSOLE_FD_KERNEL, record, sizeof(record));

		if (len < 0 && errno == EPIPE) {
			keep(realtime_ms(),
			     "kiln-console: the kernel overwrote messages that were unread");
		} else if (len <= 0) {
			return;
		} else if (kernel_line_parse(span_of(record, len), &line) == 0) {
			uint64_t uptime_ms = monotonic_ms();
			uint64_t time_ms = realtime_ms() - uptime_ms +
					   MIN(line.uptime_us / 1000, uptime_ms);

			keep(time_ms, line.text);
			terminals_kernel_spoke(time_ms / 1000,
					       line.level <= LOG_ERR ? line.text : NULL);
		}
	}
}

/* Returns whether core is still there. */
static bool hear_core(void)
{
	static struct core_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_receive(SERVICE_FD_CORE, core_msg_fields, &m, &fds);

	if (r == 0 && m.type == CORE_STATUS)
		terminals_set_status(&m.status.node);
	else if (r == 0 && m.type == CORE_LOG_DIR && fds.count == 1)
		archive_set_disk(take_fd(&fds.fd[0]));
	else if (r != -EAGAIN && r != -EPIPE)
		log_line("core sent a message that is not for the console");
	return r != -EPIPE;
}

static void tell_core(enum core_msg_type type)
{
	static struct core_msg m;

	m.type = type;
	channel_send(SERVICE_FD_CORE, core_msg_fields, &m, NULL);
}

static void serve(void)
{
	struct pollfd polls[] = {
		{ .fd = CONSOLE_FD_KERNEL, .events = POLLIN },
		{ .fd = STDIN_FILENO, .events = POLLIN },
		{ .fd = SERVICE_FD_CORE, .events = POLLIN },
	};
	uint64_t ask_ms = monotonic_ms() + ASK_EVERY_MS;

	tell_core(CORE_SERVING);
	do {
		read_kernel();
		read_pipe();

		uint64_t now_ms = monotonic_ms(), next_ms = terminals_tend(now_ms);

		if (now_ms >= ask_ms) {
			tell_core(CORE_ASK_STATUS);
			ask_ms = now_ms + ASK_EVERY_MS;
		}
		poll(polls, ARRAY_LEN(polls), (int)(MIN(next_ms, ask_ms) - now_ms));
	} while (hear_core());
}

/* Core waits only so long, and then kills what is stuck. */
static void finish(void)
{
	read_kernel();
	read_pipe();
	archive_wake(true);
	terminals_set_stopping();
	do {
		terminals_tend(monotonic_ms());
		poll(NULL, 0, FINISH_POLL_MS);
	} while (!terminals_idle() || !archive_idle());
}

static int start(struct error *err)
{
	int r = terminals_start(err);

	if (r < 0)
		return r;

	int dir = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if ((r = dir < 0 ? -errno : log_writer_init(&writer, dir)) < 0 ||
	    (r = archive_start(dir)) < 0)
		return fail(err, r, "open the log: %s", strerror(-r));
	return confine_all_threads(syscalls, ARRAY_LEN(syscalls), err);
}

int main(void)
{
	struct error err;

	log_init("kiln-console");
	if (start(&err) < 0) {
		dup2(STDOUT_FILENO, STDERR_FILENO);
		log_line("%s", err.text);
		_exit(EXIT_FAILURE);
	}
	close(STDOUT_FILENO);
	serve();
	finish();
	_exit(EXIT_SUCCESS);
}
