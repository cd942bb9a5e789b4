/*
 * kiln-broker: decides each operation, records it, and hands out the descriptors for it. It sees only
 * /audit, /output and /secrets. It believes the gateway about whose certificate it saw, and no more.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/linux/confine.h"
#include "lib/text/json_bytes.h"
#include "lib/log.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/template/build_notes.h"
#include "supervisor/broker/storage/depot_link.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/lock.h"
#include "supervisor/broker/network/egress_ca_job.h"
#include "supervisor/broker/template/foreman.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/policy/policies.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/volume/tenures.h"
#include "supervisor/broker/network/vault.h"

static const struct syscall_rule broker_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(getpid), /* mbedtls checks that it has not been forked */
	/* Messages. */
	ALLOW(close),
	ALLOW(poll),
	ALLOW(pread64),
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	ALLOW(shutdown),
	ALLOW_IF(socketpair, 0, UINT32_MAX, AF_UNIX),
	/* A second hold on a revived slot's door. musl sets the flag again. */
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_DUPFD_CLOEXEC),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_SETFD),
	/* The links to egresses. */
	ALLOW(epoll_create1),
	ALLOW(epoll_ctl),
	ALLOW(epoll_pwait),
	ALLOW_IF(setsockopt, 2, UINT32_MAX, SO_SNDBUF),
	/* Sandboxes' tokens, and their records for core. */
	ALLOW(getrandom),
	ALLOW(memfd_create),
	ALLOW(pwrite64),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_ADD_SEALS),
	/* The audit log and the console. */
	ALLOW(dup3),
	ALLOW(faccessat),
	ALLOW(fdatasync),
	ALLOW(fsync),
	ALLOW(ftruncate),
	ALLOW(futex),
	ALLOW(lseek),
	ALLOW(openat),
	ALLOW(read),
	ALLOW(renameat),
	ALLOW(write),
	/* Secrets and other state files, besides those. */
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_GETFL),
	ALLOW(fstat),
	ALLOW(getdents64),
	ALLOW(unlinkat),
};

static const struct syscall_rule syncer_syscalls[] = {
	ALLOW(fdatasync), ALLOW(futex), ALLOW(nanosleep), ALLOW(madvise), ALLOW(munmap),
};

static pthread_barrier_t syncer_confined;

static void *syncer(void *audit)
{
	struct error err;

	if (confine_syscalls(syncer_syscalls, ARRAY_LEN(syncer_syscalls), &err) < 0) {
		log_line("%s", err.text);
		_exit(1);
	}
	pthread_barrier_wait(&syncer_confined);
	return audit_sync_forever(audit);
}

static struct vault *open_vault(int dir)
{
	static struct vault vault;
	struct error err;

	if (dir < 0)
		return NULL;
	if (vault_open(&vault, dir, &err) == 0)
		return &vault;
	log_line("%s; none can be stored or used", err.text);
	return NULL;
}

static void carry_records(struct audit *audit)
{
	cleanup_close int dir = open(LOCKED_LOG_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct error err;

	if (dir >= 0 && lock_carry_records(audit, dir, &err) < 0)
		log_line("keep the records of the time while the node was locked: %s", err.text);
}

static int start(struct audit *audit, struct error *err)
{
	int dir = open("/audit", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	pthread_t thread;
	int r;

	if (dir < 0)
		return fail(err, -errno, "open the audit directory: %m");
	if ((r = json_seed(err)) < 0)
		return r;
	if (audit_open(audit, dir, err) < 0)
		log_line("%s; until it can, only an operator's recovery commands are served",
			 err->text);
	carry_records(audit);
	pthread_barrier_init(&syncer_confined, NULL, 2);
	r = pthread_create(&thread, NULL, syncer, audit);
	if (r)
		return fail(err, -r, "start a thread: %s", strerror(r));
	pthread_barrier_wait(&syncer_confined);
	return confine_syscalls(broker_syscalls, ARRAY_LEN(broker_syscalls), err);
}

enum {
	POLL_CORE,
	POLL_LINKS,
	POLL_DEPOT,
	POLL_TENURES,
	POLL_BUILDS,
	POLL_OUTPUTS,
	POLL_GATEWAYS
};

/* Waits, and hears one message from each that has any. */
static void serve(struct broker *b, int wait_ms)
{
	struct gateway_link *gateways = b->gateways.at;
	uint32_t count = b->gateways.count;
	struct pollfd polls[POLL_GATEWAYS + GATEWAYS_MAX] = {
		[POLL_CORE] = { .fd = b->core_fd, .events = POLLIN },
		[POLL_LINKS] = { .fd = b->links.epoll, .events = POLLIN },
		[POLL_DEPOT] = { .fd = b->depot.fd, .events = POLLIN },
		[POLL_TENURES] = { .fd = b->volumes.epoll, .events = POLLIN },
		[POLL_BUILDS] = { .fd = b->builds.epoll, .events = POLLIN },
		[POLL_OUTPUTS] = { .fd = outputs_epoll(b), .events = POLLIN },
	};

	for (uint32_t i = 0; i < count; i++)
		polls[POLL_GATEWAYS + i] = (struct pollfd){
			.fd = gateways[i].fd, .events = gateways[i].await_room ? POLLOUT : POLLIN
		};
	poll(polls, POLL_GATEWAYS + count, wait_ms);
	if (polls[POLL_CORE].revents)
		broker_hear_core(b);
	for (uint32_t i = 0; i < count; i++) {
		const struct pollfd *polled = &polls[POLL_GATEWAYS + i];

		if (polled->revents && polled->events == POLLOUT)
			gateways[i].await_room = false;
		else if (polled->revents)
			broker_hear_gateway(b, &gateways[i]);
	}
	if (polls[POLL_LINKS].revents)
		links_hear(b);
	if (polls[POLL_DEPOT].revents)
		depot_link_hear(b);
	if (polls[POLL_TENURES].revents)
		tenures_hear(b);
	if (polls[POLL_BUILDS].revents)
		foremen_hear(b);
	if (polls[POLL_OUTPUTS].revents)
		outputs_hear(b);
}

int main(int argc, char **argv)
{
	static const struct core_msg serving = { .type = CORE_SERVING };
	static struct broker broker;
	static struct audit audit;
	struct error err;

	if (argc == 2 && strcmp(argv[1], "egress-ca") == 0)
		return egress_ca_job();
	log_init("kiln-broker");

	int state_dir = open(SECRETS_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct vault *vault = open_vault(state_dir);

	if (start(&audit, &err) < 0) {
		log_line("%s", err.text);
		return 1;
	}
	broker_init(&broker, SERVICE_FD_CORE, &audit);
	broker.vault = vault;
	broker.state_dir = state_dir;
	broker.policies = policies_open(state_dir);
	broker.broken |= !broker.policies;
	keys_load(&broker);
	approvals_load(&broker);
	drain_load(&broker);
	build_notes_load(&broker);
	outputs_open(&broker, openat(AT_FDCWD, "/output", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	broker.broken |= channel_send(SERVICE_FD_CORE, core_msg_fields, &serving, NULL) < 0;
	for (int wait_ms = -1; !broker.broken; wait_ms = broker_tend(&broker)) {
		serve(&broker, wait_ms);
		channel_wipe();
	}
	return 1;
}
