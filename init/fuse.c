#include "init/fuse.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/reboot.h>

#include "lib/clock.h"
#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/util.h"

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP, /* libseccomp frees its filter */
	ALLOW(clock_gettime), ALLOW(exit_group), ALLOW(poll), ALLOW(read), ALLOW(reboot),
};

/* It says nothing and syncs nothing, as the console or the disk may be what hangs. */
static _Noreturn void burn(int orders, uint64_t deadline_ms)
{
	struct error unused;

	dup2(orders, STDIN_FILENO);
	syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0);
	/* It reads only core's word, and is of more use unconfined than gone. */
	confine_syscalls(syscalls, ARRAY_LEN(syscalls), &unused);
	for (uint64_t now_ms; (now_ms = monotonic_ms()) < deadline_ms;) {
		struct pollfd order = { .fd = STDIN_FILENO, .events = POLLIN };

		if (poll(&order, 1, (int)MIN(deadline_ms - now_ms, INT_MAX)) == 1 &&
		    (read(STDIN_FILENO, &deadline_ms, sizeof(deadline_ms)) != sizeof(deadline_ms) ||
		     deadline_ms == NEVER))
			_exit(0);
	}
	reboot(RB_AUTOBOOT);
	_exit(1);
}

void fuse_set(uint64_t deadline_ms)
{
	static int orders = -1;
	int ends[2];

	if (orders >= 0) {
		(void)!write(orders, &deadline_ms, sizeof(deadline_ms));
		return;
	}

	pid_t pid = pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork();

	if (pid < 0) {
		log_line("nothing but a watchdog will reset the machine if core stalls: %m");
		return;
	}
	if (pid == 0)
		burn(ends[0], deadline_ms);
	close(ends[0]);
	orders = ends[1];
}
