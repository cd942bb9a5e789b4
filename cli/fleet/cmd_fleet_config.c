#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/haproxy.h"

#define DEFAULT_CA "/etc/haproxy/kiln-ca.pem"
#define DEFAULT_MONITOR "/etc/haproxy/kiln-monitor.pem"

static int fleet_config(int argc, char **argv, struct error *err)
{
	struct haproxy_wishes wishes = { .ca = DEFAULT_CA, .monitor = DEFAULT_MONITOR };
	const struct fleet *fleet;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'l')
			wishes.listen = optarg;
		else if (option == 'c')
			wishes.ca = optarg;
		else if (option == 'm')
			wishes.monitor = optarg;
		else
			wishes.user = optarg;
	}
	return fleet_find(&fleet, err) ?: haproxy_write(stdout, fleet, &wishes, err);
}

const struct command command_fleet_config = {
	.name = "fleet config",
	.summary = "print HAProxy's configuration for a fleet",
	.help = "[OPTION]...\n\n"
		"The paths are those on HAProxy's machine. It asks no node.\n\n"
		"  --ca FILE       the nodes' CA (default: " DEFAULT_CA ")\n"
		"  --monitor FILE  a certificate of the role monitor, and then its key, for the\n"
		"                  health checks (default: " DEFAULT_MONITOR ")\n"
		"  --listen ADDR   default: every address, at the fleet file's port\n"
		"  --user NAME     the account and group to change to, if root starts it\n"
		"\n  kiln fleet config --fleet fleet.yaml >haproxy.cfg\n" FLEET_HELP,
	.options = (const struct option[]){ { "ca", required_argument, NULL, 'c' },
					    { "monitor", required_argument, NULL, 'm' },
					    { "listen", required_argument, NULL, 'l' },
					    { "user", required_argument, NULL, 'u' },
					    OPTIONS_END },
	.run = fleet_config,
};
