/* `kiln fleet retire`. */
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/gaps.h"
#include "cli/crew/handover.h"
#include "cli/crew/items.h"
#include "cli/crew/trust_sync.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define ROUTE_DRAIN "/v1/node/drain"
#define DRAIN_DEFAULT_S 600
#define DRAIN_MAX_S (24 * 3600)

struct retirement {
	struct crew crew;
	struct member *source, *heirs[FLEET_NODES_MAX];
	size_t heir_count;
	double moved_bytes[FLEET_NODES_MAX]; /* by the heir's place in the fleet */
	json_t *gaps;			     /* that have been told */
	bool anyway, dry_run, discards_left;
	uint32_t drain_s;
};

static int find_source(struct retirement *job, const char *name, struct error *err)
{
	job->source = crew_member(&job->crew, name);
	if (!job->source)
		return fail(err, -ENOENT, "%s has no node \"%s\" under `nodes`", fleet_path(),
			    name);
	if (!job->source->node->retiring)
		return fail(
			err, -EINVAL,
			"first give it heirs in %s, as in `retired: {%s: [OTHER]}`, and leave it "
			"under `nodes` too",
			fleet_path(), job->source->name);
	return job->crew.is_operator ?
		       0 :
		       fail(err, -EPERM,
			    "this needs an operator's certificate, and no KILN_API_KEY");
}

/* One that has missed a revocation or a key would not treat the sandboxes as their source does. */
static int find_heirs(struct retirement *job, struct error *err)
{
	const struct fleet_retiree *retiree = fleet_retiree_named(job->crew.fleet,
								  span_text(job->source->name));

	job->heir_count = 0;
	crew_for_each(m, &job->crew)
		if (node_set_has(&retiree->heirs, m - job->crew.at) && !m->node->retiring &&
		    !m->lost && json_array_size(m->problems) == 0)
			job->heirs[job->heir_count++] = m;
	if (json_array_size(job->source->problems) > 0)
		return fail(err, -EIO, "nothing has been moved: %s",
			    json_string_value(json_array_get(job->source->problems, 0)) ?: "");
	return job->heir_count > 0 ? 0 :
				     fail(err, -ENOENT, "%s has no heir that answers and stays",
					  job->source->name);
}

static int check_gaps(struct retirement *job, json_t **items, struct error *err)
{
	cleanup_json json_t *gaps = json_array();
	int r = member_list(job->source, &(struct route){ ROUTE_ITEMS }, "items", items, err);
	json_t *gap;

	r = r ?: gaps_find(job->source, job->heirs, job->heir_count, *items, gaps, err);
	json_for_each(gap, gaps) {
		if (json_has_text(job->gaps, json_string_value(gap)))
			continue;
		json_array_append(job->gaps, gap);
		say("%s", json_string_value(gap));
	}
	if (r < 0 || json_array_size(gaps) == 0 || job->anyway)
		return r;
	return fail(err, -EEXIST,
		    "nothing has been moved; give the heirs those, as with `kiln fleet apply`, or "
		    "go on without them with --anyway");
}

static bool is_as_quiet_as_it_gets(const json_t *drain)
{
	return json_count(drain, "runs") + json_count(drain, "builds") == 0 &&
	       json_count(drain, "sandboxes") <= json_count(drain, "unpausable");
}

static int drain(struct retirement *job, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + job->drain_s * 1000ULL;
	struct member *m = job->source;
	const json_t *stuck;
	int r = member_ask(m, "POST", ROUTE_DRAIN, json_object(), err);

	say("%s: draining", m->name);
	while (r == 0 && !is_as_quiet_as_it_gets(m->api.reply.document) && api_pause(end_ms))
		r = member_ask(m, "GET", ROUTE_DRAIN, NULL, err);

	const json_t *state = m->api.reply.document;

	if (r < 0 || json_flag(state, "drained"))
		return r;
	json_for_each(stuck, json_object_get(state, "obstacles"))
		say("%s: the sandbox %s of %s cannot be paused: %s", m->name,
		    json_text(stuck, "sandbox"), json_text(stuck, "tenant"),
		    json_text(stuck, "reason"));
	fail(err, 0, "%llu runs, %llu builds and %llu sandboxes still run on %s",
	     json_count(state, "runs"), json_count(state, "builds"), json_count(state, "sandboxes"),
	     m->name);
	return job->anyway ? 1 :
			     fail(err, -EBUSY,
				  "%s, which stays drained; run this again later, or with --anyway",
				  err->text);
}

static const char *cpu_of(const struct member *m)
{
	return json_text(json_object_get(m->status, "machine"), "cpu");
}

/* The same CPU, on which saves surely resume, and then the most room. */
static int compare_heirs(const struct retirement *job, const struct member *a,
			 const struct member *b)
{
	const struct member *heirs[] = { a, b };
	double room[2];
	bool alike[2];

	for (int i = 0; i < 2; i++) {
		alike[i] = strcmp(cpu_of(heirs[i]), cpu_of(job->source)) == 0;
		room[i] = (double)json_count(json_object_get(heirs[i]->status, "state"),
					     "free_bytes") -
			  job->moved_bytes[heirs[i] - job->crew.at];
	}
	return (alike[1] - alike[0]) ?: (room[1] > room[0]) - (room[1] < room[0]);
}

static void sort_heirs(struct retirement *job)
{
	for (size_t i = 1; i < job->heir_count; i++) {
		struct member *heir = job->heirs[i];
		size_t at = i;

		for (; at > 0 && compare_heirs(job, job->heirs[at - 1], heir) > 0; at--)
			job->heirs[at] = job->heirs[at - 1];
		job->heirs[at] = heir;
	}
}

static void move_group(struct retirement *job, json_t *group)
{
	const json_t *item;

	sort_heirs(job);

	struct member *heir = job->dry_run ?
				      job->heirs[0] :
				      handover_group(&job->crew, job->source, job->heirs,
						     job->heir_count, group, job->discards_left);

	for (size_t i = 0; heir && (item = json_array_get(group, i)); i++) {
		job->moved_bytes[heir - job->crew.at] += (double)json_count(item, "stored_bytes");
		if (job->dry_run)
			member_changed(job->source, "would move %s to %s", item_words(item).text,
				       heir->name);
		if (!item_is(item, "volume") && !json_flag(item, "disk_only") &&
		    strcmp(cpu_of(heir), cpu_of(job->source)) != 0)
			say("%s has another CPU, so %s may only boot from its disk", heir->name,
			    item_words(item).text);
	}
}

static int move_all(struct retirement *job, const json_t *items, struct error *err)
{
	cleanup_json json_t *groups = items_group(items);
	json_t *group;

	if (!groups)
		return fail(err, -ENOMEM, "out of memory");
	json_for_each(group, groups)
		if (!job->source->lost)
			move_group(job, group);
	return 0;
}

/* A drained node still makes volumes, and takes imports. */
static int report_rest(struct member *m, struct error *err)
{
	cleanup_json json_t *items = NULL;
	bool told = json_array_size(m->problems) > 0;
	const json_t *item;

	if (member_list(m, &(struct route){ ROUTE_ITEMS }, "items", &items, err) < 0)
		member_missed(m, "list what is left: %s", err->text);
	json_for_each(item, items) {
		if (item_is(item, "template"))
			continue;
		if (json_text(item, "problem")[0])
			member_missed(m, "%s is damaged, and stays: %s", item_words(item).text,
				      json_text(item, "problem"));
		else if (!told)
			member_missed(m, "%s has come meanwhile", item_words(item).text);
	}
	return 0;
}

static int retire(struct retirement *job, struct error *err)
{
	cleanup_json json_t *before = NULL, *drained = NULL, *items = NULL;
	struct error running = { "" };

	crew_greet(&job->crew);

	int r = find_heirs(job, err) ?: check_gaps(job, &before, err);

	if (r < 0 || job->dry_run)
		return r ?: move_all(job, before, err);
	if ((r = drain(job, err)) < 0)
		return r;
	if (r > 0)
		running = *err;
	/* The tenants of the sandboxes that ran are known only now. */
	if ((r = check_gaps(job, &drained, err)) < 0)
		return fail(err, r, "%s. %s stays drained", err->text, job->source->name);
	trust_sync(&job->crew, false);
	r = find_heirs(job, err) ?: handover_begin(&job->crew, job->source, &items, err);
	r = r ?: move_all(job, items, err) ?: report_rest(job->source, err);
	if (running.text[0])
		member_missed(job->source, "%s", running.text);
	return r;
}

static int fleet_retire(int argc, char **argv, struct error *err)
{
	struct retirement job = { .gaps = json_array(), .drain_s = DRAIN_DEFAULT_S };
	const char *dir = NULL;
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		as_json |= option == 'j';
		job.anyway |= option == 'a';
		job.dry_run |= option == 'n';
		job.discards_left |= option == 'L';
		if (option == 'D')
			job.drain_s = option_seconds("--drain-time", 1, DRAIN_MAX_S);
	}

	const char *name = option_operand("give the node's name");
	int r = crew_open(&job.crew, dir, as_json, err) ?: find_source(&job, name, err);

	r = r ?: retire(&job, err);
	r = r ?: crew_report(&job.crew, as_json, "nothing is lost, and this can be run again");
	if (r == 0 && !job.dry_run)
		say("%s has no sandbox, checkpoint or volume left. Save its audit log, and take it "
		    "out of `nodes` in %s",
		    job.source->name, fleet_path());
	crew_done(&job.crew);
	json_decref(job.gaps);
	return r;
}

const struct command command_fleet_retire = {
	.name = "fleet retire",
	.summary = "drain a node for good, and move its sandboxes and volumes to its heirs",
	.help = "[OPTION]... NODE\n\n"
		"The fleet file must have it under both `nodes` and `retired`. Every tenant's sandboxes,\n"
		"checkpoints and volumes keep their ids and tokens, and sandboxes that ran run on.\n"
		"If it is cut short, run it again.\n\n"
		"  --dry-run           only say what the heirs lack, and what is stored that would move\n"
		"  --anyway            go on though they lack policies, secrets or templates, or\n"
		"                      something still runs\n"
		"  --discard-left      discard what an earlier run gave to an heir that no longer has it\n"
		"  --drain-time TIME   for runs and builds to finish (default: 10m)\n"
		"  --json              print each node's changes and problems\n" CREW_HELP
		"\n  kiln fleet retire --fleet fleet.yaml node2\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "dry-run", no_argument, NULL, 'n' },
					    { "anyway", no_argument, NULL, 'a' },
					    { "discard-left", no_argument, NULL, 'L' },
					    { "drain-time", required_argument, NULL, 'D' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = fleet_retire,
};
