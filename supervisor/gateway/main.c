/*
 * kiln-gateway speaks TLS and HTTP for the node. Core starts it in a jail, with the descriptors in
 * lib/msg/core_msg.h. It trusts neither clients nor guests, and leaves every decision to the
 * broker.
 */
#include <fcntl.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/msg/core_msg.h"
#include "lib/util.h"
#include "supervisor/gateway/gateway.h"
#include "supervisor/gateway/spread.h"

#define PINNED_SIZE_MAX (32 * KIB)
#define PINNED_GROUP_BLOCKS 32

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP,
	/* The loop. libuv makes each descriptor non-blocking. */
	ALLOW(epoll_pwait),
	ALLOW(epoll_ctl),
	ALLOW_IOCTL(FIONBIO),
	/* Clients and agents. */
	ALLOW(accept4),
	ALLOW(read),
	ALLOW(sendto),
	ALLOW(shutdown),
	ALLOW(close),
	/* Core and the broker. */
	ALLOW(sendmsg),
	ALLOW(recvmsg),
	ALLOW(pread64),
	/* A build's recipe is sealed. */
	ALLOW(memfd_create),
	ALLOW(pwrite64),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_ADD_SEALS),
	/* The log, and the worker thread. */
	ALLOW(write),
	ALLOW(futex),
	/* mbedtls's generator reseeds itself, and checks that it has not been forked. */
	ALLOW(getrandom),
	ALLOW(getpid),
	/* The vDSO falls back to these when the clock source is not one that it can read. */
	ALLOW(clock_gettime),
	ALLOW(clock_getres),
	ALLOW(exit_group),
};

/*
 * What goes through an io_uring is not seen by seccomp. libuv sets one up wherever the kernel
 * allows it and has no switch for that, so the kernel is made to say that it has none.
 */
static int hide_io_uring(struct error *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int r = filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_io_uring_setup, 0) :
			 -ENOMEM;

	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r < 0 ? fail(err, r, "turn io_uring off: %s", strerror(-r)) : 0;
}

/* A connection takes a descriptor, and its run two more. */
static int raise_descriptor_limit(struct error *err)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail(err, -errno, "read the limit on descriptors: %m");
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		return fail(err, -errno, "raise the limit on descriptors: %m");
	return 0;
}

/*
 * musl gives a group of blocks back to the kernel as soon as all of them are free, so a quiet
 * gateway would map and unmap memory many times for each request. A block of each size stays.
 */
static void pin_heap(void)
{
	static void *volatile blocks[PINNED_GROUP_BLOCKS];

	for (size_t size = 16; size <= PINNED_SIZE_MAX; size += MAX(size / 8, 16)) {
		for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
			blocks[i] = malloc(size);
		for (size_t i = 0; i < ARRAY_LEN(blocks) - 1; i++)
			free(blocks[i]);
	}
}

int main(void)
{
	struct error err;

	log_init("kiln-gateway");
	pin_heap();
	if (raise_descriptor_limit(&err) < 0 || hide_io_uring(&err) < 0 ||
	    spread_init(GATEWAY_FD_TALLY, &err) < 0 ||
	    gateway_init(SERVICE_FD_CORE, GATEWAY_FD_LISTEN, &err) < 0 ||
	    confine_all_threads(syscalls, ARRAY_LEN(syscalls), &err) < 0 ||
	    gateway_serve(&err) < 0) {
		log_line("%s", err.text);
		return EXIT_FAILURE;
	}
	/* libuv's destructor would only undo what ends with the process anyway. */
	_exit(EXIT_SUCCESS);
}
