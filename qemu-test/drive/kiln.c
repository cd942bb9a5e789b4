/* kiln-vmm, started as core starts it, but like its peers without a jail. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "qemu-test/drive/talk.h"

static int open_file(const char *path, int flags)
{
	return check(open(path, flags | O_CLOEXEC, 0600), path);
}

static void open_files(int fds[VMM_FDS_END], enum vmm_mode mode)
{
	int snapshot = mode == VMM_BAKE ? O_RDWR | O_CREAT | O_TRUNC : O_RDONLY;

	fds[VMM_FD_KVM] = open_file("/dev/kvm", O_RDWR);
	fds[VMM_FD_ROOT] = open_file(GUEST_ROOT, O_RDONLY);
	fds[VMM_FD_PROC] = ITS_PROC_DIR;
	fds[VMM_FD_DISK] = open_file("disk", O_RDWR);
	if (mode != VMM_RESTORE) {
		fds[VMM_FD_KERNEL] = open_file(GUEST_KERNEL, O_RDONLY);
		fds[VMM_FD_INITRAMFS] = open_file(GUEST_INITRAMFS, O_RDONLY);
	}
	if (mode != VMM_BOOT) {
		fds[VMM_FD_STATE] = open_file(SNAPSHOT_DIR "/state", snapshot);
		fds[VMM_FD_MEMORY] = open_file(SNAPSHOT_DIR "/memory", snapshot);
	}
}

static void order(int channel, enum vmm_mode mode)
{
	cleanup_buf struct buf setup = BUF_INIT(SCRIPT_MAX), rehearse = BUF_INIT(SCRIPT_MAX);
	struct vmm_msg m = { .type = VMM_START,
			     .start = { mode, .rehearse = mode == VMM_BAKE, .sandbox = "peer" } };

	put_setup(&setup);
	put_command(&rehearse, REHEARSAL);
	put_command(&rehearse, TRUE);
	m.start.spec = (struct sandbox_spec){ 1, GUEST_MEMORY_MIB * MIB, GUEST_DISK_BYTES,
					      buf_span(&setup), .rehearse = buf_span(&rehearse) };
	check(channel_send(channel, vmm_msg_fields, &m, NULL), "write to kiln-vmm");
}

static void start(struct guest *g, enum vmm_mode mode)
{
	static const char *const argv[] = { "/mnt/sbin/kiln-vmm", NULL };
	int fds[VMM_FDS_END], core[2], stream[2], unused[2];
	struct vmm_msg m;

	memset(fds, -1, sizeof(fds));
	open_files(fds, mode);
	check(channel_pair(core), "make a channel");
	check(channel_pair(unused), "make a channel");
	check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream), "socketpair");
	fds[VMM_FD_CORE] = core[1];
	fds[VMM_FD_STREAM] = stream[1];
	fds[VMM_FD_DOOR] = unused[0];
	fds[VMM_FD_HATCH] = unused[1];
	g->control = core[0];
	g->agent = stream[0];
	order(g->control, mode);
	guest_spawn(g, argv, fds, VMM_FDS_END);
	for (int n = 0; n < VMM_FDS_END; n++)
		close_fd(&fds[n]);
	poll(&(struct pollfd){ .fd = g->control, .events = POLLIN }, 1, -1);
	check(channel_receive(g->control, vmm_msg_fields, &m, NULL), "read kiln-vmm");
	if (m.type == VMM_FAILED)
		die("kiln-vmm failed: %s", m.problem);
}

static void boot(struct guest *g)
{
	start(g, VMM_BOOT);
}

static void restore(struct guest *g)
{
	start(g, VMM_RESTORE);
}

static void bake(struct guest *g)
{
	start(g, VMM_BAKE);
}

const struct vmm vmm_kiln = { "kiln", boot, restore, bake };
