/*
 * kiln-net: keeps the node's network and clock as the configuration says. It reads no packet: its
 * clients do, and it takes only addresses and numbers from them. After any event it compares what
 * the kernel has with what is wanted, so a change, a late card and its own restart are all one case.
 */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "init/net/change.h"
#include "init/net/client.h"
#include "init/net/converge.h"
#include "init/net/dhcp.h"
#include "init/net/fence.h"
#include "init/net/netlink.h"
#include "init/net/report.h"
#include "init/net/timekeeping.h"
#include "lib/clock.h"
#include "lib/config/node_config.h"
#include "lib/linux/link.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"

/* Between two turns, so that a flood of advertisements or leases cannot take a CPU. */
#define REST_MS 20
#define RETRY_MS 5000
/* Links take some seconds to come up, so only a problem that has lasted this long is logged. */
#define SETTLE_MS 8000

static struct node_config config;
static bool configured; /* until then, what an earlier kiln-net set up is left alone */
static uint32_t unanswered;
static struct core_msg told = { .type = CORE_NETWORK };
static uint64_t log_problem_ms = NEVER;

static void take_config(int file)
{
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX + 1);
	struct error err;
	int r = sealed_read(file, &text);

	if (r < 0)
		fail(&err, r, "%s", strerror(-r));
	if (r < 0 || node_config_parse(buf_span(&text), &config, &err) < 0)
		log_line("the network cannot use the configuration: %s", err.text);
	configured = true;
	unanswered++;
}

static int hear_core(void)
{
	static struct core_msg m;

	for (;;) {
		cleanup_fds struct channel_fds fds = { .count = 0 };
		int r = channel_receive(SERVICE_FD_CORE, core_msg_fields, &m, &fds);

		if (r < 0)
			return r == -EAGAIN ? 0 : r;
		if (m.type != CORE_CONFIG || fds.count != 1)
			return -EBADMSG;
		take_config(fds.fd[0]);
	}
}

static void log_new_addresses(const struct network_status *status)
{
	for (uint32_t i = 0; i < status->address_count; i++) {
		bool known = false;
		struct ip ip;

		for (uint32_t j = 0; j < told.network.address_count; j++)
			known |= memcmp(&status->addresses[i], &told.network.addresses[j],
					sizeof(status->addresses[i])) == 0;
		if (!known && ip_parse_prefixed(status->addresses[i].address, &ip) == 0 &&
		    !ip_is_link_local6(&ip))
			log_line("%s has the address %s; the node's port is %d",
				 status->addresses[i].interface, ip_text(&ip).text, NODE_PORT);
	}
}

static bool is_same(const struct network_status *a, const struct network_status *b)
{
	return strcmp(a->problem, b->problem) == 0 && a->address_count == b->address_count &&
	       memcmp(a->addresses, b->addresses, sizeof(a->addresses)) == 0 &&
	       a->resolver_count == b->resolver_count &&
	       memcmp(a->resolvers, b->resolvers, sizeof(a->resolvers)) == 0;
}

static int tell(const struct network_status *status)
{
	static bool ever;

	if (strcmp(status->problem, told.network.problem) != 0)
		log_problem_ms = status->problem[0] ? monotonic_ms() + SETTLE_MS : NEVER;
	if (monotonic_ms() >= log_problem_ms) {
		log_line("%s", status->problem);
		log_problem_ms = NEVER;
	}
	if (ever && is_same(status, &told.network))
		return 0;
	ever = true;
	log_new_addresses(status);
	memcpy(&told.network, status, sizeof(*status));
	return channel_send(SERVICE_FD_CORE, core_msg_fields, &told, NULL);
}

static int tend(uint64_t *due_ms)
{
	static const struct core_msg done = { .type = CORE_DONE, .done.type = CORE_CONFIG };
	static struct network_status status;
	static struct kernel kernel;
	static struct layout layout;
	static struct fence fence;
	struct error refusal;
	int r = converge(&config.network, &kernel, &layout, &refusal);

	*due_ms = 0;
	if (r < 0)
		return r == -EAGAIN ? 0 : r;
	report_make(&status, &layout, &kernel);
	report_resolvers(&status, &config.network, &layout);
	fence_plan(&fence, &config.egress, &kernel, &status);
	if ((r = fence_raise(&fence)) < 0)
		fail(&refusal, r, "set the routing rules for sandboxes: %s", strerror(-r));
	if (refusal.text[0])
		report_problem(&status, "%s", refusal.text);

	uint64_t retry_ms = refusal.text[0] ? monotonic_ms() + RETRY_MS : NEVER;
	uint64_t dhcp_ms = dhcp_tend(&layout, &kernel);
	uint64_t time_ms = timekeeping_tend(&config.network, &layout, &kernel, &status);

	for (r = tell(&status); r == 0 && unanswered > 0; unanswered--)
		r = channel_send(SERVICE_FD_CORE, core_msg_fields, &done, NULL);
	*due_ms = MIN(MIN(dhcp_ms, time_ms), MIN(retry_ms, log_problem_ms));
	return r;
}

static int serve(int changes, int children)
{
	static const struct core_msg serving = { .type = CORE_SERVING };
	int r = channel_send(SERVICE_FD_CORE, core_msg_fields, &serving, NULL);

	for (uint64_t due_ms = NEVER; r == 0; poll(NULL, 0, REST_MS)) {
		struct pollfd polls[3 + CLIENTS_MAX] = {
			{ .fd = SERVICE_FD_CORE, .events = POLLIN },
			{ .fd = changes, .events = POLLIN },
			{ .fd = children, .events = POLLIN },
		};
		uint64_t now_ms = monotonic_ms();
		struct signalfd_siginfo ended;

		poll(polls, 3 + clients_polls(polls + 3),
		     MIN(MAX(due_ms, now_ms) - now_ms, INT_MAX));
		(void)!read(children, &ended, sizeof(ended));
		netlink_drain(changes);
		clients_attend();
		r = hear_core();
		if (r == 0 && configured)
			r = tend(&due_ms);
	}
	return r;
}

static int run(struct error *err)
{
	sigset_t child_ended;
	int r;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, NULL);

	cleanup_close int children = signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC);

	if (children < 0 || fcntl(SERVICE_FD_CORE, F_SETFD, FD_CLOEXEC) < 0)
		return fail(err, -errno, "prepare for children: %m");

	cleanup_close int changes = netlink_watch();

	if ((r = changes) < 0 || (r = netlink_init()) < 0)
		return fail(err, r, "open a routing socket: %s", strerror(-r));
	if ((r = change_defaults(err)) < 0 || (r = link_up("lo", err)) < 0 ||
	    (r = confine_net(err)) < 0)
		return r;
	r = serve(changes, children);
	return fail(err, r, "talk to core and the kernel: %s", strerror(-r));
}

int main(void)
{
	struct error err;

	if (run(&err) != -EPIPE)
		log_line("the network cannot go on: %s", err.text);
	return 1;
}
