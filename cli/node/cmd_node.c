/* `kiln node reboot`, `poweroff` and `logs`. */
#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

/* Each request is a handshake and a record in the node's audit log. */
#define FOLLOW_EVERY_MS 2000
/* For a node's clock and ours to run apart. */
#define UPTIME_SLACK_MS 1000

static int order(const struct endpoint *endpoint, const char *path, struct error *err)
{
	cleanup_json json_t *nothing = json_object();
	cleanup_answer struct answer answer = {};
	int r = api_call(endpoint, "POST", path, nothing, API_WAIT_MS, &answer, err);

	if (r < 0 && r != -EKEYREJECTED && answer.sent && !answer.status)
		return fail(err, r, "%s. It may have obeyed all the same: see `kiln status`",
			    err->text);
	return r;
}

static int await_return(const struct endpoint *endpoint, uint64_t ordered_ms, uint32_t wait_s,
			struct error *err)
{
	fail(err, 0, "it has not gone down");
	while (api_pause(ordered_ms + wait_s * 1000ULL)) {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, err);
		const char *problem = json_text(answer.document, "problem");

		if (r < 0 && !api_may_recover(r, &answer))
			return r;
		if (r < 0 || json_count(answer.document, "uptime_ms") >
				     monotonic_ms() - ordered_ms + UPTIME_SLACK_MS)
			continue;
		if (problem[0])
			return fail(err, -EHOSTDOWN, "the node is back, but cannot start: %s",
				    problem);
		if (json_flag(answer.document, "ready"))
			return 0;
		if (json_flag(json_object_get(answer.document, "state"), "locked"))
			return fail(err, -ENOKEY,
				    "the node is back, and waits for `kiln node unlock`");
		fail(err, 0, "it is back, but not ready; see `kiln status`");
	}
	return fail(err, -ETIMEDOUT, "gave up waiting for the node: %s", err->text);
}

static int node_reboot(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	const char *dir = NULL;
	uint32_t wait_s = 0;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			dir = optarg;
		else
			wait_s = option_wait_s(argc, argv);
	}

	uint64_t ordered_ms = monotonic_ms();
	int r = endpoint_find(&endpoint, dir, err) ?: order(&endpoint, "/v1/node/reboot", err);

	if (r < 0)
		return r;
	show("%s is rebooting%s", endpoint.url,
	     wait_s ? "." : ". `kiln status` shows when it is back.");
	fflush(stdout);
	if (wait_s && (r = await_return(&endpoint, ordered_ms, wait_s, err)) == 0)
		show("It is ready again, after %llu s.",
		     (unsigned long long)(monotonic_ms() - ordered_ms) / 1000);
	return r;
}

static int node_poweroff(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	const char *dir = NULL;

	while (option_next(argc, argv))
		dir = optarg;

	int r = endpoint_find(&endpoint, dir, err) ?: order(&endpoint, "/v1/node/poweroff", err);

	if (r == 0)
		show("%s is powering off. Only its power switch or its provider can start it again.",
		     endpoint.url);
	return r;
}

/* Returns 1 if there may be more at once. */
static int print_page(const struct endpoint *endpoint, const char *boot, unsigned long long *after,
		      struct error *err)
{
	cleanup_json json_t *page = NULL;
	char path[96];

	snprintf(path, sizeof(path), "/v1/node/logs?boot=%s&after=%llu", boot, *after);

	int r = api_get(endpoint, path, API_WAIT_MS, &page, err);

	if (r < 0)
		return r;

	const json_t *lines = json_object_get(page, "lines");
	unsigned long long next = json_count(page, "next");
	bool advanced = next > *after;

	for (size_t i = 0; i < json_array_size(lines); i++) {
		text_put_harmless(stdout, json_span(json_array_get(lines, i)));
		putchar('\n');
	}
	*after = next;
	return advanced && json_array_size(lines) > 0;
}

static int node_logs(int argc, char **argv, struct error *err)
{
	struct pollfd reader_gone = { .fd = STDOUT_FILENO };
	bool follow = false, previous = false;
	unsigned long long after = 0;
	struct endpoint endpoint;
	const char *dir = NULL;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		follow |= option == 'f';
		previous |= option == 'p';
	}
	if (follow && previous)
		usage_error("the previous boot's log is over, so there is nothing to follow");

	int r = endpoint_find(&endpoint, dir, err);

	while (r >= 0) {
		r = print_page(&endpoint, previous ? "previous" : "current", &after, err);
		if (r < 0 || fflush(stdout) != 0 ||
		    (r == 0 && (!follow || poll(&reader_gone, 1, FOLLOW_EVERY_MS) > 0)))
			break;
	}
	return MIN(r, 0);
}

const struct command command_node_reboot = {
	.name = "node reboot",
	.summary = "reboot a node, ending its sandboxes",
	.help = "[--wait [T]] [--dir D]\n\n"
		"  --wait [T]          return when it is ready again (default: at most 30m)\n" PKI_DIR_HELP
		"\n  kiln node reboot --wait\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, WAIT_OPTION, OPTIONS_END },
	.run = node_reboot,
};

const struct command command_node_poweroff = {
	.name = "node poweroff",
	.summary = "power a node off, ending its sandboxes",
	.help = "[--dir D]\n\n" PKI_DIR_HELP "\n  kiln node poweroff\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.run = node_poweroff,
};

const struct command command_node_logs = {
	.name = "node logs",
	.summary = "print a node's log",
	.help = "[--follow | --previous] [--dir D]\n\n"
		"  -f, --follow        go on printing new lines, until the node goes down\n"
		"  --previous          the log of the boot before this one\n" PKI_DIR_HELP
		"\n  kiln node logs | tail\n" ENDPOINT_HELP,
	.short_options = "f",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "follow", no_argument, NULL, 'f' },
					    { "previous", no_argument, NULL, 'p' },
					    OPTIONS_END },
	.run = node_logs,
};
