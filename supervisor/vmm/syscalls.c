#include "supervisor/vmm/syscalls.h"

#include <linux/fs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/socket.h>

#include "lib/linux/confine.h"
#include "lib/util.h"
#include "supervisor/vmm/machine/kvm.h"

#define NEW_NAMESPACES                                                                \
	(CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | \
	 CLONE_NEWUSER | CLONE_NEWUTS)

#define TO_RUN                                                                              \
	ALLOW_HEAP, ALLOW(exit_group), ALLOW(epoll_pwait), ALLOW(recvmsg), ALLOW(sendmsg),  \
		ALLOW(clock_gettime), ALLOW(getrandom), TO_SERVE_DEVICES, TO_CARRY_STREAMS, \
		TO_PAUSE
#define TO_SERVE_DEVICES                                                            \
	ALLOW(write), ALLOW(preadv), ALLOW(pwritev), ALLOW(fstatfs), ALLOW(syncfs), \
		ALLOW_IOCTL(KVM_IRQ_LINE)
#define TO_SERVE_VOLUMES                                                         \
	ALLOW(lseek), ALLOW(eventfd2), ALLOW(fallocate), ALLOW(fdatasync),       \
		ALLOW_IF(clone, 0, CLONE_THREAD | NEW_NAMESPACES, CLONE_THREAD), \
		ALLOW_IOCTL(KVM_IOEVENTFD)
#define TO_CARRY_STREAMS                                        \
	ALLOW(shutdown), ALLOW(close), ALLOW(epoll_ctl),        \
		ALLOW_IF(getsockopt, 2, UINT32_MAX, SO_DOMAIN), \
		ALLOW_IF(getsockopt, 2, UINT32_MAX, SO_TYPE),   \
		ALLOW_IF(setsockopt, 2, UINT32_MAX, SO_SNDBUF), ALLOW_IOCTL(SIOCOUTQ)
#define TO_PAUSE                                                                       \
	ALLOW(futex), ALLOW(rt_sigprocmask), ALLOW(tkill), ALLOW_IOCTL(KVM_GET_CLOCK), \
		ALLOW_IOCTL(KVM_SET_CLOCK)

#define TO_READ_KVM                                                                                \
	ALLOW_IOCTL(KVM_GET_CPUID2), ALLOW_IOCTL(KVM_GET_DEBUGREGS), ALLOW_IOCTL(KVM_GET_IRQCHIP), \
		ALLOW_IOCTL(KVM_GET_LAPIC), ALLOW_IOCTL(KVM_GET_MP_STATE),                         \
		ALLOW_IOCTL(KVM_GET_MSRS), ALLOW_IOCTL(KVM_GET_REGS), ALLOW_IOCTL(KVM_GET_SREGS),  \
		ALLOW_IOCTL(KVM_GET_TSC_KHZ), ALLOW_IOCTL(KVM_GET_VCPU_EVENTS),                    \
		ALLOW_IOCTL(KVM_GET_XCRS), ALLOW_IOCTL(KVM_GET_XSAVE)

static const struct syscall_rule to_serve[] = {
	TO_RUN,
	TO_READ_KVM,
	TO_SERVE_VOLUMES,
	ALLOW_IF(socketpair, 0, UINT32_MAX, AF_UNIX), /* for a call to egress */
	ALLOW_IOCTL(PAGEMAP_SCAN),		      /* these two to save */
	ALLOW(poll),
};

static const struct syscall_rule to_bake[] = {
	TO_RUN,
	TO_READ_KVM,
	ALLOW(mincore),
	ALLOW_IOCTL(KVM_GET_MSR_INDEX_LIST),
	/* To record the working set. */
	ALLOW(fstat),
	ALLOW_IOCTL(KVM_GET_DIRTY_LOG),
	ALLOW_IOCTL(KVM_SET_USER_MEMORY_REGION),
	ALLOW_IOCTL(PAGEMAP_SCAN),
};

int syscalls_confine(bool baking, struct error *err)
{
	if (baking)
		return confine_syscalls(to_bake, ARRAY_LEN(to_bake), err);
	return confine_syscalls(to_serve, ARRAY_LEN(to_serve), err);
}
