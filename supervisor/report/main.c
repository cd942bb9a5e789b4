/*
 * kiln-report answers one request of an operator's, for a page of the log or for a support bundle,
 * and exits. It trusts neither the request nor the files. lib/msg/report.h tells what it is given.
 */
#include <fcntl.h>

#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/text/json_bytes.h"
#include "lib/util.h"
#include "supervisor/report/answer.h"

#define WRITING (O_ACCMODE | O_CREAT | O_TRUNC)

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP,
	ALLOW(exit_group),
	ALLOW(read),
	ALLOW(write),
	/* Reading files and directories. */
	ALLOW_IF(open, 1, WRITING, O_RDONLY),
	ALLOW_IF(openat, 2, WRITING, O_RDONLY),
	ALLOW(close),
	ALLOW(fcntl),
	ALLOW(fstat),
	ALLOW(getdents64),
	ALLOW(lstat),
	ALLOW(readlink),
	ALLOW(stat),
};

int main(int argc, char **argv)
{
	struct error err;

	log_init("kiln-report");
	answer_set_deadline();
	fcntl(STDIN_FILENO, F_SETFL, 0); /* so that it blocks */
	if (json_seed(&err) < 0 || confine_syscalls(syscalls, ARRAY_LEN(syscalls), &err) < 0) {
		log_line("%s", err.text);
		_exit(EXIT_FAILURE);
	}
	_exit(answer_request(argc > 1 && strcmp(argv[1], "support") == 0) < 0 ? EXIT_FAILURE :
										EXIT_SUCCESS);
}
