/* `kiln fleet update`. */
#include <strings.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/crew.h"
#include "cli/node/node_update.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/update/system_status.h"

/* For a node to bake its templates and resume its sandboxes. */
#define HEALTHY_MS (15 * 60 * 1000)
/* For HAProxy's checks to notice. */
#define BALANCED_MS 30000

/* One that an operator has drained stays so. */
static bool await_health(struct member *m, bool *has_room)
{
	uint64_t end_ms = monotonic_ms() + HEALTHY_MS;
	struct error err;

	for (;;) {
		const char *health = member_health(m);

		*has_room = strcmp(health, "ok") == 0;
		if (*has_room || strcmp(health, "full") == 0)
			return true;

		bool is_draining = strcmp(health, "draining") == 0;

		fail(&err, 0, "%.20s", health);
		if (is_draining &&
		    api_ask(&m->api, "GET", "/v1/node/drain", NULL, API_TRY_MS,
			    &(struct error){}) == 0 &&
		    json_flag(m->api.reply.document, "ordered"))
			return true;
		if (strcmp(err.text, "failing") == 0 || strcmp(err.text, "locked") == 0 ||
		    !api_pause(end_ms))
			return member_missed(m, "it has the update, and its health is \"%s\"",
					     err.text);
	}
}

/* Else the next drain could leave HAProxy with no node that it knows to have room. */
static void await_balancer(const struct crew *crew, const struct member *m)
{
	uint64_t end_ms = monotonic_ms() + BALANCED_MS;
	struct endpoint any = m->endpoint;
	struct error unused;

	fleet_aim(&any, crew->fleet, NULL);
	do {
		for (size_t i = 0; i < crew->count; i++) {
			cleanup_json json_t *node = NULL;

			if (api_get(&any, "/v1/node", API_TRY_MS, &node, &unused) == 0 &&
			    strcasecmp(json_text(node, "name"), m->name) == 0)
				return;
		}
	} while (api_pause(end_ms));
	say("%s: it is healthy, but was not reached by the fleet's name; going on", m->name);
}

static bool update_one(const struct crew *crew, struct member *m, const char *path,
		       const struct node_update_options *options)
{
	struct error err;
	bool has_room;

	say("%s: updating", m->name);

	int r = node_update(&m->endpoint, path, options, &err);

	if (r < 0)
		return member_missed(m, "%s", err.text);
	if (!await_health(m, &has_room))
		return false;
	if (r > 0) {
		say("%s: has it already", m->name);
		return true;
	}
	member_changed(m, "updated");
	if (has_room)
		await_balancer(crew, m);
	return true;
}

static bool is_due(const struct member *m, const json_t *skipped)
{
	const json_t *name;

	json_for_each(name, skipped)
		if (strcasecmp(json_string_value(name), m->name) == 0)
			return false;
	return !m->node->retiring;
}

static void update_all(struct crew *crew, const json_t *skipped, const char *path,
		       const struct node_update_options *options)
{
	const struct member *failed = NULL;

	/* A fleet that is a node short already should not lose another. */
	crew_for_each(m, crew)
		if (is_due(m, skipped) && !member_greet(m))
			failed = m;
	crew_for_each(m, crew) {
		if (!is_due(m, skipped) || m->lost)
			continue;
		if (failed)
			member_missed(m, "left as it was, because of %s", failed->name);
		else if (!update_one(crew, m, path, options))
			failed = m;
	}
}

static int fleet_update(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *skipped = json_array();
	struct node_update_options options = {};
	cleanup_crew struct crew crew = {};
	const char *dir = NULL;
	bool as_json = false;
	const json_t *name;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		as_json |= option == 'j';
		options.force |= option == 'f';
		options.older = option == 'o' ? optarg : options.older;
		options.key_file = option == 'k' ? optarg : options.key_file;
		if (option == 'D')
			options.drain_s = option_seconds("--drain-time", 1, UPDATE_WAIT_MAX_S);
		else if (option == 'T')
			options.trial_s = option_seconds("--trial-time", UPDATE_TRIAL_MIN_S,
							 UPDATE_WAIT_MAX_S);
		else if (option == 's' && json_array_append_new(skipped, argument_text(optarg)) < 0)
			return fail(err, -ENOMEM, "out of memory");
	}

	const char *path = option_operand("give the update's file");

	if (strcmp(path, "-") == 0 || (options.key_file && strcmp(options.key_file, "-") == 0))
		usage_error("each node needs the files anew, so neither can be standard input");

	int r = crew_open(&crew, dir, as_json, err);

	if (r < 0)
		return r;
	json_for_each(name, skipped)
		if (!crew_member(&crew, json_string_value(name)))
			return fail(err, -ENOENT, "--skip: %s has no node \"%s\"", fleet_path(),
				    json_string_value(name));
	update_all(&crew, skipped, path, &options);
	return crew_report(&crew, as_json, "mend the first, or --skip it, and run this again");
}

const struct command command_fleet_update = {
	.name = "fleet update",
	.summary = "update one node after another, and stop at the first failure",
	.help = "[OPTION]... FILE\n\n"
		"It begins only if every node answers, passes over those that have the update or are\n"
		"retiring, and waits for each to be healthy before it drains the next.\n\n"
		"  --skip NODE         leave that one out; may be repeated\n"
		"  --key-file F, --older VERSION, --force, --drain-time TIME, --trial-time TIME\n"
		"                      as for `kiln node update`\n"
		"  --json              print each node's changes and problems\n" CREW_HELP
		"\n  kiln fleet update --fleet fleet.yaml kiln.update\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "skip", required_argument, NULL, 's' },
					    { "key-file", required_argument, NULL, 'k' },
					    { "older", required_argument, NULL, 'o' },
					    { "force", no_argument, NULL, 'f' },
					    { "drain-time", required_argument, NULL, 'D' },
					    { "trial-time", required_argument, NULL, 'T' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = fleet_update,
};
