/*
 * kiln-keeper: owns the node's key, certificate, configuration and revocations. It has an empty root
 * and no network. It trusts core, and believes the broker about who an operator is.
 */
#include <fcntl.h>

#include "lib/clock.h"
#include "lib/linux/confine.h"
#include "lib/log.h"
#include "supervisor/keeper/start.h"

static const struct syscall_rule keeper_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(getrandom),
	ALLOW(getpid), /* mbedtls checks that it has not been forked */
	ALLOW(write),  /* the log */
	/* Core's channel and operators' streams. */
	ALLOW(close),
	ALLOW(poll),
	ALLOW(recvfrom),
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	ALLOW(sendto),
	/* The partition, and sealed files. */
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_ADD_SEALS),
	ALLOW(fsync),
	ALLOW(memfd_create),
	ALLOW(pread64),
	ALLOW(pwrite64),
};

static int if_open(int fd)
{
	return fcntl(fd, F_GETFD) < 0 ? -1 : fd;
}

int main(int argc, char **argv)
{
	static struct keeper keeper;
	unsigned long source = argc == 2 ? strtoul(argv[1], NULL, 10) : CONFIG_SOURCES;
	struct start_files files = {
		.boot_config = if_open(KEEPER_FD_BOOT_CONFIG),
		.source = source,
		.given_ca = if_open(KEEPER_FD_GIVEN_CA),
		.given_cert = if_open(KEEPER_FD_GIVEN_CERT),
		.given_key = if_open(KEEPER_FD_GIVEN_KEY),
	};
	struct error err;

	if (source >= SOURCE_APPLIED) {
		log_line("kiln-keeper is for a node's core to start");
		return 2;
	}
	keeper_init(&keeper, SERVICE_FD_CORE, if_open(KEEPER_FD_IDENTITY));
	if (json_seed(&err) < 0 ||
	    confine_syscalls(keeper_syscalls, ARRAY_LEN(keeper_syscalls), &err) < 0 ||
	    keeper_start(&keeper, &files, &err) < 0) {
		log_line("the keeper cannot start: %s", err.text);
		return 1;
	}
	for (keeper_work(&keeper, monotonic_ms()); !keeper.broken;
	     keeper_work(&keeper, monotonic_ms()))
		keeper_wait(&keeper, monotonic_ms());
	return 1;
}
