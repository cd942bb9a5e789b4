/* `kiln fleet apply`. */
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/apply.h"
#include "cli/crew/apply_file.h"
#include "cli/crew/trust_sync.h"
#include "cli/terminal/text.h"

/* What takes authority away comes first, and what takes long comes last. */
static const struct apply_kind *const kinds[] = { &apply_revocations, &apply_policies,
						  &apply_secrets, &apply_templates };

static int read_file(const char *path, json_t **wanted, struct error *err)
{
	cleanup_wipe struct buf text = BUF_INIT(CONFIG_BYTES_MAX + 1);
	int r = files_read(path, &text, err);

	if (r == 0 && (r = apply_file_parse(buf_span(&text), wanted, err)) < 0)
		return fail(err, r, "%s: %s", path, err->text);
	return r;
}

static void report(const struct apply *a, const json_t *wish, const struct error *err)
{
	say("%s: line %llu: %s", a->file, json_count(wish, "line"), err->text);
}

/* Each reports every mistake, and returns their number. */
static int prepare_all(struct apply *a, const json_t *wanted)
{
	struct error err;
	int mistakes = 0;
	json_t *wish;

	for (size_t k = 0; k < ARRAY_LEN(kinds); k++) {
		json_for_each(wish, json_object_get(wanted, kinds[k]->key)) {
			if (kinds[k]->prepare(a, wish, &err) == 0)
				continue;
			report(a, wish, &err);
			mistakes++;
		}
	}
	return mistakes;
}

static int check_all(struct apply *a, struct member *m, const json_t *wanted)
{
	const json_t *wish;
	struct error err;
	int mistakes = 0;

	for (size_t k = 0; k < ARRAY_LEN(kinds); k++) {
		json_for_each(wish, json_object_get(wanted, kinds[k]->key)) {
			if (m->lost || !kinds[k]->check || kinds[k]->check(m, wish, &err) == 0)
				continue;
			report(a, wish, &err);
			mistakes++;
		}
	}
	return mistakes;
}

static void apply_all(struct apply *a, const json_t *wanted)
{
	const json_t *wish;

	for (size_t k = 0; k < ARRAY_LEN(kinds); k++) {
		crew_for_each(m, &a->crew)
			json_for_each(wish, json_object_get(wanted, kinds[k]->key))
				if (!m->lost)
					kinds[k]->apply(a, m, wish);
		if (kinds[k] == &apply_revocations && a->crew.is_operator)
			trust_sync(&a->crew, a->dry_run);
	}
}

static int run(struct apply *a, const char *dir, bool as_json, struct error *err)
{
	cleanup_json json_t *wanted = NULL;
	size_t changes = 0;
	int r = (a->file ? read_file(a->file, &wanted, err) : 0) ?:
			crew_open(&a->crew, dir, as_json, err);

	if (r == 0 && !a->file)
		r = apply_needs_operator(a, "copying revocations and keys between nodes", err);
	/* For `kiln template`. */
	if (r == 0 && dir && setenv("KILN_PKI", dir, 1) < 0)
		r = fail(err, -ENOMEM, "out of memory");
	if (r < 0)
		return r;

	int mistakes = prepare_all(a, wanted);

	if (mistakes == 0) {
		crew_greet(&a->crew);
		crew_for_each(m, &a->crew)
			mistakes += check_all(a, m, wanted);
	}
	if (mistakes > 0)
		return fail(err, -EINVAL, "nothing has been changed");
	apply_all(a, wanted);
	crew_for_each(m, &a->crew)
		changes += json_array_size(m->changes);
	r = crew_report(&a->crew, as_json, "run this again once that is mended");
	if (a->dry_run && changes > 0)
		say("that was a dry run, which has changed nothing");
	else if (r == 0 && changes == 0)
		say("every node has it all already");
	return r;
}

static int fleet_apply(int argc, char **argv, struct error *err)
{
	struct apply a = { .templates = json_object() };
	const char *dir = NULL;
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		as_json |= option == 'j';
		a.dry_run |= option == 'n';
	}
	a.file = option_operand(NULL);

	int r = run(&a, dir, as_json, err);

	crew_done(&a.crew);
	json_decref(a.templates);
	return r;
}

const struct command command_fleet_apply = {
	.name = "fleet apply",
	.summary = "give every node the same templates, policies, secrets, revocations and keys",
	.help = "[OPTION]... [FILE]\n\n"
		"With or without FILE, an operator's run gives each node the revocations and keys that it\n"
		"has missed. What a node has already is not sent again. The status is 1 if one was missed.\n\n"
		"  policy: node.yaml\n"
		"  templates:\n"
		"    app: {build: app/, memory: 512M}\n"
		"  tenants:\n"
		"    acme:\n"
		"      policy: acme.yaml\n"
		"      secrets: {GITHUB_TOKEN: {env: ACME_TOKEN, hosts: [api.github.com]}}\n"
		"  revoke: {certificates: [lost.pem]}\n\n"
		"  --dry-run           only say what would change\n"
		"  --json              print each node's changes and problems\n" CREW_HELP
		"\n  kiln fleet apply --fleet fleet.yaml\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "dry-run", no_argument, NULL, 'n' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = fleet_apply,
};
