#include "supervisor/broker/network/egress_ca_job.h"

#include "lib/file.h"
#include "lib/linux/confine.h"
#include "supervisor/broker/network/egress_ca.h"

static const struct syscall_rule rules[] = {
	ALLOW_HEAP,   ALLOW(clock_gettime), ALLOW(close),     ALLOW(exit_group),
	ALLOW(fsync), ALLOW(getpid),	    ALLOW(getrandom), ALLOW(openat),
	ALLOW(read),  ALLOW(renameat),	    ALLOW(write),
};

int egress_ca_job(void)
{
	struct pki_pair ca;
	struct error err;
	int r = confine_syscalls(rules, ARRAY_LEN(rules), &err) ?: egress_ca_ensure("/", &ca, &err);
	const char *answer = r < 0 ? err.text : ca.cert;

	return write_all(STDOUT_FILENO, answer, strlen(answer)) < 0 || r < 0;
}
