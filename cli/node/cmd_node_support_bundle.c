#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/node/bundle.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/version.h"

#define PART_WAIT_MS 120000

static void put_node(FILE *out, json_t *answer)
{
	cleanup_free char *text = json_dumps(answer, JSON_INDENT(2));

	bundle_section(out, "node", span_text(text ?: ""));
}

static void put_config(FILE *out, json_t *answer)
{
	bundle_config(out, json_span(json_object_get(answer, "config")));
}

static void put_files(FILE *out, json_t *answer)
{
	json_t *files = json_object_get(answer, "files");

	for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at))
		bundle_section(out, json_object_iter_key(at),
			       json_span(json_object_iter_value(at)));
}

static const struct part {
	const char *path;
	void (*put)(FILE *out, json_t *answer);
} parts[] = {
	{ "/v1/node", put_node },
	{ "/v1/node/config", put_config },
	{ "/v1/node/support", put_files },
};

/* Returns how many parts are missing. A node that does not answer at all is a failure. */
static int collect(FILE *out, const struct endpoint *endpoint, struct error *err)
{
	int missing = 0;

	fprintf(out, "kiln support bundle, made by kiln " KILN_VERSION " on %s\n",
		text_date(time(NULL)).text);
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, "GET", parts[i].path, NULL, PART_WAIT_MS, &answer, err);
		struct error title;

		if (r == 0) {
			parts[i].put(out, answer.document);
			continue;
		}
		if (i == 0 && (!answer.sent || r == -EKEYREJECTED))
			return r;
		missing++;
		fail(&title, 0, "%s is missing", parts[i].path);
		say("%s: %s", title.text, err->text);
		bundle_section(out, title.text, span_text(err->text));
	}
	return missing;
}

static int node_support_bundle(int argc, char **argv, struct error *err)
{
	cleanup_free char *text = NULL;
	struct endpoint endpoint;
	const char *dir = NULL;
	time_t now = time(NULL);
	char dated[64];
	size_t len = 0;
	struct tm date;

	while (option_next(argc, argv))
		dir = optarg;
	strftime(dated, sizeof(dated), "kiln-support-%Y%m%d-%H%M%S.txt", gmtime_r(&now, &date));

	const char *path = option_operand(NULL) ?: dated;
	int r = endpoint_find(&endpoint, dir, err);
	FILE *out = r == 0 ? open_memstream(&text, &len) : NULL;

	if (!out)
		return r ?: fail(err, -ENOMEM, "out of memory");

	int missing = collect(out, &endpoint, err);

	if (fclose(out) != 0)
		return fail(err, -ENOMEM, "out of memory");
	if (missing < 0)
		return missing;
	if (strcmp(path, "-") == 0) {
		fwrite(text, 1, len, stdout);
		return 0;
	}
	r = files_replace(path, span_of(text, len), PRIVATE_MODE, err);
	if (r < 0)
		return r;
	show("Wrote %s (%llu KiB%s).", path, ALIGN_UP(len, KIB) / KIB,
	     missing ? ", with parts missing" : "");
	show("It holds no private key, but names, addresses and logs: read it before you share it.");
	return 0;
}

const struct command command_node_support_bundle = {
	.name = "node support-bundle",
	.summary = "save a node's status, configuration and logs in one text file",
	.help = "[FILE] [--dir D]\n\n" PKI_DIR_HELP "\n"
		"FILE is kiln-support-DATE-TIME.txt unless you name one; - is standard output.\n"
		"A part that the node cannot give is named, and the rest is still saved.\n"
		"\n  kiln node support-bundle\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = node_support_bundle,
};
