#include "init/net/timekeeping.h"

#include <fcntl.h>
#include <stdio.h>

#include "init/net/client.h"
#include "init/net/report.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/log.h"

#define RESOLV_CONF "/etc/resolv.conf"
/* ntpd says nothing until it has had some answers. */
#define PATIENCE_MS 120000

/* ntpd waits long after a failure, so it starts afresh whenever any of this changes. */
struct circumstances {
	bool reaches[FAMILIES];
	char servers[TIME_SERVERS_MAX][HOST_NAME_SIZE];
	char resolv_conf[RESOLVERS_MAX * (sizeof("nameserver \n") + INET6_ADDRSTRLEN)];
};

static void heard(struct client *c, const struct lease_msg *m);

static struct client client = { .kind = CLIENT_TIME, .title = "the time client", .heard = heard };
static struct circumstances present;
static uint64_t overdue_ms; /* NEVER while the servers answer */

static void heard(struct client *c, const struct lease_msg *m)
{
	(void)c;
	if (m->event == LEASE_HELD && overdue_ms != NEVER)
		log_line("the clock follows the time servers");
	overdue_ms = m->event == LEASE_HELD ? NEVER : 0;
}

static bool names_a_server(const struct network_config *network)
{
	struct ip ip;

	for (uint32_t i = 0; i < network->time_server_count; i++)
		if (ip_parse(network->time_servers[i], &ip) < 0)
			return true;
	return false;
}

static void survey(struct circumstances *c, const struct network_config *network,
		   const struct layout *layout, const struct kernel *k,
		   const struct network_status *status)
{
	memcpy(c->servers, network->time_servers, sizeof(c->servers));
	for (const struct address *a = k->addresses; a < k->addresses + k->address_count; a++)
		c->reaches[a->ip.family == AF_INET ? IPV4 : IPV6] |= address_is_usable(a, layout);
	for (uint32_t i = 0; i < status->resolver_count; i++) {
		size_t used = strlen(c->resolv_conf);

		snprintf(c->resolv_conf + used, sizeof(c->resolv_conf) - used, "nameserver %s\n",
			 ip_text(&status->resolvers[i]).text);
	}
}

/* Read-only, because the clients run as the same user. kiln-sts reads it too. */
static void write_resolv_conf(const char *text)
{
	unlink(RESOLV_CONF);

	int r = file_write(AT_FDCWD, RESOLV_CONF, span_text(text), 0444);

	if (r < 0)
		log_line("write the list of resolvers: %s", strerror(-r));
}

uint64_t timekeeping_tend(const struct network_config *network, const struct layout *layout,
			  const struct kernel *k, struct network_status *status)
{
	const char *argv[5 + 2 * TIME_SERVERS_MAX] = { "ntpd", "-n", "-S", CLIENT_HOOK };
	struct circumstances now = {};
	uint64_t now_ms = monotonic_ms();

	survey(&now, network, layout, k, status);
	if (memcmp(&now, &present, sizeof(now)) != 0) {
		client_stop(&client);
		write_resolv_conf(now.resolv_conf);
		present = now;
		overdue_ms = now_ms + PATIENCE_MS;
	}
	if (network->time_server_count == 0 || (!now.reaches[IPV4] && !now.reaches[IPV6]))
		return NEVER;
	for (uint32_t i = 0; i < network->time_server_count; i++) {
		argv[4 + 2 * i] = "-p";
		argv[5 + 2 * i] = network->time_servers[i];
	}

	uint64_t due_ms = client_keep_running(&client, argv, now_ms);

	if (now_ms < overdue_ms)
		return MIN(due_ms, overdue_ms);
	if (names_a_server(network) && !now.resolv_conf[0])
		report_problem(status, "DHCP gave no resolver for the time servers' names; add "
				       "\"resolvers\" to the configuration");
	else
		report_problem(
			status,
			"no time server answers; check \"time_servers\", the resolvers, and that UDP port 123 is open");
	return due_ms;
}
