#include "guest/agent/confine/privileges.h"

#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "lib/util.h"

#define INSTRUCTIONS_MAX 256
#define BIT(capability) (1U << CAP_##capability)
/* Those that root needs for ordinary work on files, which Landlock bounds. */
#define CAPABILITIES_KEPT                                                                       \
	(BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FOWNER) | BIT(KILL) | BIT(SETGID) | BIT(SETUID) | \
	 BIT(NET_BIND_SERVICE))
#define CALL(name) SCMP_SYS(name)

static const int forbidden[] = {
	/* Other processes. */
	CALL(ptrace),
	CALL(process_vm_readv),
	CALL(process_vm_writev),
	CALL(pidfd_getfd),
	/* Other views of the files. */
	CALL(mount),
	CALL(umount2),
	CALL(pivot_root),
	CALL(chroot),
	CALL(fsopen),
	CALL(fsmount),
	CALL(fspick),
	CALL(move_mount),
	CALL(open_tree),
	CALL(mount_setattr),
	CALL(unshare),
	CALL(setns),
	CALL(open_by_handle_at),
	CALL(fanotify_init),
	/* The kernel and the machine. */
	CALL(bpf),
	CALL(perf_event_open),
	CALL(userfaultfd),
	CALL(add_key),
	CALL(request_key),
	CALL(keyctl),
	CALL(init_module),
	CALL(finit_module),
	CALL(delete_module),
	CALL(kexec_load),
	CALL(kexec_file_load),
	CALL(reboot),
	CALL(swapon),
	CALL(swapoff),
	CALL(settimeofday),
	CALL(clock_settime),
	CALL(iopl),
	CALL(ioperm),
	CALL(syslog),
};

/*
 * Programs do without these if they seem to be missing. No filter sees clone3's flags or a ring's calls,
 * and a file in memory could be executed whatever the paths are.
 */
static const int missing[] = { CALL(clone3), CALL(io_uring_setup), CALL(memfd_create) };

static const uint32_t namespaces[] = { CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWNET,   CLONE_NEWPID,
				       CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP };
static const uint32_t typing[] = { TIOCSTI, TIOCLINUX };

static struct sock_filter instructions[INSTRUCTIONS_MAX];
static struct sock_fprog program = { .filter = instructions };

static int forbid_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
	return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), call, 1, &condition);
}

/* Landlock does not bound a Unix socket's connect(), and a daemon behind one is not confined. */
static int forbid_sockets(scmp_filter_ctx filter)
{
	int r = forbid_if(filter, CALL(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));

	for (int family = 0; r == 0 && family < AF_NETLINK; family++)
		if (family != AF_INET && family != AF_INET6)
			r = forbid_if(filter, CALL(socket), SCMP_A0(SCMP_CMP_EQ, family, 0));
	return r;
}

static int add_rules(scmp_filter_ctx filter)
{
	int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(forbidden); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), forbidden[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(missing); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), missing[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(namespaces); i++)
		r = forbid_if(filter, CALL(clone),
			      SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(typing); i++)
		r = forbid_if(filter, CALL(ioctl),
			      SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, typing[i]));
	return r ?: forbid_sockets(filter);
}

int privileges_prepare(struct error *err)
{
	if (program.len > 0)
		return 0;

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	size_t bytes = sizeof(instructions);
	int r = !filter		  ? -ENOMEM :
		add_rules(filter) ?:
				    seccomp_export_bpf_mem(filter, instructions, &bytes);

	seccomp_release(filter);
	if (r < 0)
		return fail(err, -EIO, "make the seccomp filter: %s", strerror(-r));
	program.len = bytes / sizeof(instructions[0]);
	return 0;
}

/* With no_new_privs, not even root gets more back by executing. */
static int shed_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;

	uint32_t kept = sets[0].permitted & CAPABILITIES_KEPT;

	sets[0] = (struct __user_cap_data_struct){ .effective = kept, .permitted = kept };
	sets[1] = (struct __user_cap_data_struct){ 0 };
	return (int)syscall(SYS_capset, &header, sets);
}

int privileges_shed(void)
{
	return shed_capabilities() ?:
				     (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}
