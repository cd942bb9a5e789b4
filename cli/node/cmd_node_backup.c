/* `kiln node backup`. */
#include <fcntl.h>
#include <strings.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/items.h"
#include "cli/local/draft.h"
#include "cli/node/backup_dir.h"
#include "cli/node/backup_job.h"
#include "cli/pki/revocation.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define KEEP_MAX 100000

static int fetch_item(struct backup_job *job, int items, const json_t *item, const char *name,
		      struct error *err)
{
	struct route route = route_named(ROUTE_ITEMS, json_text(item, "item"), "");
	cleanup_draft struct draft draft = DRAFT_INIT;
	int r = draft_file(&draft, items, PRIVATE_MODE);

	if (r == 0 && (r = backup_job_transfer(job, &route, name, draft.fd, false, err)) < 0)
		return r;
	r = r ?: fsync(draft.fd) < 0 ? -errno : draft_publish(&draft, name);
	return r < 0 ? fail(err, -EIO, "cannot write %s: %s", name, strerror(-r)) : 0;
}

/* One that has no stamp is being written to, and is copied each time. */
static void back_up_item(struct backup_job *job, int items, json_t *item, json_t *kept)
{
	const char *stamp = json_text(item, "stamp");
	cleanup_json json_t *file = stamp[0] ? json_sprintf("%s-%s.kiln", json_text(item, "item"),
							    stamp) :
					       json_sprintf("%s-%llu.kiln", json_text(item, "item"),
							    (unsigned long long)realtime_ms());
	const char *name = json_string_value(file) ?: "";
	struct error err;
	int r = item_has_id(item) && backup_name_is_sound(name) ?
			0 :
			fail(&err, -EBADMSG, "the node gave it no sound id");
	bool is_there = r == 0 && faccessat(items, name, R_OK, 0) == 0;

	if (r == 0 && !is_there)
		r = fetch_item(job, items, item, name, &err);
	if (r == 0 &&
	    (json_object_set(item, "file", file) < 0 || json_array_append(kept, item) < 0))
		r = fail(&err, -ENOMEM, "out of memory");
	if (r == -ENOENT)
		say("%s has been resumed or removed meanwhile", item_words(item).text);
	else if (r < 0)
		member_missed(&job->node, "%s: %s", item_words(item).text, err.text);
	else
		++*(is_there ? &job->unchanged : &job->copied);
}

/* A sandbox goes before its volume, whose generation then tells whether the two still fit. */
static int back_up_items(struct backup_job *job, int items, json_t *kept, struct error *err)
{
	static const char *const order[] = { "sandbox", "checkpoint", "volume" };
	cleanup_json json_t *all = NULL;
	int r = member_list(&job->node, &(struct route){ ROUTE_ITEMS }, "items", &all, err);
	json_t *item;

	for (size_t kind = 0; kind < ARRAY_LEN(order); kind++)
		json_for_each(item, all)
			if (item_is(item, order[kind]) && !item_is_at(item, "arriving"))
				back_up_item(job, items, item, kept);
	if (r == 0 && fsync(items) < 0 && errno != EINVAL)
		return fail(err, -errno, "cannot write the archives: %m");
	return r;
}

static int back_up_keys(struct member *m, json_t *kept, struct error *err)
{
	cleanup_json json_t *keys = NULL;
	int r = member_list(m, &(struct route){ "/v1/node/keys" }, "keys", &keys, err);
	json_t *key;

	for (size_t i = 0; r == 0 && (key = json_array_get(keys, i)); i++) {
		struct route route =
			route_for_tenant(route_named("/v1/keys", json_text(key, "id"), "/record"),
					 json_text(key, "tenant"));

		r = member_ask(m, "GET", route.text, NULL, err);
		if (r == -EREMOTEIO && reply_refused_as(&m->api.reply, "item_not_found"))
			r = 0;
		else if (r == 0 && (json_object_update(key, m->api.reply.document) < 0 ||
				    json_array_append(kept, key) < 0))
			r = fail(err, -ENOMEM, "out of memory");
	}
	return r;
}

/* With --keep, one node's backups would push another's out. */
static int check_owner(const struct member *m, const char *dir, struct error *err)
{
	cleanup_json json_t *last = NULL;
	struct path found;
	int r = backup_read(dir, &last, &found, err);

	if (r == 0 && strcasecmp(json_text(last, "node"), m->name) != 0)
		return fail(err, -EEXIST, "%s has backups of the node %s; give each node its own",
			    dir, json_text(last, "node"));
	return r == -ENOENT ? 0 : r;
}

static int back_up(struct backup_job *job, const char *dir, int items, struct path *written,
		   struct error *err)
{
	struct member *m = &job->node;
	cleanup_json json_t *revocations = NULL;
	int r = check_owner(m, dir, err) ?:
			member_list(m, &(struct route){ ROUTE_REVOCATIONS }, "revocations",
				    &revocations, err);

	if ((r = r ?: member_ask(m, "GET", "/v1/node/config", NULL, err)) < 0)
		return r;

	cleanup_json json_t *list = json_pack("{s:i,s:s,s:s,s:O,s:[],s:[]}", "kiln_backup",
					      BACKUP_FORMAT, "node", m->name, "config",
					      json_text(m->api.reply.document, "config"),
					      "revocations", revocations, "keys", "items");

	r = list ? back_up_keys(m, json_object_get(list, "keys"), err) :
		   fail(err, -ENOMEM, "out of memory");
	r = r ?: back_up_items(job, items, json_object_get(list, "items"), err);
	if (r == 0 && json_object_set(list, "problems", m->problems) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return r ?: backup_write(dir, list, written, err);
}

static int node_backup(int argc, char **argv, struct error *err)
{
	cleanup_backup_job struct backup_job job = {};
	const char *pki = NULL;
	bool as_json = false;
	struct path written;
	uint32_t keep = 0;

	for (int option; (option = option_next(argc, argv));) {
		pki = option == 'd' ? optarg : pki;
		as_json |= option == 'j';
		keep = option == 'k' ? option_number("--keep", 1, KEEP_MAX) : keep;
	}

	const char *dir = option_operand("give the directory for the node's backups");

	if (!dir[0])
		usage_error("the directory's name is empty");

	int r = backup_job_begin(&job, pki, err) ?: backup_dir_open(dir, err);
	cleanup_close int items = MAX(r, -1);

	if (r < 0 || (r = back_up(&job, dir, items, &written, err)) < 0)
		return r;
	r = backup_job_report(&job, &written, as_json);
	return r == 0 && keep > 0 ? backup_prune(dir, items, keep, err) : r;
}

const struct command command_node_backup = {
	.name = "node backup",
	.summary = "copy every tenant's paused sandboxes, checkpoints and volumes to a directory",
	.help = "[OPTION]... DIR\n\n"
		"It also keeps the node's configuration, revocations and keys, and copies only what has\n"
		"changed since a backup that DIR has. A backup is not encrypted, and holds tokens.\n\n"
		"  --keep N            if nothing fails, remove all but the newest N backups\n"
		"  --json              print the counts and the problems\n" PKI_DIR_HELP
		"\n  kiln node backup backups/node1\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "keep", required_argument, NULL, 'k' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = node_backup,
};
