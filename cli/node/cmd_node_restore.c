/* `kiln node restore`. */
#include <fcntl.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/items.h"
#include "cli/node/backup_dir.h"
#include "cli/node/backup_job.h"
#include "cli/pki/revocation.h"
#include "cli/terminal/text.h"
#include "lib/policy/policy.h"

static int restore_revocations(struct member *m, const json_t *list, struct error *err)
{
	cleanup_json json_t *had = NULL;
	int r = member_list(m, &(struct route){ ROUTE_REVOCATIONS }, "revocations", &had, err);
	const json_t *one, *other;

	json_for_each(one, json_object_get(list, "revocations")) {
		const char *issuer = json_text(one, "issuer");
		bool is_there = false;

		json_for_each(other, had)
			is_there |= json_equal(one, other);
		if (r == 0 && !is_there)
			r = member_ask(m, "POST", ROUTE_REVOCATIONS,
				       json_pack("{s:s,s:s*}", "serial", json_text(one, "serial"),
						 "issuer", issuer[0] ? issuer : NULL),
				       err);
	}
	return r;
}

/* Each round takes those whose parents have had their turn. */
static void restore_keys(struct member *m, const json_t *keys)
{
	cleanup_json json_t *done = json_pack("{s:i}", "", -1);
	const json_t *key;
	struct error err;

	for (int depth = 0; depth < KEY_DEPTH_MAX; depth++) {
		json_for_each(key, keys) {
			const json_t *above = json_object_get(done, json_text(key, "parent"));
			const char *id = json_text(key, "id");

			if (!above || json_integer_value(above) != depth - 1 || m->lost)
				continue;
			if (member_ask(m, "PUT", route_named("/v1/keys", id, "").text,
				       json_pack("{s:s}", "record", json_text(key, "record")),
				       &err) == 0)
				json_object_set_new(done, id, json_integer(depth));
			/* It has expired, or been revoked. */
			else if (!reply_refused_as(&m->api.reply, "conflict"))
				member_missed(m, "the key %s: %s", id, err.text);
		}
	}
}

static void restore_item(struct backup_job *job, const struct path *list, const json_t *item)
{
	const char *name = json_text(item, "file");
	struct error err;

	if (!item_has_id(item) || !backup_name_is_sound(name)) {
		member_missed(&job->node, "%s has no sound id or file in the list",
			      item_words(item).text);
		return;
	}

	struct route route = route_for_tenant(route_named(ROUTE_ITEMS, json_text(item, "item"), ""),
					      json_text(item, "tenant"));
	struct path path = backup_archive_path(list, name);
	cleanup_close int fd = open(path.text, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		member_missed(&job->node, "cannot read %s: %m", path.text);
	else if (backup_job_transfer(job, &route, path.text, fd, true, &err) < 0)
		member_missed(&job->node, "%s: %s", item_words(item).text, err.text);
	else
		job->copied++;
}

static bool is_picked(const json_t *item, const char *tenant, const char *only)
{
	return (!tenant || strcmp(json_text(item, "tenant"), tenant) == 0) &&
	       (!only || strcmp(json_text(item, "id"), only) == 0 ||
		strcmp(json_text(item, "name"), only) == 0);
}

static int restore_items(struct backup_job *job, const struct path *path, const json_t *list,
			 const char *tenant, const char *only, struct error *err)
{
	static const char *const order[] = { "volume", "checkpoint", "sandbox" };
	cleanup_json json_t *had = NULL, *ids = json_object();
	int r = member_list(&job->node, &(struct route){ ROUTE_ITEMS }, "items", &had, err);
	bool any = false;
	const json_t *item;

	json_for_each(item, had)
		json_object_set(ids, json_text(item, "id"), json_object_get(item, "tenant"));
	for (size_t kind = 0; r == 0 && kind < ARRAY_LEN(order); kind++) {
		json_for_each(item, json_object_get(list, "items")) {
			if (!item_is(item, order[kind]) || !is_picked(item, tenant, only))
				continue;
			any = true;
			if (json_equal(json_object_get(ids, json_text(item, "id")),
				       json_object_get(item, "tenant")))
				job->unchanged++;
			else
				restore_item(job, path, item);
		}
	}
	if (r == 0 && !any && (tenant || only))
		return fail(err, -ENOENT, "%s has no such sandbox, checkpoint or volume",
			    path->text);
	return r;
}

/* The newest backup may be one that failed in part. */
static void report_gaps(struct member *m, const json_t *list, bool is_wanted_whole)
{
	const json_t *problem;

	json_for_each(problem, json_object_get(list, "problems")) {
		const char *text = json_string_value(problem) ?: "";

		if (is_wanted_whole)
			member_missed(m, "this backup lacks what an older one may have: %s", text);
		else
			say("this backup lacks what an older one may have: %s", text);
	}
}

static int node_restore(int argc, char **argv, struct error *err)
{
	const char *pki = NULL, *tenant = NULL, *only = NULL;
	bool as_json = false, with_keys = false;
	cleanup_json json_t *list = NULL;
	cleanup_backup_job struct backup_job job = {};
	struct path path;

	for (int option; (option = option_next(argc, argv));) {
		pki = option == 'd' ? optarg : pki;
		tenant = option == 'T' ? optarg : tenant;
		only = option == 'o' ? optarg : only;
		as_json |= option == 'j';
		with_keys |= option == 'K';
	}
	if (with_keys && (tenant || only))
		usage_error("--keys is for all of a backup, so not with --tenant or --only");

	int r = backup_read(option_operand("give a backup's list, or its directory for the newest"),
			    &list, &path, err);

	r = r ?: backup_job_begin(&job, pki, err);
	if (r == 0)
		report_gaps(&job.node, list, !tenant && !only);
	if (r == 0 && !tenant && !only)
		r = restore_revocations(&job.node, list, err);
	if (r == 0 && with_keys)
		restore_keys(&job.node, json_object_get(list, "keys"));
	r = r ?: restore_items(&job, &path, list, tenant, only, err);
	return r ?: backup_job_report(&job, &path, as_json);
}

const struct command command_node_restore = {
	.name = "node restore",
	.summary = "store what a backup has and a node lacks, with its ids and tokens",
	.help = "[OPTION]... DIR | DIR/TIME.json\n\n"
		"A directory stands for its newest backup. Nothing on the node is replaced.\n\n"
		"  --tenant T          only that tenant's\n"
		"  --only NAME         only what has that name or id\n"
		"  --keys              its minted keys too, even any that was revoked since on a node\n"
		"                      that is lost\n"
		"  --json              print the counts and the problems\n" PKI_DIR_HELP
		"\n  kiln node restore backups/node1\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "tenant", required_argument, NULL, 'T' },
					    { "only", required_argument, NULL, 'o' },
					    { "keys", no_argument, NULL, 'K' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = node_restore,
};
