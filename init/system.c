#include "init/system.h"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "init/sysctls.h"
#include "lib/linux/mounts.h"
#include "lib/util.h"

#define OPEN_FILES_MAX 65536
#define CPUID_1_ECX_VMX (1U << 5)
#define CPUID_EXT_ECX_SVM (1U << 2)
#define CPUID_1_ECX_HYPERVISOR (1U << 31)

static const struct mount_point standard[] = {
	{ "devtmpfs", "/dev", "devtmpfs", MS_NOSUID | MS_NOEXEC, NULL },
	{ "proc", "/proc", "proc", MOUNT_INERT, NULL },
	{ "sysfs", "/sys", "sysfs", MOUNT_INERT, NULL },
	{ "cgroup2", "/sys/fs/cgroup", "cgroup2", MOUNT_INERT, "nsdelegate,memory_recursiveprot" },
	{ "empty", EMPTY_DIR, "tmpfs", MOUNT_INERT | MS_RDONLY, "mode=555,size=4k" },
};

static int open_console(struct error *err)
{
	cleanup_close int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	cleanup_close int console = open("/dev/console", O_WRONLY | O_NOCTTY | O_CLOEXEC);

	if (null < 0 || console < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || dup2(console, STDERR_FILENO) < 0)
		return fail(err, -errno, "open the console: %m");
	return 0;
}

int system_set_up(struct error *err)
{
	/* A jail leaves its root with pivot_root(), which refuses the initramfs but not a bind of it. */
	const struct mount_point root = { "/", EMPTY_DIR, NULL, MS_BIND, NULL };
	const struct rlimit files = { OPEN_FILES_MAX, OPEN_FILES_MAX }, none = { 0, 0 };
	int r;

	if ((r = mount_all(&root, 1, err)) < 0 || (r = mount_become_root(root.target, err)) < 0 ||
	    (r = mount_all(standard, ARRAY_LEN(standard), err)) < 0 || (r = open_console(err)) < 0)
		return r;
	if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_CORE, &none) < 0)
		return fail(err, -errno, "set resource limits: %m");
	return sysctls_harden(err);
}

static const char *why_no_kvm(void)
{
	unsigned int eax, ebx, edx, basic = 0, extended = 0;

	__get_cpuid(1, &eax, &ebx, &basic, &edx);
	__get_cpuid(0x80000001, &eax, &ebx, &extended, &edx);
	if ((basic & CPUID_1_ECX_VMX) || (extended & CPUID_EXT_ECX_SVM))
		return "the CPU has virtualisation, but it is switched off. "
		       "Turn on VT-x or SVM in the firmware's settings";
	if (basic & CPUID_1_ECX_HYPERVISOR)
		return "this virtual machine's CPU offers neither VT-x nor SVM. Turn on nested "
		       "virtualisation, use a metal instance, or start QEMU with -accel tcg -cpu max";
	return "the CPU offers neither VT-x nor SVM. "
	       "Turn it on in the firmware's settings, or use another machine";
}

int system_open_kvm(struct error *err)
{
	cleanup_close int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (kvm < 0)
		return fail(err, -errno, "there is no KVM (/dev/kvm: %m): %s.", why_no_kvm());
	if (ioctl(kvm, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
		return fail(err, -ENOTSUP, "/dev/kvm is not KVM version %d. Use kiln's own kernel.",
			    KVM_API_VERSION);
	return take_fd(&kvm);
}
