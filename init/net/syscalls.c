#include "init/net/syscalls.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/linux/confine.h"
#include "lib/util.h"

#define ALLOW_SOCKET(family) ALLOW_IF(socket, 0, UINT32_MAX, family)

/* Starting, running the hook, waiting, and talking over UDP. No file can be made. */
#define ANY_CLIENT                                                                           \
	ALLOW_HEAP, ALLOW(execve), ALLOW(arch_prctl), ALLOW(set_tid_address), ALLOW(getpid), \
		ALLOW(vfork), ALLOW(wait4), ALLOW(exit_group), ALLOW(rt_sigaction),          \
		ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(restart_syscall),          \
		ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(nanosleep), ALLOW(poll),    \
		ALLOW_IF(open, 1, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY), ALLOW(close),    \
		ALLOW(fcntl), ALLOW(read), ALLOW(readv), ALLOW(write), ALLOW(writev),        \
		ALLOW_SOCKET(AF_INET), ALLOW_SOCKET(AF_INET6), ALLOW(bind), ALLOW(connect),  \
		ALLOW(setsockopt), ALLOW(sendto), ALLOW(sendmsg), ALLOW(recvfrom), ALLOW(recvmsg)

/* busybox opens /dev/null to write, which the jail lacks, and then makes do with "/". */
#define DHCP_CLIENT                                                                           \
	ALLOW_IF(open, 1, UINT32_MAX & ~O_LARGEFILE, O_RDWR), ALLOW(pipe), ALLOW(dup2),       \
		ALLOW_SOCKET(AF_PACKET), ALLOW_SOCKET(AF_NETLINK), ALLOW_IOCTL(SIOCGIFINDEX), \
		ALLOW_IOCTL(SIOCGIFHWADDR)

#define TIME_CLIENT ALLOW(adjtimex), ALLOW(clock_settime), ALLOW(settimeofday), ALLOW(getsockname)

static const struct syscall_rule dhcp_syscalls[] = { ANY_CLIENT, DHCP_CLIENT };
static const struct syscall_rule time_syscalls[] = { ANY_CLIENT, TIME_CLIENT };

static const struct syscall_rule net_syscalls[] = {
	ANY_CLIENT,
	DHCP_CLIENT,
	TIME_CLIENT,
	/* The configuration, the kernel's settings and resolv.conf. */
	ALLOW(pread64),
	ALLOW(openat),
	ALLOW(unlink),
	/* Starting and stopping clients. */
	ALLOW(socketpair),
	ALLOW(fork),
	ALLOW(gettid),
	ALLOW(capset),
	ALLOW(prctl),
	ALLOW(seccomp),
	ALLOW(kill),
};

int confine_net(struct error *err)
{
	return confine_syscalls(net_syscalls, ARRAY_LEN(net_syscalls), err);
}

int confine_client(enum client_kind kind, struct error *err)
{
	/* A DHCP client uses packet sockets at first, and its own low port to renew. */
	uint32_t kept = kind == CLIENT_DHCP ? 1U << CAP_NET_RAW | 1U << CAP_NET_BIND_SERVICE :
					      1U << CAP_SYS_TIME;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { { kept, kept, kept } };

	if (syscall(SYS_capset, &header, sets) < 0)
		return fail(err, -errno, "drop capabilities: %m");
	if (kind == CLIENT_DHCP)
		return confine_syscalls(dhcp_syscalls, ARRAY_LEN(dhcp_syscalls), err);
	return confine_syscalls(time_syscalls, ARRAY_LEN(time_syscalls), err);
}
