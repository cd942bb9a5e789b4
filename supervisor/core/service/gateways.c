#include "supervisor/core/service/gateways.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "lib/linux/sealed.h"
#include "supervisor/core/core.h"
#include "supervisor/core/jail/memory_split.h"

#define BACKLOG 4096

static int listener = -1, tally = -1;
static uint32_t wanted = 1, links_made;
static uint64_t budget_bytes; /* 0 until there is a plan */
static const struct channel_fds *trust;

#define for_each_gateway(s) for (struct service *s = core.gateways; s < core.gateways + wanted; s++)

static void link_to_broker(struct service *s)
{
	static struct core_msg m = { .type = CORE_LINK };

	m.link = (links_made * GATEWAYS_MAX + s->index) % LINK_NUMBERS;
	links_made += service_link(s, &m, &core.broker, &m);
}

void gateways_link(void)
{
	for_each_gateway(s)
		link_to_broker(s);
}

static void send_trust(struct service *s)
{
	static const struct core_msg m = { .type = CORE_TRUST };

	service_send(s, &m, trust);
}

void gateways_trust(const struct channel_fds *fds)
{
	trust = fds;
	for_each_gateway(s)
		send_trust(s);
}

static void send_budget(struct service *s)
{
	static struct core_msg m = { .type = CORE_BUDGET };

	m.budget_bytes = budget_bytes;
	if (budget_bytes > 0)
		service_send(s, &m, NULL);
}

void gateways_want(uint32_t count, uint64_t node_bytes)
{
	wanted = MAX(wanted, count);
	budget_bytes = memory_for_gateway(node_bytes, wanted);
	for_each_gateway(s)
		send_budget(s);
}

uint64_t gateways_tend(uint64_t now_ms)
{
	uint64_t next_ms = NEVER;

	for_each_gateway(s) {
		s->wanted = trust != NULL;

		uint64_t due_ms = service_tend(s, now_ms);

		next_ms = MIN(next_ms, due_ms);
	}
	return next_ms;
}

/* It can accept on the listener that it is given, and reach nothing by itself. */
static void describe(struct jail *jail)
{
	static const char *const argv[] = { "/sbin/kiln-gateway", NULL };

	jail->argv = argv;
	jail->user = USER_GATEWAY;
	jail->expendable = true;
	jail->fds[GATEWAY_FD_LISTEN] = listener;
	jail->fds[GATEWAY_FD_TALLY] = tally;
}

static bool heard(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	(void)fds;
	if (m->type != CORE_SERVING)
		return false;
	send_budget(s);
	send_trust(s);
	link_to_broker(s);
	return true;
}

int gateways_init(struct error *err)
{
	static const struct service_kind kind = {
		.name = "gateway",
		.memory_bytes = GATEWAY_MEMORY_BYTES,
		.tasks = 4,
		.describe = describe,
		.heard = heard,
	};
	/* IPv4 clients reach it too. */
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(NODE_PORT) };

	for (uint32_t i = 0; i < GATEWAYS_MAX; i++) {
		core.gateways[i] = (struct service)SERVICE_INIT(&kind);
		core.gateways[i].index = i;
	}
	tally = sealed_new_writable("tally", GATEWAY_TALLY_BYTES);
	if (tally < 0)
		return fail(err, tally, "make the gateways' tally: %s", strerror(-tally));
	listener = socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener < 0 ||
	    setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) < 0 ||
	    bind(listener, (struct sockaddr *)&any, sizeof(any)) < 0 ||
	    listen(listener, BACKLOG) < 0)
		return fail(err, -errno, "listen on port %d: %m", NODE_PORT);
	return 0;
}
