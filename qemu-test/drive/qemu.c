/*
 * QEMU's microvm, with the root on a block device, as it has no pmem. Its snapshot leaves the memory
 * in a file, which a restore maps privately.
 */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <linux/vm_sockets.h>

#include "qemu-test/drive/talk.h"

#define ASK_AGAIN_US 1000
#define CONNECT_PATIENCE_US 20000

/* Returns the answer's line. Events are passed over. */
static const char *command(struct guest *g, const char *name, const char *arguments)
{
	static char line[4096];

	send_text(g->control, "{\"execute\": \"%s\", \"arguments\": {%s}}\n", name, arguments);
	do {
		ssize_t len = recv(g->control, line, sizeof(line) - 1, MSG_PEEK);
		char *end = len > 0 ? memchr(line, '\n', len) : NULL;

		if (len <= 0 || (end && (len = read(g->control, line, end + 1 - line)) <= 0))
			die("QEMU has closed its monitor");
		line[end ? len : 0] = '\0';
		if (strstr(line, "{\"error\"") == line)
			die("%s: %s", name, line);
	} while (strstr(line, "{\"return\"") != line);
	return line;
}

static void open_monitor(struct guest *g)
{
	command(g, "qmp_capabilities", "");
	command(g, "migrate-set-capabilities",
		"\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true}]");
}

static void migrate(struct guest *g, const char *name)
{
	const char *state;

	command(g, name, "\"uri\": \"file:" SNAPSHOT_DIR "/state\"");
	while (!strstr(state = command(g, "query-migrate", ""), "\"completed\"")) {
		if (strstr(state, "\"failed\""))
			die("%s: %s", name, state);
		usleep(ASK_AGAIN_US);
	}
}

/* Guests that run at once need addresses of their own. */
static uint32_t guest_cid(void)
{
	return VMADDR_CID_HOST + getpid();
}

static void spawn(struct guest *g, const char *backend, bool incoming)
{
	static const char root[] = "if=none,id=root,format=raw,readonly=on,file=" GUEST_ROOT;
	char memory[160], vsock[64];
	int monitor[2];

	snprintf(memory, sizeof(memory), "%s,id=ram,size=%dM", backend, GUEST_MEMORY_MIB);
	snprintf(vsock, sizeof(vsock), "vhost-vsock-device,guest-cid=%u", guest_cid());

	/* clang-format off */
	const char *const argv[] = {
		"/usr/bin/qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot",
		"-M", "microvm,acpi=off,pit=off,pic=off,rtc=off,isa-serial=off,memory-backend=ram",
		"-accel", "kvm", "-cpu", "host", "-display", "none", "-object", memory,
		"-kernel", GUEST_KERNEL, "-initrd", GUEST_INITRAMFS, "-append", guest_command_line(),
		"-global", "virtio-mmio.force-legacy=false",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file=disk",
		"-drive", root,
		"-device", "virtio-blk-device,drive=disk", "-device", "virtio-blk-device,drive=root",
		"-device", vsock, "-chardev", "socket,id=qmp,fd=3", "-mon", "qmp,mode=control",
		incoming ? "-incoming" : NULL, "defer", NULL,
	};
	/* clang-format on */

	check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, monitor), "socketpair");
	guest_spawn(g, argv, (int[]){ -1, -1, -1, monitor[1] }, 4);
	close(monitor[1]);
	g->control = monitor[0];
}

static int vsock_socket(void)
{
	return check(socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
}

/* A restored guest answers nothing until it has learnt its new address. */
static void connect_agent(struct guest *g)
{
	struct sockaddr_vm address = { AF_VSOCK, .svm_port = AGENT_PORT, .svm_cid = guest_cid() };
	const struct timeval patience = { .tv_usec = CONNECT_PATIENCE_US };

	do {
		close_fd(&g->agent);
		g->agent = vsock_socket();
		check(setsockopt(g->agent, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience,
				 sizeof(patience)),
		      "setsockopt");
	} while (connect(g->agent, (struct sockaddr *)&address, sizeof(address)) < 0);
}

static void boot_on(struct guest *g, const char *backend)
{
	struct sockaddr_vm any = { AF_VSOCK, .svm_port = AGENT_PORT, .svm_cid = VMADDR_CID_ANY };
	cleanup_close int knocks = vsock_socket();

	check(bind(knocks, (struct sockaddr *)&any, sizeof(any)) ?: listen(knocks, 1),
	      "listen for the agent");
	spawn(g, backend, false);
	close(check(accept(knocks, NULL, NULL), "accept the agent's knock"));
	connect_agent(g);
	talk_set_up(g);
}

static void boot(struct guest *g)
{
	boot_on(g, "memory-backend-ram");
}

static void restore(struct guest *g)
{
	spawn(g, "memory-backend-file,share=off,mem-path=" SNAPSHOT_DIR "/memory", true);
	open_monitor(g);
	migrate(g, "migrate-incoming");
	command(g, "cont", "");
	connect_agent(g);
	talk_seed(g);
}

static void bake(struct guest *g)
{
	boot_on(g, "memory-backend-file,share=on,mem-path=memory");
	talk_rehearse(g);
	open_monitor(g);
	command(g, "stop", "");
	migrate(g, "migrate");
}

const struct vmm vmm_qemu = { "qemu", boot, restore, bake };
