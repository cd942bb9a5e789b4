#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>

#include "cli/api/asking.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/local/draft.h"
#include "cli/local/temp_file.h"
#include "cli/terminal/text.h"
#include "cli/tunnel/client.h"
#include "cli/tunnel/pool.h"
#include "cli/tunnel/service.h"
#include "lib/file.h"

#define URL_SIZE 128
#ifdef __APPLE__
#define OPENER "open"
#define HAS_DESKTOP (!getenv("SSH_CONNECTION"))
#else
#define OPENER "xdg-open"
#define HAS_DESKTOP (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY"))
#endif

static struct service service = { .listener.ip = { AF_INET, 32, { 127, 0, 0, 1 } },
				  .stops_at_once = true };
static struct rules rules = { .domain = "localhost", .local = true, .console = true };
static struct endpoint node;

static void on_client(struct listener *listener, int fd, const char *address)
{
	(void)listener;
	clients_accept(fd, address);
}

/* Nobody answers their own request, so a dev node has a second operator for this page. */
static void become_dev_console(struct endpoint *endpoint)
{
	char *name = strrchr(endpoint->cert, '/');
	struct endpoint other = *endpoint;

	if (!name || strcmp(name + 1, DEV_CLIENT_CERT) != 0)
		return;

	int len = (int)(name - endpoint->cert);

	snprintf(other.cert, sizeof(other.cert), "%.*s/" DEV_CONSOLE_CERT, len, endpoint->cert);
	snprintf(other.key, sizeof(other.key), "%.*s/" DEV_CONSOLE_KEY, len, endpoint->cert);
	if (access(other.cert, R_OK) == 0)
		*endpoint = other;
}

/* The page lives on a node's status, metrics and audit log, which a fleet does not merge. */
static void pick_first_node(struct endpoint *endpoint)
{
	const struct fleet *fleet = endpoint->fleet;

	fleet_aim(endpoint, fleet, &fleet->nodes[0]);
	say("the console shows one node, and not the fleet: this is %s, the first in %s; "
	    "--node NAME picks another",
	    fleet->nodes[0].name, fleet_path());
}

/* Other users can read a command line, so the browser gets the address from a private file. */
static void open_browser(const char *url, char path[PATH_MAX])
{
	char page[2 * URL_SIZE];
	pid_t child;

	snprintf(path, PATH_MAX, "%s/kiln-console-%s.html", temp_base("/tmp"),
		 strchr(draft_name().text, '-') + 1);
	snprintf(page, sizeof(page), "<meta http-equiv=refresh content=\"0;url=%s\">\n", url);

	cleanup_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		path[0] = '\0';
	if (fd < 0 || write_all(fd, page, strlen(page)) < 0 ||
	    posix_spawnp(&child, OPENER, NULL, NULL, (char *[]){ OPENER, path, NULL }, environ) !=
		    0)
		say("cannot start a browser with " OPENER "; open that address yourself");
}

static int console(int argc, char **argv, struct error *err)
{
	bool opens = HAS_DESKTOP;
	char url[URL_SIZE], path[PATH_MAX] = "";

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'p')
			service.listener.port = option_number("--port", 1, UINT16_MAX);
		rules.previews |= option == 'v';
		opens &= option != 'n';
	}
	/* The tunnel would lend the page all of the certificate's authority. */
	if (asking_key())
		usage_error("the console needs a certificate's authority; unset KILN_API_KEY");
	clients_open(&rules, &service.server, false);

	int r = api_key_random(&rules.key, err) ?: endpoint_find(&node, NULL, err);

	if (r < 0)
		return r;
	if (node.fleet)
		pick_first_node(&node);
	become_dev_console(&node);
	r = pool_open(&node, err) ?: listener_open(&service.listener, on_client, err);
	if (r < 0)
		return r;
	snprintf(url, sizeof(url), "http://%s/#key=%s", listener_text(&service.listener).text,
		 rules.key.text);
	show("%s", url);
	fflush(stdout);
	say("whoever opens that address acts as you on %s; Ctrl-C ends it", node.url);
	if (opens)
		open_browser(url, path);
	r = service_hold_signals(err) ?: service_run(&service);
	if (path[0])
		unlink(path);
	return r;
}

const struct command command_console = {
	.name = "console",
	.summary = "open a web page with the pool, sandboxes, tasks, refusals and approvals",
	.help = "[OPTION]...\n\n"
		"  --port PORT  on 127.0.0.1 (default: a free one)\n"
		"  --no-open    only print the address\n"
		"  --previews   also serve sandboxes' own pages, at <port>-<id>.localhost, to anybody\n"
		"               on this machine who knows the id\n\n"
		"It serves until Ctrl-C. The address holds a key that lasts as long. Of a fleet it\n"
		"shows one node: that of --node, or else the first.\n\n"
		"  kiln console\n"
		"  ssh -L 7000:127.0.0.1:7000 HOST kiln console --port 7000\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "port", required_argument, NULL, 'p' },
					    { "no-open", no_argument, NULL, 'n' },
					    { "previews", no_argument, NULL, 'v' },
					    OPTIONS_END },
	.run = console,
};
