#include "supervisor/core/pool/egress.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/egress/relay_msg.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/core/files.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/pool/slot.h"

#define MEMORY_BYTES (48 * MIB)
#define TASKS 4
#define LEDGER_BYTES 4096
/* What Linux counts for a short message, rounded up. */
#define HATCH_MESSAGE_BYTES KIB
#define RESTART_FIRST_MS 100
#define RESTART_MAX_MS 10000
/* One that ran for this long starts again with the shortest wait. */
#define STEADY_MS 60000

int egress_make_hatch(struct egress *e)
{
	/* All of a guest's calls can wait in it while egress starts. Linux doubles the number. */
	int bytes = RELAY_STREAMS_MAX * HATCH_MESSAGE_BYTES / 2;
	int ends[2];
	int r = channel_pair(ends);

	if (r < 0)
		return r;

	cleanup_close int theirs = ends[1];

	e->hatch_fd = ends[0];
	if (shutdown(e->hatch_fd, SHUT_WR) < 0 ||
	    setsockopt(theirs, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) < 0)
		return -errno;
	return take_fd(&theirs);
}

static void on_hatch(struct watch *watch)
{
	struct egress *e = container_of(watch, struct egress, hatch);

	slot_rouse(container_of(e, struct slot, egress));
	e->hatch_fd = watch_release(watch);
	e->called = true;
}

static bool vmm_has_left(const struct egress *e)
{
	struct pollfd hatch = { .fd = e->hatch_fd };

	return e->hatch_fd < 0 || poll(&hatch, 1, 0) > 0;
}

static void retry_later(struct slot *slot, const char *what_happened)
{
	struct egress *e = &slot->egress;

	close_fd(&e->channel_fd);
	if (monotonic_ms() - e->started_ms >= STEADY_MS)
		e->backoff.failures = 0;
	log_line("the egress of sandbox %s %s; another can start in %llu ms", slot->sandbox,
		 what_happened,
		 (unsigned long long)backoff_fail(&e->backoff, RESTART_FIRST_MS, RESTART_MAX_MS));
}

static void on_exit_of(struct child *child, int status)
{
	struct slot *slot = container_of(child, struct slot, egress.child);

	slot_rouse(slot);
	if (!vmm_has_left(&slot->egress))
		retry_later(slot, child_fate(status));
	slot_reaped(slot);
}

static int make_ledger(struct egress *e)
{
	int fd = sealed_new_writable("ledger", LEDGER_BYTES);

	if (fd < 0)
		return fd;
	e->ledger_fd = fd;
	return 0;
}

static int open_roots(struct jail *jail, struct error *err)
{
	return files_open_roots(&jail->fds[EGRESS_FD_ROOTS], err);
}

static int start(struct egress *e, struct error *err)
{
	static const char *const argv[] = { "/sbin/kiln-egress", NULL };
	char path[32];
	int ends[2], r;

	snprintf(path, sizeof(path), "pool/slot-%u/egress", e->index);

	cleanup_close int cgroup = cgroup_open(path, err);

	if (cgroup < 0)
		return cgroup;
	if ((e->ledger_fd < 0 && (r = make_ledger(e)) < 0) || (r = channel_pair(ends)) < 0)
		return fail(err, r, "make its descriptors: %s", strerror(-r));

	cleanup_close int theirs = ends[1];
	struct jail jail = jail_for(argv, USER_FIRST_EGRESS + e->index, cgroup);

	e->channel_fd = ends[0];
	/* It could send a socket that lingers, and closing the channel would then block core. */
	if (shutdown(e->channel_fd, SHUT_RD) < 0)
		return fail(err, -errno, "make its channel one-way: %m");
	jail.memory_bytes = MEMORY_BYTES;
	jail.tasks = TASKS;
	jail.expendable = true;
	jail.node_network = true;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		jail.fds[fd] = fd;
	jail.fds[SERVICE_FD_CORE] = theirs;
	jail.fds[EGRESS_FD_HATCH] = e->hatch_fd;
	jail.fds[EGRESS_FD_LEDGER] = e->ledger_fd;
	jail.open_files = open_roots;
	r = jail_start(&jail, err);
	if (r > 0)
		child_adopt(&e->child, r, on_exit_of);
	return MIN(r, 0);
}

void egress_link(struct slot *slot)
{
	static const struct core_msg link = { .type = CORE_LINK };
	static struct core_msg m = { .type = CORE_EGRESS };
	struct egress *e = &slot->egress;
	cleanup_fds struct channel_fds ends = { .count = 0 };

	if (!e->child.pid || e->channel_fd < 0 || !slot->broker->serving)
		return;

	int r = channel_pair(ends.fd);

	if (r == 0) {
		ends.count = 2;
		r = channel_send(e->channel_fd, core_msg_fields, &link,
				 &(struct channel_fds){ { ends.fd[0] }, 1 });
	}
	if (r < 0) {
		/* It must not go on under an order that nobody can change. */
		if (r != -EPIPE)
			log_line("link the egress of sandbox %s to the broker: %s", slot->sandbox,
				 strerror(-r));
		child_kill(&e->child);
		return;
	}
	m.slot.serial = slot->serial;
	memcpy(m.slot.sandbox, slot->sandbox, sizeof(m.slot.sandbox));
	service_send(slot->broker, &m,
		     &(struct channel_fds){ { ends.fd[1], e->ledger_fd, e->wish_fd },
					    e->wish_fd < 0 ? 2 : 3 });
}

uint64_t egress_tend(struct slot *slot, uint64_t now_ms, uint32_t *starts)
{
	struct egress *e = &slot->egress;
	struct error err;

	if (e->child.pid || e->hatch_fd < 0)
		return NEVER;
	/* Without a watch, the hatch may as well have been readable. */
	if (!e->called && watch_lend(&e->hatch, &e->hatch_fd, on_hatch) == 0)
		return NEVER;
	if (vmm_has_left(e)) {
		close_fd(&e->hatch_fd);
		return NEVER;
	}
	if (now_ms < e->backoff.until_ms || *starts == 0)
		return MAX(now_ms, e->backoff.until_ms);
	--*starts;
	e->started_ms = now_ms;
	e->pulse.silent_rounds = 0;
	if (start(e, &err) < 0) {
		fail(&err, 0, "did not start: %s", err.text);
		retry_later(slot, err.text);
		return e->backoff.until_ms;
	}
	e->called = false;
	egress_link(slot);
	return NEVER;
}

void egress_end(struct egress *e)
{
	child_kill(&e->child);
	watch_stop(&e->hatch);
	close_fd(&e->hatch_fd);
	close_fd(&e->wish_fd);
	close_fd(&e->ledger_fd);
	close_fd(&e->channel_fd);
}
