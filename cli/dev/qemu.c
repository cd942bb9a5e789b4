#include "cli/dev/qemu.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <x86intrin.h>

#include "cli/dev/console.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/node.h"
#include "lib/text/scan.h"
#include "lib/util.h"

/* A kernel that panics stays so, where a reboot could loop for ever. */
#define KERNEL_COMMAND_LINE "console=ttyS0 quiet panic=0"

#define QEMU_CURE "install QEMU (Debian's qemu-system-x86) or set KILN_QEMU"
#define QEMU_DEFAULT "qemu-system-x86_64"
#define CLOSE_RANGE_ON_EXEC 4 /* CLOSE_RANGE_CLOEXEC, which musl lacks */
#define CPUINFO_MAX (16 * MIB)
#define CHECK_EVERY_MS 20
/* A kernel that is still booting misses the button. */
#define PRESS_EVERY_MS 2000
#define KILL_WAIT_MS 10000
/* QEMU opens its listener at the start, among its first few descriptors. */
#define LISTENER_FD_MAX 256
#define TSC_TRIES 16
#define TSC_MEASURE_US 20000

/* /dev/kvm alone proves nothing: software hypervisors that cannot nest provide it too. */
const char *qemu_why_not_kvm(void)
{
	cleanup_buf struct buf cpuinfo = BUF_INIT(CPUINFO_MAX);
	const char *parameter;
	char nested[8];

	file_read(AT_FDCWD, "/proc/cpuinfo", &cpuinfo);
	if (span_find(buf_span(&cpuinfo), " vmx "))
		parameter = "/sys/module/kvm_intel/parameters/nested";
	else if (span_find(buf_span(&cpuinfo), " svm "))
		parameter = "/sys/module/kvm_amd/parameters/nested";
	else
		return "this CPU offers no hardware virtualisation";
	if (file_read_line(AT_FDCWD, parameter, nested, sizeof(nested)) < 0 ||
	    (nested[0] != 'Y' && nested[0] != '1'))
		return "kvm_intel or kvm_amd is not loaded with nested=1";
	if (access("/dev/kvm", R_OK | W_OK) < 0)
		return "you may not use /dev/kvm; join the group kvm";
	return NULL;
}

struct tsc_sample {
	uint64_t ticks;
	uint64_t ns;
};

/* Of several tries, the one that was least disturbed. */
static struct tsc_sample sample_tsc(void)
{
	uint64_t narrowest = UINT64_MAX;
	struct tsc_sample best = { 0 };

	for (int i = 0; i < TSC_TRIES; i++) {
		uint64_t before = __rdtsc(), ns = clock_ns(CLOCK_MONOTONIC),
			 width = __rdtsc() - before;

		if (width < narrowest) {
			narrowest = width;
			best = (struct tsc_sample){ before + width / 2, ns };
		}
	}
	return best;
}

/*
 * An emulated CPU's TSC is this machine's. The node's kernel would time it against emulated chips,
 * which on a busy machine goes wrong or fails, and its guests' clocks depend on the result.
 */
static double measure_tsc_khz(void)
{
	struct tsc_sample first = sample_tsc();

	usleep(TSC_MEASURE_US);

	struct tsc_sample last = sample_tsc();

	return 1e6 * (double)(last.ticks - first.ticks) / (double)(last.ns - first.ns);
}

/*
 * Whenever an emulated CPU restores its FPU, QEMU rewrites a word of the first CPU's flags with no
 * lock. That word also says whether nested paging is on, so a first CPU that is entering or leaving
 * a guest just then takes a triple fault. It is therefore an extra one, which runs no process.
 */
static bool needs_spare_cpu(const struct qemu_machine *m)
{
	return !m->kvm && m->cpus > 1;
}

/* QEMU runs in the node's directory, so that no path meets its option syntax or a socket's limit. */
static void exec_qemu(const char *program, const struct qemu_machine *m)
{
	char kernel[PATH_MAX + 16], initramfs[PATH_MAX + 16], memory[16], cpus[16], network[128];
	char append[256] = KERNEL_COMMAND_LINE;

	if (!m->kvm)
		snprintf(append, sizeof(append),
			 "%s clearcpuid=cx16 no_timer_check tsc=reliable tsc_early_khz=%.0f%s",
			 KERNEL_COMMAND_LINE, measure_tsc_khz(),
			 needs_spare_cpu(m) ? " isolcpus=0" : "");
	snprintf(kernel, sizeof(kernel), "%s/kernel", m->image);
	snprintf(initramfs, sizeof(initramfs), "%s/initramfs", m->image);
	snprintf(memory, sizeof(memory), "%uM", m->memory_mib);
	snprintf(cpus, sizeof(cpus), "%u", m->cpus + needs_spare_cpu(m));
	snprintf(network, sizeof(network), "user,id=net,restrict=%s,hostfwd=tcp:127.0.0.1:%u-:%u",
		 m->open ? "off" : "on", m->port, NODE_PORT);

	const char *options[][2] = {
		{ "-M", "q35" },
		{ "-accel", m->kvm ? "kvm" : "tcg" },
		{ "-cpu", m->kvm ? "host" : "max" },
		{ "-m", memory },
		{ "-smp", cpus },
		{ "-display", "none" },
		{ "-kernel", kernel },
		{ "-initrd", initramfs },
		{ "-append", append },
		{ "-serial", "file:" DEV_CONSOLE },
		{ "-qmp", "unix:" DEV_MONITOR ",server=on,wait=off" },
		{ "-drive", "if=none,id=state,format=raw,discard=unmap,file=" DEV_DISK },
		{ "-device", "virtio-blk-pci,drive=state" },
		{ "-device", "virtio-rng-pci" },
		{ "-netdev", network },
		{ "-device", "virtio-net-pci,netdev=net,romfile=" },
		{ "-fw_cfg", "name=opt/kiln/ca.pem,file=" DEV_CA },
		{ "-fw_cfg", "name=opt/kiln/node.pem,file=" DEV_NODE_CERT },
		{ "-fw_cfg", "name=opt/kiln/node.key,file=" DEV_NODE_KEY },
		{ "-fw_cfg", m->has_config ? "name=opt/kiln/config,file=" DEV_CONFIG : NULL },
	};
	const char *argv[2 * ARRAY_LEN(options) + 3] = { program, "-nodefaults" };
	size_t argc = 2;

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		if (!options[i][1])
			continue;
		argv[argc++] = options[i][0];
		argv[argc++] = options[i][1];
	}
	execvp(program, (char *const *)argv);
}

int qemu_try_port(uint16_t port)
{
	cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, len) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &len) < 0)
		return -errno;
	return ntohs(address.sin_port);
}

static const char *program_name(void)
{
	const char *program = getenv("KILN_QEMU");

	return program && program[0] ? program : QEMU_DEFAULT;
}

bool qemu_is_installed(struct error *err)
{
	const char *program = program_name(), *dirs = getenv("PATH") ?: "";
	bool found = strchr(program, '/') && access(program, X_OK) == 0;
	char path[PATH_MAX];

	for (size_t len; !strchr(program, '/') && !found && *dirs;
	     dirs += len + (dirs[len] == ':')) {
		len = strcspn(dirs, ":");
		snprintf(path, sizeof(path), "%.*s/%s", (int)len, dirs, program);
		found = access(path, X_OK) == 0;
	}
	return found || fail(err, false, "there is no %s; " QEMU_CURE, program);
}

/* In the child. Returns only on failure. */
static int become_qemu(const struct dev_dir *dir, const struct qemu_machine *m, struct error *err)
{
	const char *program = program_name();
	struct flock whole = { .l_type = F_WRLCK };
	char here[PATH_MAX], absolute[2 * PATH_MAX];

	if (program[0] != '/' && strchr(program, '/') && getcwd(here, sizeof(here))) {
		snprintf(absolute, sizeof(absolute), "%s/%s", here, program);
		program = absolute;
	}
	umask(077);
	if (setsid() < 0 || fchdir(dir->fd) < 0 ||
	    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_ON_EXEC) < 0)
		return fail(err, -errno, "cannot detach QEMU: %m");

	/* This one stays open in QEMU: closing it would drop the lock. */
	int pid_file = open(DEV_PID, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);

	if (pid_file < 0 || fcntl(pid_file, F_SETLK, &whole) < 0 || ftruncate(pid_file, 0) < 0 ||
	    dprintf(pid_file, "%d\n", getpid()) < 0)
		return fail(err, -errno, "cannot lock %s/" DEV_PID ": %m", dir->path);

	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int log = open(DEV_QEMU_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (nothing < 0 || log < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
	    dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
		return fail(err, -errno, "cannot write %s/" DEV_QEMU_LOG ": %m", dir->path);
	exec_qemu(program, m);
	return fail(err, -errno, "cannot run %s: %m; " QEMU_CURE, program);
}

int qemu_start(const struct dev_dir *dir, const struct qemu_machine *machine, struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "cannot start QEMU: %m");

	cleanup_close int report = ends[0];
	pid_t pid = fork();

	if (pid == 0) {
		become_qemu(dir, machine, err);
		write_all(ends[1], err, sizeof(*err));
		_exit(EXIT_FAILURE);
	}
	close_fd(&ends[1]);
	if (pid < 0)
		return fail(err, -errno, "cannot start QEMU: %m");
	return read(report, err, sizeof(*err)) > 0 ? -ECHILD : 0;
}

bool qemu_running(const struct dev_dir *dir)
{
	return dev_dir_qemu(dir) >= 0;
}

static bool listens_on(int fd, uint16_t port)
{
	struct sockaddr_in address = { 0 };
	int listening = 0;
	socklen_t address_len = sizeof(address), listening_len = sizeof(listening);

	return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &listening_len) == 0 &&
	       listening && getsockname(fd, (struct sockaddr *)&address, &address_len) == 0 &&
	       address.sin_family == AF_INET && ntohs(address.sin_port) == port;
}

void qemu_widen_backlog(const struct dev_dir *dir, uint16_t port)
{
	cleanup_close int qemu = (int)syscall(SYS_pidfd_open, dev_dir_qemu(dir), 0);

	for (int theirs = 0; qemu >= 0 && theirs < LISTENER_FD_MAX; theirs++) {
		cleanup_close int fd = (int)syscall(SYS_pidfd_getfd, qemu, theirs, 0);

		if (fd >= 0 && listens_on(fd, port)) {
			listen(fd, SOMAXCONN);
			return;
		}
	}
}

static bool gone_within(const struct dev_dir *dir, uint64_t wait_ms)
{
	for (uint64_t end_ms = monotonic_ms() + wait_ms; qemu_running(dir);) {
		if (monotonic_ms() >= end_ms)
			return false;
		poll(NULL, 0, CHECK_EVERY_MS);
	}
	return true;
}

/* Returns a socket to keep open while QEMU acts on it, or -1 if the monitor does not listen yet. */
static int press_power_button(const struct dev_dir *dir)
{
	static const char commands[] = "{\"execute\":\"qmp_capabilities\"}\n"
				       "{\"execute\":\"system_powerdown\"}\n";
	cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" DEV_MONITOR,
		 dir->fd);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    send(fd, commands, strlen(commands), MSG_NOSIGNAL) < 0)
		return -1;
	return take_fd(&fd);
}

static bool has_panicked(const struct dev_dir *dir)
{
	cleanup_console struct console console =
		CONSOLE_INIT(openat(dir->fd, DEV_CONSOLE, O_RDONLY | O_CLOEXEC));
	struct span line, words;
	bool panicked = false;

	while (console_next(&console, true, &line)) {
		enum console_kind kind = console_classify(line, &words);

		panicked = kind == CONSOLE_PANIC || (panicked && kind != CONSOLE_NEW_BOOT);
	}
	return panicked;
}

int qemu_stop(const struct dev_dir *dir, unsigned int patience_s, struct error *err)
{
	bool panicked = has_panicked(dir);
	uint64_t end_ms = monotonic_ms() + (panicked ? 0 : patience_s * 1000ULL);

	while (monotonic_ms() < end_ms) {
		int monitor = press_power_button(dir);
		bool gone = gone_within(dir, PRESS_EVERY_MS);

		close_fd(&monitor);
		if (gone)
			return 0;
	}

	pid_t pid = dev_dir_qemu(dir);

	if (pid < 0)
		return 0;
	if (pid <= 1)
		return fail(err, -ESRCH,
			    "the node did not power off, and its QEMU runs in another "
			    "PID namespace; end it from there");
	if (panicked)
		say("the node's kernel has stopped; killing QEMU (process %d)", pid);
	else
		say("the node did not power off in %u s; killing QEMU (process %d)", patience_s,
		    pid);
	/* The whole group, because KILN_QEMU may be a wrapper that stays as QEMU's parent. */
	if (kill(-pid, SIGKILL) < 0 && errno != ESRCH)
		return fail(err, -errno, "cannot kill process %d: %m", pid);
	if (!gone_within(dir, KILL_WAIT_MS))
		return fail(err, -ETIMEDOUT, "process %d has not ended although it was killed",
			    pid);
	return 0;
}
