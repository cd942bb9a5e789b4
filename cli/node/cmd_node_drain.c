#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/node/drain_text.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

static bool is_settled(const json_t *node)
{
	return json_flag(node, "draining") ? json_flag(node, "drained") :
					     json_count(node, "to_resume") == 0;
}

/* The status is asked for, as the drain's own route leaves a record each time. */
static int await_settled(const struct endpoint *endpoint, uint32_t wait_s, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + wait_s * 1000ULL;

	do {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, err);

		if (r < 0 ? !api_may_recover(r, &answer) : is_settled(answer.document))
			return r;
	} while (api_pause(end_ms));
	return 0;
}

static void show_drain(const json_t *drain)
{
	unsigned long long paused = json_count(drain, "to_resume");

	if (json_flag(drain, "drained"))
		show("The node is drained, and has paused %llu. `kiln node drain --end` resumes them.",
		     paused);
	else if (json_flag(drain, "draining"))
		show("The node is draining, and still has %s.", drain_running_text(drain).text);
	else if (paused > 0)
		show("The node takes work, and has %llu to resume.", paused);
	else
		show("The node takes work, and has %s.", drain_running_text(drain).text);
	drain_put_obstacles(stdout, drain);
}

static int node_drain(int argc, char **argv, struct error *err)
{
	cleanup_answer struct answer answer = {};
	bool ends = false, checks = false, as_json = false;
	struct endpoint endpoint;
	const char *dir = NULL;
	uint32_t wait_s = 0;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		wait_s = option == 'w' ? option_wait_s(argc, argv) : wait_s;
		ends |= option == 'e';
		checks |= option == 'c';
		as_json |= option == 'j';
	}
	if (ends && checks)
		usage_error("give --end or --check, not both");

	cleanup_json json_t *nothing = checks || ends ? NULL : json_object();
	const char *method = checks ? "GET" : ends ? "DELETE" : "POST";
	int r = endpoint_find(&endpoint, dir, err) ?:
			api_call(&endpoint, method, DRAIN_PATH, nothing, API_WAIT_MS, &answer, err);

	if (r == 0 && wait_s && !is_settled(answer.document)) {
		drain_put_obstacles(stderr, answer.document);
		json_decref(answer.document);
		answer.document = NULL;
		r = await_settled(&endpoint, wait_s, err) ?:
			    api_get(&endpoint, DRAIN_PATH, API_WAIT_MS, &answer.document, err);
	}
	if (r < 0)
		return r;
	if (as_json)
		show_json(answer.document, false);
	else
		show_drain(answer.document);
	if (wait_s && !is_settled(answer.document))
		return fail(err, -ETIMEDOUT, "gave up waiting; the node goes on by itself");
	return 0;
}

const struct command command_node_drain = {
	.name = "node drain",
	.summary = "have a node take no new work, and pause its sandboxes",
	.help = "[--end | --check] [--wait [T]] [--json] [--dir D]\n\n"
		"  --end               take work again, and resume what the drain has paused\n"
		"  --check             change nothing; say what runs, and what could not be paused\n"
		"  --wait [T]          return when nothing runs, or all is resumed (default: at most 30m)\n"
		"  --json              print the node's own answer\n" PKI_DIR_HELP "\n"
		"Runs and builds are left to finish. A drain outlasts a reboot.\n"
		"\n  kiln node drain --wait\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    WAIT_OPTION,
					    { "end", no_argument, NULL, 'e' },
					    { "check", no_argument, NULL, 'c' },
					    JSON_OPTION,
					    OPTIONS_END },
	.run = node_drain,
};
