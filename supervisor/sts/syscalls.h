/* The system calls that it takes to read a sealed order, and to call the servers that it names. */
#pragma once

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/linux/confine.h"

/* From open on, they are getaddrinfo()'s. */
#define CALLER_SYSCALLS                                                                           \
	ALLOW_HEAP, ALLOW(clock_gettime), ALLOW(exit_group), ALLOW(getpid), ALLOW(getrandom),     \
		ALLOW(restart_syscall), ALLOW(pread64), ALLOW_IF(socket, 0, UINT32_MAX, AF_INET), \
		ALLOW_IF(socket, 0, UINT32_MAX, AF_INET6), ALLOW(close), ALLOW(connect),          \
		ALLOW(getsockopt), ALLOW(poll), ALLOW(read), ALLOW(sendto), ALLOW(sendmsg),       \
		ALLOW_IF(open, 1, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),                       \
		ALLOW_IF(fcntl, 1, UINT32_MAX, F_SETFD), ALLOW(bind), ALLOW(getsockname),         \
		ALLOW(readv), ALLOW(recvmsg), ALLOW(setsockopt)
