/*
 * kiln-egress makes one sandbox's connections and look-ups. Core starts it in a jail on the node's
 * network, with the descriptors of enum egress_fd. It trusts neither the guest, its vmm nor a server.
 */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/msg/core_msg.h"
#include "supervisor/egress/address.h"
#include "supervisor/egress/egress.h"
#include "supervisor/egress/veil.h"

#define DNS_PORT 53

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	/* The loop. */
	ALLOW(epoll_pwait),
	ALLOW(epoll_ctl),
	ALLOW(poll),
	/* Servers and resolvers. Binding tells the node's own addresses; nothing can listen. */
	ALLOW_IF(socket, 0, UINT32_MAX, AF_INET),
	ALLOW_IF(socket, 0, UINT32_MAX, AF_INET6),
	ALLOW(bind),
	ALLOW(connect),
	ALLOW(getsockopt),
	ALLOW_IOCTL(SIOCOUTQ),
	ALLOW(recvfrom),
	ALLOW(shutdown),
	ALLOW(close),
	/* None of these names a card, which would pass over the node's routing rules. */
	ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_KEEPALIVE),
	ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_LINGER),
	ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_RCVBUF),
	ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_SNDBUF),
	ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_KEEPIDLE),
	ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_KEEPINTVL),
	ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_NODELAY),
	ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_WINDOW_CLAMP),
	/* Core, the broker, the hatch and the log. */
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	ALLOW(pread64),
	ALLOW(write),
	/* Queries' ids. mbedtls's generator also checks that it has not been forked. */
	ALLOW(getrandom),
	ALLOW(getpid),
};

static int start(struct error *err)
{
	const struct egress_setup setup = {
		.core_fd = SERVICE_FD_CORE,
		.hatch_fd = EGRESS_FD_HATCH,
		.ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED,
			       EGRESS_FD_LEDGER, 0),
		.resolver_port = DNS_PORT,
		.is_own = address_is_own,
	};

	if (setup.ledger == MAP_FAILED)
		return fail(err, -errno, "map the ledger: %m");
	close(EGRESS_FD_LEDGER);
	if (veils_init(EGRESS_FD_ROOTS, err) < 0 || loop_init(err) < 0 ||
	    egress_init(&setup, err) < 0)
		return -1;
	return confine_syscalls(syscalls, ARRAY_LEN(syscalls), err);
}

int main(void)
{
	struct error err;

	log_init("kiln-egress");
	if (start(&err) < 0) {
		log_line("%s", err.text);
		return EXIT_FAILURE;
	}
	while (!egress.ended)
		loop_turn(NEVER);
	return egress.hatch.hung_up ? EXIT_SUCCESS : EXIT_FAILURE;
}
