#include "lib/linux/confine.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/util.h"
#include "tests/support/test.h"

static const struct syscall_rule rules[] = {
	ALLOW_HEAP,
	ALLOW(exit_group),
	ALLOW(getpid),
	ALLOW_IOCTL(FIONREAD),
	ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_RCVBUF),
};

/* No argument is valid, so none of these does anything where it is let through. */
static const struct attempt {
	long number, second, third;
	bool allowed;
} attempts[] = {
	{ SYS_getpid, 0, 0, true },
	{ SYS_getppid, 0, 0, false },
	{ SYS_ioctl, FIONREAD, 0, true },
	{ SYS_ioctl, FIONBIO, 0, false },
	{ SYS_ioctl, FIONREAD | 1L << 31, 0, false },
	{ SYS_ioctl, FIONREAD | -(1L << 32), 0, true }, /* the kernel reads 32 bits */
	{ SYS_setsockopt, SOL_SOCKET, SO_RCVBUF, true },
	{ SYS_setsockopt, SOL_SOCKET, SO_BINDTODEVICE, false },
	{ SYS_setsockopt, IPPROTO_IP, SO_RCVBUF, false },
	{ SYS_mmap, 0, PROT_READ | PROT_WRITE, true },
	{ SYS_mmap, 0, PROT_READ | PROT_EXEC, false },
	{ SYS_mprotect, 0, PROT_READ, true },
	{ SYS_mprotect, 0, PROT_EXEC, false },
};

/* Returns the signal that ended a child which made the call, or 0. */
static int fate_of(const struct attempt *a, bool confined)
{
	pid_t child = fork();
	struct error err;
	int status;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);

		int r = confined ? confine_syscalls(rules, ARRAY_LEN(rules), &err) : 0;

		syscall(a->number, -1L, a->second, a->third, 0L, -1L, 0L);
		syscall(SYS_exit_group, r < 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status))
		return WTERMSIG(status);
	assert_int_equal(WEXITSTATUS(status), 0);
	return 0;
}

static void unlisted_call_kills_a_confined_process_and_no_other(void **state)
{
	(void)state;
	for (const struct attempt *a = attempts; a < attempts + ARRAY_LEN(attempts); a++) {
		assert_int_equal(fate_of(a, true), a->allowed ? 0 : SIGSYS);
		assert_int_equal(fate_of(a, false), 0);
	}
}

static void bad_rule_is_an_error_and_loads_nothing(void **state)
{
	const struct syscall_rule seventh_argument = ALLOW_IF(read, 6, 1, 1);
	struct error err;

	(void)state;
	assert_int_equal(confine_syscalls(&seventh_argument, 1, &err), -EINVAL);
	assert_contains(err.text, "seccomp filter");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unlisted_call_kills_a_confined_process_and_no_other),
		cmocka_unit_test(bad_rule_is_an_error_and_loads_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
