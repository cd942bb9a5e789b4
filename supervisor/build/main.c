/*
 * kiln-build: makes one template's root from its recipe, as lib/msg/build_msg.h lays out, and
 * exits. It has no files and no network. Sandboxes do the work, and it trusts neither them nor the
 * recipe.
 */
#include <sys/socket.h>

#include "lib/linux/confine.h"
#include "lib/log.h"
#include "supervisor/build/build.h"

static const struct syscall_rule build_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(close),
	ALLOW(exit_group),
	ALLOW(poll),
	ALLOW(restart_syscall),
	/* The broker. */
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	/* The recipe, uploads and the log. */
	ALLOW(pread64),
	ALLOW(write),
	/* Sandboxes, and layers on their way to the depot. */
	ALLOW(read),
	ALLOW(sendto),
	ALLOW_IF(socketpair, 0, UINT32_MAX, AF_UNIX),
};

int main(void)
{
	struct error err;

	log_init("kiln-build");
	if (json_seed(&err) < 0 ||
	    confine_syscalls(build_syscalls, ARRAY_LEN(build_syscalls), &err) < 0) {
		log_line("%s", err.text);
		return 1;
	}
	/* A build that fails has told the broker so, and is no fault of this program's. */
	build_run(BUILD_FD_BROKER, BUILD_FD_RECIPE, BUILD_FD_LOG);
	return 0;
}
