#include "cli/api/asking.h"
#include "cli/api/short_id.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/storage/copy.h"

static struct place place_in_full(const char *word)
{
	struct place place = place_of_word(word);
	const char *id = place.kind == PLACE_SANDBOX ? short_id_expand(place.id) : place.id;

	memmove(place.id, id, strlen(id) + 1);
	return place;
}

static void check_source(const char *word, const struct place *target, bool several, bool as_json)
{
	struct place source = place_of_word(word);
	bool remote = source.kind == PLACE_SANDBOX;

	if (remote && target->kind == PLACE_SANDBOX)
		usage_error(
			"both sides are in a sandbox; write a local name with a colon as ./NAME, "
			"or pipe `kiln cp ID:PATH -` to `kiln cp - ID:PATH`");
	if (!remote && target->kind != PLACE_SANDBOX)
		usage_error("either each source or the target must be ID:PATH, and \"%s\" is not",
			    word);
	if (remote && asking_has_labels())
		usage_error("--label is for what goes into a sandbox");
	if (remote && !source.path[0])
		usage_error("name what to copy, as in %sFILE", word);
	if (source.kind == PLACE_STREAM && several)
		usage_error("standard input must be the only source");
	if (target->kind == PLACE_STREAM && as_json)
		usage_error("standard output cannot take both a file and --json");
}

/* The later one would replace the earlier, and the copy would still count as a success. */
static void check_names(const char *const *sources, size_t count)
{
	cleanup_json json_t *seen = json_object();
	char name[NAME_MAX + 1];

	for (size_t i = 0; i < count; i++) {
		struct place source = place_of_word(sources[i]);

		if (place_name(&source, name) < 0 || !name[0])
			continue;
		if (json_object_get(seen, name))
			usage_error("two sources would both be copied as \"%s\"", name);
		json_object_set_new_nocheck(seen, name, json_true());
	}
}

static int copy_all(struct copy *copy, const char *const *sources, size_t count,
		    const struct place *target, struct error *err)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct place source = place_in_full(sources[i]);

		copy->id = source.kind == PLACE_SANDBOX ? source.id : target->id;
		r = source.kind == PLACE_SANDBOX ?
			    copy_out(copy, &source, target, count > 1, err) :
			    copy_in(copy, &source, target->path, count > 1, err);
		copy->id = NULL;
	}
	return r;
}

static int copy_command(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	struct copy copy = { .api = API_INIT(&endpoint) };
	bool as_json = false, quiet = false;
	size_t count;

	for (int option; (option = option_next(argc, argv));) {
		copy.user = option == 'u' ? optarg : copy.user;
		copy.follow |= option == 'L';
		as_json |= option == 'j';
		quiet |= option == 'q';
	}

	const char *const *words = option_operands(&count);

	if (count < 2)
		usage_error("give a source and a target, as in `kiln cp FILE ID:PATH`");

	struct place target = place_in_full(words[--count]);

	for (size_t i = 0; i < count; i++)
		check_source(words[i], &target, count > 1, as_json);
	check_names(words, count);
	/* It would be drawn over the file, or over what the user types. */
	quiet |= target.kind == PLACE_STREAM && isatty(STDOUT_FILENO);
	quiet |= place_of_word(words[0]).kind == PLACE_STREAM && isatty(STDIN_FILENO);
	progress_init(&copy.progress, !quiet);

	int r = endpoint_find(&endpoint, NULL, err) ?: copy_all(&copy, words, count, &target, err);

	api_done(&copy.api);
	return copy_conclude(&copy, r, as_json);
}

const struct command command_cp = {
	.name = "cp",
	.summary = "copy files and directories to or from a sandbox",
	.help = "[OPTION]... SOURCE... TARGET\n\n"
		"  -L, --dereference  copy what a SOURCE that is a link leads to\n"
		"  -r, --recursive    copy directories, which is the default\n"
		"  -q, --quiet        show no progress\n"
		"  --user U           new files in the sandbox are U's, and paths start at U's home\n"
		"  --label L          " LABEL_HELP
		"  --json             print how much was copied\n\n"
		"One side is ID:PATH, and - is standard input or output. If TARGET is a directory,\n"
		"each SOURCE goes into it; DIR/. is what DIR holds. Modes and links are kept.\n\n"
		"  kiln cp src data.csv \"$id\":          # into the home directory\n"
		"  kiln cp \"$id\":/tmp/out/. results\n"
		"  kiln cp \"$id\":report.json - | jq .\n" ENDPOINT_HELP,
	.short_options = "LrRq",
	.options =
		(const struct option[]){
			{ "dereference", no_argument, NULL, 'L' },
			{ "recursive", no_argument, NULL, 'r' },
			QUIET_OPTION,
			{ "user", required_argument, NULL, 'u' },
			LABEL_OPTION,
			JSON_OPTION,
			OPTIONS_END,
		},
	.takes_operands = true,
	.run = copy_command,
};
