/* A confined child makes raw calls only: the sanitizers' wrappers would make others of their own. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/util.h"
#include "supervisor/vmm/machine/kvm.h"
#include "supervisor/vmm/syscalls.h"

/* As the last argument, it makes a call that the list allows fail instead of run. */
#define DRY_RUN 0x6b696c6eL

enum jail {
	FREE,
	RUNNING,
	BAKING
};

enum fate {
	SUCCEEDED,
	FAILED,
	KILLED
};

/* Of two filters, the harsher verdict wins: this one's error yields to the list's kill. */
static int allow_dry_run(long number)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), (int)number, 1,
				SCMP_A5(SCMP_CMP_EQ, DRY_RUN, 0)) ||
	       seccomp_load(filter);
}

static enum fate try_call(enum jail jail, const long call[7])
{
	struct error err;
	pid_t child = fork();
	int status;

	assert_true(child >= 0);
	if (child == 0) {
		if (prctl(PR_SET_DUMPABLE, 0) < 0 ||
		    (call[6] == DRY_RUN && allow_dry_run(call[0])) ||
		    (jail != FREE && syscalls_confine(jail == BAKING, &err) < 0))
			syscall(SYS_exit_group, 99);
		syscall(SYS_exit_group,
			syscall(call[0], call[1], call[2], call[3], call[4], call[5], call[6]) < 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status)) {
		assert_int_equal(WTERMSIG(status), SIGSYS);
		return KILLED;
	}
	assert_in_range(WEXITSTATUS(status), SUCCEEDED, FAILED);
	return WEXITSTATUS(status);
}

static void unlisted_calls_kill_only_a_confined_process(void **state)
{
	int pair[2], count = 0;
	socklen_t len = sizeof(count);

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);

	const long calls[][7] = {
		{ SYS_open, (long)"/dev/null", O_RDONLY },
		{ SYS_openat, AT_FDCWD, (long)"/dev/null", O_RDONLY },
		{ SYS_socket, AF_UNIX, SOCK_STREAM },
		{ SYS_ioctl, pair[0], FIONREAD, (long)&count },
		{ SYS_setsockopt, pair[0], SOL_SOCKET, SO_RCVBUF, (long)&count, sizeof(count) },
		{ SYS_getsockopt, pair[0], SOL_SOCKET, SO_RCVBUF, (long)&count, (long)&len },
		{ SYS_mmap, 0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1 },
	};

	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		assert_int_equal(try_call(FREE, calls[i]), SUCCEEDED);
		assert_int_equal(try_call(RUNNING, calls[i]), KILLED);
		assert_int_equal(try_call(BAKING, calls[i]), KILLED);
	}
	assert_int_equal(try_call(RUNNING, (long[7]){ SYS_write, pair[1], (long)"x", 1 }),
			 SUCCEEDED);
	close(pair[0]);
	close(pair[1]);
}

/* There is no descriptor, so a request that is let through fails. */
static void a_vmm_reads_kvm_and_never_changes_it(void **state)
{
	const struct {
		long request;
		enum fate running, baking;
	} cases[] = {
		{ KVM_IRQ_LINE, FAILED, FAILED },
		{ SIOCOUTQ, FAILED, FAILED },
		{ KVM_SET_CLOCK, FAILED, FAILED },
		{ (int)KVM_GET_CLOCK, FAILED,
		  FAILED }, /* as musl passes it, with its sign extended */
		{ KVM_GET_REGS, FAILED, FAILED },
		{ PAGEMAP_SCAN, FAILED, FAILED },
		{ KVM_SET_REGS, KILLED, KILLED },
		{ KVM_RUN, KILLED, KILLED },
		{ KVM_CREATE_VM, KILLED, KILLED },
		/* A bake logs which pages its guest touches. */
		{ KVM_SET_USER_MEMORY_REGION, KILLED, FAILED },
		{ KVM_GET_DIRTY_LOG, KILLED, FAILED },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const long call[7] = { SYS_ioctl, -1, cases[i].request };

		assert_int_equal(try_call(RUNNING, call), cases[i].running);
		assert_int_equal(try_call(BAKING, call), cases[i].baking);
	}
}

static void only_a_running_vmm_makes_socket_pairs_and_only_local_ones(void **state)
{
	int pair[2];
	const long local[7] = { SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, (long)pair };
	const long other[7] = { SYS_socketpair, AF_INET, SOCK_STREAM, 0, (long)pair };

	(void)state;
	assert_int_equal(try_call(RUNNING, local), SUCCEEDED);
	assert_int_equal(try_call(BAKING, local), KILLED);
	assert_int_equal(try_call(FREE, other), FAILED);
	assert_int_equal(try_call(RUNNING, other), KILLED);
}

static void the_longer_list_allows_fewer_than_fifty_calls(void **state)
{
	int allowed = 0;

	(void)state;
	/* x86-64 has no ordinary calls between rseq and pidfd_send_signal. */
	for (long n = 0; n < 480; n = n == SYS_rseq ? SYS_pidfd_send_signal : n + 1) {
		enum fate fate = try_call(RUNNING, (long[7]){ n, -1, KVM_IRQ_LINE, [6] = DRY_RUN });

		assert_int_not_equal(fate, SUCCEEDED);
		if (n == SYS_ioctl || n == SYS_mmap || n == SYS_write)
			assert_int_equal(fate, FAILED);
		allowed += fate == FAILED;
	}
	print_message("%d calls are allowed\n", allowed);
	assert_true(allowed < 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unlisted_calls_kill_only_a_confined_process),
		cmocka_unit_test(a_vmm_reads_kvm_and_never_changes_it),
		cmocka_unit_test(only_a_running_vmm_makes_socket_pairs_and_only_local_ones),
		cmocka_unit_test(the_longer_list_allows_fewer_than_fifty_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
