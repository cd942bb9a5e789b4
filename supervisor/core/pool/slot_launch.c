#include "supervisor/core/pool/slot_launch.h"

#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "supervisor/core/files.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/jail/share.h"

/* Beyond the vCPUs: the main thread, and the kernel's workers for the VM. */
#define EXTRA_TASKS (8 + BAYS)

/* In the child. Its failure is the vmm's, as far as core is concerned. */
static int open_files(struct jail *jail, struct error *err)
{
	const struct slot *slot = jail->argument;
	struct vmm_msg m = { .type = VMM_FAILED };
	const struct template *t = slot->template;
	int r = t ? files_open_for_vmm(jail->fds, slot->mode, t->plan, &t->files, err) :
		    files_open_for_revival(jail->fds, &slot->revival, err);

	if (r < 0) {
		channel_send(jail->fds[VMM_FD_CORE], vmm_msg_fields,
			     &(struct vmm_msg){ .type = VMM_UNREADABLE }, NULL);
		memcpy(m.problem, err->text, sizeof(m.problem));
		channel_send(jail->fds[VMM_FD_CORE], vmm_msg_fields, &m, NULL);
	}
	return r;
}

static int name_sandbox(struct slot *slot, const char *node_name)
{
	static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
	char random[SANDBOX_ID_RANDOM];

	if (slot->revival.sandbox[0]) {
		memcpy(slot->sandbox, slot->revival.sandbox, sizeof(slot->sandbox));
		return 0;
	}
	if (getrandom(random, sizeof(random), 0) < 0)
		return -errno;
	for (size_t i = 0; i < sizeof(random); i++)
		random[i] = alphabet[(uint8_t)random[i] % (sizeof(alphabet) - 1)];
	snprintf(slot->sandbox, sizeof(slot->sandbox), "%s%.*s", node_name, (int)sizeof(random),
		 random);
	return 0;
}

struct sandbox_spec slot_order_spec(const struct slot_order *order)
{
	if (order->template)
		return order->template->plan->spec;
	return (struct sandbox_spec){ .cpus = order->revival->cpus,
				      .memory_bytes = order->revival->memory_bytes,
				      .disk_bytes = order->revival->disk_bytes };
}

/* Makes the channel, with the order in it, the door, the hatch and the stream. Theirs is the vmm's. */
static int connect_vmm(struct slot *slot, const struct slot_order *order,
		       const struct slot_listener *listener, struct channel_fds *theirs)
{
	struct vmm_msg m = {
		.type = VMM_START,
		.start = { .mode = slot->mode,
			   .rehearse = order->rehearse,
			   .renamed = slot->revival.renamed,
			   .spec = slot_order_spec(order),
			   .tell_seeded = listener->wants_seeded },
	};
	int ends[2], r;

	if ((r = name_sandbox(slot, order->node_name)) < 0 || (r = channel_pair(ends)) < 0)
		return r;
	theirs->fd[theirs->count++] = ends[1];
	memcpy(m.start.sandbox, slot->sandbox, sizeof(m.start.sandbox));
	if ((r = watch_start(&slot->channel, ends[0], listener->spoke)) < 0 ||
	    (r = channel_send(slot->channel.fd, vmm_msg_fields, &m, NULL)) < 0 ||
	    slot->mode == VMM_BAKE)
		return r;
	if ((r = channel_pair(ends)) < 0)
		return r;
	slot->door_fd = ends[0];
	theirs->fd[theirs->count++] = ends[1];
	if (shutdown(slot->door_fd, SHUT_RD) < 0)
		return -errno;
	if ((r = egress_make_hatch(&slot->egress)) < 0)
		return r;
	theirs->fd[theirs->count++] = r;
	if (!slot->template)
		return 0;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	slot->stream_fd = ends[0];
	theirs->fd[theirs->count++] = ends[1];
	return 0;
}

int slot_launch(struct slot *slot, const struct slot_order *order,
		const struct slot_listener *listener, struct error *err)
{
	cleanup_fds struct channel_fds theirs = { .fd = { -1, -1, -1, -1 } };
	char path[32];

	/* A slot's cgroup is kept for its next vmm: removed ones linger while their cache does. */
	snprintf(path, sizeof(path), "pool/slot-%u/vmm", order->index);

	int r = cgroup_open(path, err);

	if (r < 0)
		return r;
	slot->cgroup = r;
	share_set_cpu(slot->cgroup, slot->cpus, slot->idle);
	if ((r = share_begin(slot->cgroup, slot->cost_bytes, err)) < 0)
		return r;
	r = connect_vmm(slot, order, listener, &theirs);
	if (r < 0)
		return fail(err, r, "connect a vmm: %s", strerror(-r));

	const char *const argv[] = { "/sbin/kiln-vmm", NULL };
	static const struct path_grant pagemap[] = { { .use = PATH_READ, .fd = VMM_FD_PROC }, {} };
	struct jail jail = jail_for(argv, USER_FIRST_VMM + order->index, slot->cgroup);

	jail.memory_bytes = slot->cost_bytes;
	jail.tasks = slot->cpus + EXTRA_TASKS;
	jail.fds[VMM_FD_CORE] = theirs.fd[0];
	jail.fds[VMM_FD_DOOR] = theirs.fd[1];
	jail.fds[VMM_FD_HATCH] = theirs.fd[2];
	jail.fds[VMM_FD_STREAM] = theirs.fd[3];
	jail.fds[VMM_FD_KVM] = order->kvm;
	jail.grants = pagemap;
	jail.open_files = open_files;
	jail.argument = slot;
	jail.shell = shell_take();
	r = jail_start(&jail, err);
	shell_done(&jail.shell);
	if (r > 0)
		child_adopt(&slot->vmm, r, listener->exited);
	return MIN(r, 0);
}
