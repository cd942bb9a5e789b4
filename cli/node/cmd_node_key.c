/* `kiln node make-key`, `unlock` and `change-key`. */
#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/node/node_unlock.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define KEY_FILE_OPTION { "key-file", required_argument, NULL, 'k' }

struct wishes {
	const char *dir, *key_file, *new_key_file;
	bool first, as_json;
	uint32_t wait_s;
};

static struct wishes read_options(int argc, char **argv)
{
	struct wishes wishes = {};

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			wishes.dir = optarg;
		else if (option == 'k')
			wishes.key_file = optarg;
		else if (option == 'n')
			wishes.new_key_file = optarg;
		else if (option == 'w')
			wishes.wait_s = option_wait_s(argc, argv);
		wishes.first |= option == 'f';
		wishes.as_json |= option == 'j';
	}
	return wishes;
}

static int show_taken(json_t *value, struct error *err)
{
	if (!value)
		return fail(err, -ENOMEM, "out of memory");
	show_json(value, false);
	json_decref(value);
	return 0;
}

static int make_key(int argc, char **argv, struct error *err)
{
	struct wishes wishes = read_options(argc, argv);
	const char *path = option_operand("give the name of the file to make");
	cleanup_disk_key struct disk_key key = {};
	int r = disk_key_file_make(path, &key, err);

	if (r < 0)
		return r;
	if (wishes.as_json)
		return show_taken(json_pack("{so}", "file", json_from_lossy(span_text(path))), err);
	show("Made %s. Keep a copy in another place: nothing else opens a state that has this key.",
	     path);
	return 0;
}

static int await_ready(const struct endpoint *endpoint, uint32_t wait_s, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + wait_s * 1000ULL;

	do {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, err);
		const char *problem = json_text(answer.document, "problem");

		if ((r < 0 && !api_may_recover(r, &answer)) || json_flag(answer.document, "ready"))
			return r;
		if (problem[0])
			return fail(err, -EHOSTDOWN, "the node is unlocked, but cannot start: %s",
				    problem);
	} while (api_pause(end_ms));
	return fail(err, -ETIMEDOUT, "the node is unlocked, but not ready; see `kiln status`");
}

static int unlock(int argc, char **argv, struct error *err)
{
	struct wishes wishes = read_options(argc, argv);
	cleanup_disk_key struct disk_key key = {};
	struct endpoint endpoint;

	if (!wishes.key_file)
		usage_error("give the key with --key-file; `kiln node make-key` makes a first one");

	int r = disk_key_file_read(wishes.key_file, &key, err);

	r = r ?: endpoint_find(&endpoint, wishes.dir, err);
	r = r ?: node_unlock(&endpoint, &key, wishes.first, err);
	if (r < 0 || (wishes.wait_s && (r = await_ready(&endpoint, wishes.wait_s, err)) < 0))
		return r;
	if (wishes.as_json)
		return show_taken(json_pack("{ss sb}", "url", endpoint.url, "locked", false), err);
	show("%s is unlocked%s.", endpoint.url, wishes.wait_s ? " and ready" : "");
	return 0;
}

static int change_key(int argc, char **argv, struct error *err)
{
	struct wishes wishes = read_options(argc, argv);
	cleanup_disk_key struct disk_key key = {}, new_key = {};
	struct endpoint endpoint;

	if (!wishes.key_file || !wishes.new_key_file)
		usage_error("give both --key-file and --new-key-file");

	int r = disk_key_file_read(wishes.key_file, &key, err);

	r = r ?: disk_key_file_read(wishes.new_key_file, &new_key, err);
	if (r == 0 && strcmp(key.text, new_key.text) == 0)
		return fail(err, -EINVAL,
			    "both files have the same key; `kiln node make-key` makes a new one");
	r = r ?: endpoint_find(&endpoint, wishes.dir, err);
	if (r < 0 || (r = node_change_key(&endpoint, &key, &new_key, err)) < 0)
		return r;
	if (wishes.as_json)
		return show_taken(json_pack("{ss sb}", "url", endpoint.url, "changed", true), err);
	show("%s now has the key in %s.", endpoint.url, wishes.new_key_file);
	return 0;
}

const struct command command_node_make_key = {
	.name = "node make-key",
	.summary = "make a key file for a node's encrypted state",
	.help = "FILE [--json]\n\nIt replaces no file, and asks no node.\n"
		"\n  kiln node make-key node1.key\n",
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = make_key,
};

const struct command command_node_unlock = {
	.name = "node unlock",
	.summary = "give a node the key of its encrypted state",
	.help = "--key-file F [--first] [--wait [T]] [--json] [--dir D]\n\n"
		"  --key-file F        from `kiln node make-key`; - is standard input\n"
		"  --first             a new node, which has no key yet, is to take this one\n"
		"  --wait [T]          return when it is ready (default: at most 30m)\n" PKI_DIR_HELP
		"\nA node that is unlocked already only checks the key.\n"
		"\n  kiln node unlock --key-file node1.key\n" ENDPOINT_HELP,
	.options = (const struct option[]){ KEY_FILE_OPTION,
					    { "first", no_argument, NULL, 'f' },
					    WAIT_OPTION,
					    JSON_OPTION,
					    PKI_DIR_OPTION,
					    OPTIONS_END },
	.run = unlock,
};

const struct command command_node_change_key = {
	.name = "node change-key",
	.summary = "change the key of a node's encrypted state",
	.help = "--key-file F --new-key-file F [--json] [--dir D]\n\n"
		"  --key-file F        the key that it has\n"
		"  --new-key-file F    the one that it is to have\n" PKI_DIR_HELP
		"\n  kiln node change-key --key-file node1.key --new-key-file next.key\n" ENDPOINT_HELP,
	.options = (const struct option[]){ KEY_FILE_OPTION,
					    { "new-key-file", required_argument, NULL, 'n' },
					    JSON_OPTION,
					    PKI_DIR_OPTION,
					    OPTIONS_END },
	.run = change_key,
};
