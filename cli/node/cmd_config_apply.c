/* The node puts a configuration on trial, and keeps it only if a new connection confirms it. */
#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/node/config_file.h"
#include "cli/node/dev_ceiling.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/sha256.h"

#define ROUTE "/v1/node/config"
#define REVERT_DEFAULT_S 60
#define REVERT_MIN_S 5
#define REVERT_MAX_S 3600
/* A change can have the node copy its state to another disk. */
#define IN_FORCE_WAIT_MS (6ULL * 60 * 60 * 1000)
/* For a node that has reverted to get its old address back. */
#define RETURN_WAIT_MS 60000

struct change {
	const char *path;
	const char *dir;
	const char *url;
	uint32_t revert_after_s;
	bool dry_run;
	struct endpoint before, after;
	char id[DIGEST_SIZE];
	bool acknowledged; /* else the reply was lost */
	bool reboot_needed;
};

static void read_options(struct change *change, int argc, char **argv)
{
	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			change->dir = optarg;
		else if (option == 'u')
			change->url = optarg;
		else if (option == 'n')
			change->dry_run = true;
		else
			change->revert_after_s = option_seconds("--revert-after", REVERT_MIN_S,
								REVERT_MAX_S);
	}
	change->path = option_operand("name the file to apply");
	if (change->url && endpoint_parse_address(&change->after, change->url) < 0)
		usage_error("--url must look like https://HOST:PORT, not \"%s\"", change->url);
}

static int check_new_name(struct change *change, struct error *err)
{
	cleanup_answer struct answer answer = {};

	change->after = change->before;
	if (!change->url)
		return 0;
	endpoint_parse_address(&change->after, change->url);
	change->after.url_from = "--url";

	int r = api_call(&change->before, "GET", "/v1/node", NULL, API_WAIT_MS, &answer, err);

	if (r < 0)
		return r;
	if (!endpoint_named_in(&change->after, &answer.node))
		return fail(err, -EINVAL,
			    "the node's certificate does not name %s, so you could not confirm the "
			    "change there; first run `kiln pki renew --node --name %s`",
			    change->after.host, change->after.host);
	memcpy(change->after.pin, answer.node.fingerprint, sizeof(change->after.pin));
	return 0;
}

static int propose(struct change *change, struct span text, struct error *err)
{
	cleanup_json json_t *body = json_pack("{s:s%,s:i,s:b}", "config", text.data, text.len,
					      "revert_after_s", change->revert_after_s, "dry_run",
					      change->dry_run);
	cleanup_answer struct answer answer = {};
	int r = body ? api_call(&change->before, "PUT", ROUTE, body, API_WAIT_MS, &answer, err) :
		       fail(err, -ENOMEM, "out of memory");

	if (r == -EREMOTEIO && answer.status == HTTP_STATUS_BAD_REQUEST) {
		char prefix[PATH_MAX];

		snprintf(prefix, sizeof(prefix), "%s: ", change->path);
		text_put_lines(stderr, prefix, span_text(json_text(answer.document, "message")));
		return fail(err, r, "the node refused %s, and nothing has changed", change->path);
	}
	/* A change of address can overtake the reply. */
	if (r < 0 && answer.sent && !answer.status && r != -EKEYREJECTED && !change->dry_run) {
		say("no reply came; the node may have taken the change all the same");
		return 0;
	}
	change->acknowledged = r == 0;
	change->reboot_needed = json_flag(answer.document, "reboot_needed");
	return r;
}

/* -ECANCELED if the node says that it is not on trial, and -ETIMEDOUT if it says nothing of use. */
static int confirm(const struct change *change, struct error *err)
{
	cleanup_json json_t *body = json_pack("{s:s}", "id", change->id);
	uint64_t trial_ms = change->revert_after_s * 1000ULL, end_ms = monotonic_ms() + trial_ms;
	uint64_t last_ms = end_ms + IN_FORCE_WAIT_MS;

	do {
		cleanup_answer struct answer answer = {};
		int r = api_call(&change->after, "POST", ROUTE "/confirm", body, API_TRY_MS,
				 &answer, err);

		if (r == 0)
			return 0;
		if (answer.status == HTTP_STATUS_CONFLICT)
			return fail(err, -ECANCELED, "the change was not kept: %s",
				    json_text(answer.document, "message"));
		/* The node's own count starts only once the change is in force. */
		if (answer.status == HTTP_STATUS_SERVICE_UNAVAILABLE)
			end_ms = MIN(monotonic_ms() + trial_ms, last_ms);
	} while (api_pause(end_ms));
	return -ETIMEDOUT;
}

/* The reply to a confirmation can be lost too, so only the node knows how the trial ended. */
static int learn_outcome(const struct change *change, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + RETURN_WAIT_MS;

	say("could not confirm the change: %s", err->text);
	say("waiting for the node to revert, at %s", change->before.url);
	for (unsigned int turn = 0; turn == 0 || api_pause(end_ms); turn++) {
		const struct endpoint *where = turn % 2 ? &change->after : &change->before;
		cleanup_json json_t *answer = NULL;

		if (api_get(where, ROUTE, API_TRY_MS, &answer, err) < 0 ||
		    json_flag(answer, "on_trial"))
			continue;
		if (strcmp(json_text(answer, "id"), change->id) == 0)
			return 0;
		return fail(
			err, -ECANCELED,
			"the change was not kept: the node has reverted, and answers at %s. If the "
			"file moves it to another address, give that with --url; if it needs longer, "
			"raise --revert-after",
			where->url);
	}
	return fail(
		err, -ETIMEDOUT,
		"the node does not answer, so the outcome is unknown. Unless a confirmation got "
		"through, it has reverted by itself; see `kiln config show`, or its console");
}

static void show_kept(struct change *change)
{
	cleanup_json json_t *node = NULL;
	struct error ignored;

	if (!change->acknowledged &&
	    api_get(&change->after, "/v1/node", API_WAIT_MS, &node, &ignored) == 0)
		change->reboot_needed = json_flag(json_object_get(node, "config"), "reboot_needed");
	show("The change was kept: %s is confirmed, and outlasts a reboot.", change->path);
	if (strcmp(change->before.url, change->after.url) != 0) {
		show("The node has moved:");
		show("  export KILN_URL=%s", text_quoted(change->after.url).text);
	}
	if (change->reboot_needed)
		show("Part of it needs a reboot to take effect. Next: kiln node reboot");
}

static int config_apply(int argc, char **argv, struct error *err)
{
	cleanup_buf struct buf text = CONFIG_TEXT_INIT;
	struct change change = { .revert_after_s = REVERT_DEFAULT_S };

	read_options(&change, argc, argv);

	int r = config_file_check(change.path, &text, err);

	if (r < 0)
		return r;
	config_file_warn(change.path, buf_span(&text));
	sha256_of(buf_span(&text), change.id);
	r = endpoint_find(&change.before, change.dir, err);
	r = r ?: check_new_name(&change, err);
	r = r ?: propose(&change, buf_span(&text), err);
	if (r < 0)
		return r;
	dev_ceiling_warn(&change.before, buf_span(&text));
	if (change.dry_run) {
		show("The node would take %s%s. Nothing has changed.", change.path,
		     change.reboot_needed ? ", and then need a reboot" : "");
		return 0;
	}
	say("confirming at %s; without that the node reverts in %u s", change.after.url,
	    change.revert_after_s);
	r = confirm(&change, err);
	if (r == -ETIMEDOUT)
		r = learn_outcome(&change, err);
	if (r == 0)
		show_kept(&change);
	return r;
}

const struct command command_config_apply = {
	.name = "config apply",
	.summary = "change a live node, which reverts if you can no longer reach it",
	.help = "FILE [OPTION]...\n\n"
		"  --revert-after T    how long the node waits to be reached: 5s to 1h (default: 60s)\n"
		"  --url URL           where it will be, if the file changes its address\n"
		"  --dry-run           only ask the node whether it would take the file\n" PKI_DIR_HELP
		"\nThe exit status is 0 only if the change was kept.\n"
		"\n  kiln config apply kiln.yaml\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "revert-after", required_argument, NULL, 'r' },
					    { "url", required_argument, NULL, 'u' },
					    { "dry-run", no_argument, NULL, 'n' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = config_apply,
};
