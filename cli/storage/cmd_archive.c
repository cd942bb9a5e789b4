/* `kiln export` and `kiln import`. An archive passes through unread: only a node can judge one. */
#include <fcntl.h>
#include <libgen.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/draft.h"
#include "cli/local/files.h"
#include "cli/storage/copy.h"
#include "cli/terminal/text.h"

static bool is_standard(const char *path)
{
	return strcmp(path, "-") == 0;
}

static int download(struct copy *copy, int fd, struct error *err)
{
	if (fd < 0)
		return copy_fail(copy, -errno, "write", err);
	if (isatty(fd))
		usage_error("an archive is not for a terminal: give -o FILE, or a pipe");
	progress_begin_file(&copy->progress, copy->remote.text, 0);

	int r = copy_receive(copy, fd, err);

	progress_end_file(&copy->progress, r == 0);
	return r;
}

/* It may be the only backup, so it is on the disk before it takes the last one's place. */
static int download_to_file(struct copy *copy, const char *path, struct error *err)
{
	char whole[PATH_MAX], parent[PATH_MAX];

	if (!realpath(path, whole))
		snprintf(whole, sizeof(whole), "%s", path);
	memcpy(parent, whole, sizeof(parent));

	cleanup_close int dir = open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	cleanup_draft struct draft draft = DRAFT_INIT;
	int r = dir < 0 ? -errno : draft_file(&draft, dir, PRIVATE_MODE);

	if (r < 0)
		return copy_fail(copy, r, "write", err);
	r = download(copy, draft.fd, err);
	if (r < 0)
		return r;
	r = fsync(draft.fd) < 0 ? -errno : draft_publish(&draft, basename(whole));
	if (r == 0 && fsync(dir) < 0 && errno != EINVAL)
		r = -errno;
	return r < 0 ? copy_fail(copy, r, "write", err) : 0;
}

static int download_to(struct copy *copy, const char *path, struct error *err)
{
	struct stat st;

	if (is_standard(path))
		return download(copy, STDOUT_FILENO, err);
	if (stat(path, &st) == 0 ? S_ISREG(st.st_mode) : path[strlen(path) - 1] != '/')
		return download_to_file(copy, path, err);

	cleanup_close int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

	return download(copy, fd, err);
}

static int export(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	struct copy copy = { .api = API_INIT(&endpoint), .wait_ms = API_STORAGE_MS };
	const char *path = "-", *collection = ROUTE_SANDBOXES, *name = NULL;
	bool as_json = false, quiet = false;
	int named = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		path = option == 'o' ? optarg : path;
		if (option == 'C' || option == 'V') {
			collection = option == 'C' ? ROUTE_CHECKPOINTS : ROUTE_VOLUMES;
			name = argument_name(optarg);
			named++;
		}
	}
	if (named + !!option_operand(NULL) != 1)
		usage_error(
			"give one of a paused sandbox's id, --checkpoint NAME or --volume NAME");
	if (!path[0])
		usage_error("-o takes a file's name, which is not empty");
	if (as_json && is_standard(path))
		usage_error("--json needs -o FILE, as the archive would take standard output");
	name = name ?: argument_id(option_operand(NULL));
	copy.route = route_named(collection, name, "/export");
	progress_init(&copy.progress, !quiet);

	int r = copy_path_set(&copy.remote, name, err);

	r = r ?: copy_path_set(&copy.local, is_standard(path) ? "standard output" : path, err);
	r = r ?: endpoint_find(&endpoint, NULL, err);
	r = r ?: download_to(&copy, path, err);
	api_done(&copy.api);
	(r < 0 ? progress_clear : progress_finish)(&copy.progress);
	if (r == 0 && as_json) {
		cleanup_json json_t *result = json_pack("{s:I}", "bytes", copy.progress.bytes);

		show_json(result, false);
	}
	return r;
}

static int upload(struct copy *copy, int fd, struct error *err)
{
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return copy_fail(copy, -errno, "read", err);
	if (isatty(fd))
		usage_error("give the archive's file, or pipe it in");
	progress_begin_file(&copy->progress, copy->local.text,
			    S_ISREG(st.st_mode) ? st.st_size : 0);

	int r = api_upload_as(&copy->api, "POST", copy->route.text, "application/octet-stream",
			      err);

	r = r ?: copy_send(copy, fd, S_ISREG(st.st_mode), err);
	progress_end_file(&copy->progress, r == 0);
	(r < 0 ? progress_clear : progress_finish)(&copy->progress);
	return r;
}

static int report_import(const struct api *api, int r, bool as_json, struct error *err)
{
	const json_t *stored = api->reply.document;

	if (r == -EREMOTEIO && reply_refused_as(&api->reply, "conflict"))
		return fail(err, r, "%s; for a copy, give --new-id, and --name if it has a name",
			    err->text);
	r = r ?: api_show_id(stored, as_json, err);
	if (r == 0 && isatty(STDOUT_FILENO) && strcmp(json_text(stored, "kind"), "sandbox") == 0)
		say("it is paused; `kiln resume %s` goes on with it", json_text(stored, "id"));
	return r;
}

static int import(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	struct copy copy = { .api = API_INIT(&endpoint),
			     .wait_ms = API_STORAGE_MS,
			     .route = { "/v1/import" } };
	bool as_json = false, quiet = false, new_id = false;
	const char *name = NULL;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		new_id |= option == 'I';
		name = option == 'n' ? argument_name(optarg) : name;
	}
	if (route_add(&copy.route, "name", name) < 0 ||
	    route_add(&copy.route, "new_id", new_id ? "true" : NULL) < 0)
		return fail(err, -ENOMEM, "out of memory");
	progress_init(&copy.progress, !quiet);

	const char *path = option_operand(NULL) ?: "-";
	int r = copy_path_set(&copy.local, is_standard(path) ? "standard input" : path, err);

	r = r ?: endpoint_find(&endpoint, NULL, err);
	if (r < 0)
		return r;

	cleanup_close int fd = is_standard(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
						   open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	r = report_import(&copy.api, upload(&copy, fd, err), as_json, err);
	api_done(&copy.api);
	return r;
}

const struct command command_export = {
	.name = "export",
	.summary = "write a paused sandbox, a checkpoint or a volume as an archive",
	.help = "[OPTION]... ID | --checkpoint NAME | --volume NAME\n\n"
		"  -o, --output FILE  which is replaced only by a whole archive (default: standard output)\n"
		"  -q, --quiet        show no progress\n"
		"  --json             print its size\n\n"
		"An archive is not encrypted, and holds all that was in the sandbox's memory and files.\n\n"
		"  kiln pause \"$id\" && kiln export \"$id\" -o agent.kiln\n"
		"  kiln export --volume state | KILN_URL=https://other:8443 kiln import\n" ENDPOINT_HELP,
	.short_options = "o:q",
	.options =
		(const struct option[]){
			{ "output", required_argument, NULL, 'o' },
			{ "checkpoint", required_argument, NULL, 'C' },
			{ "volume", required_argument, NULL, 'V' },
			QUIET_OPTION,
			JSON_OPTION,
			OPTIONS_END,
		},
	.takes_operand = true,
	.run = export,
};

const struct command command_import = {
	.name = "import",
	.summary = "store what `kiln export` wrote, and print its id",
	.help = "[OPTION]... [FILE]\n\n"
		"  --name NAME  for a checkpoint or a volume, in place of the one that it had\n"
		"  --new-id     for a copy beside the original\n"
		"  -q, --quiet  show no progress\n"
		"  --json       print all that the node says of it\n\n"
		"Without FILE it reads standard input. A sandbox arrives paused.\n\n"
		"  kiln resume \"$(kiln import agent.kiln)\"\n" ENDPOINT_HELP,
	.short_options = "q",
	.options =
		(const struct option[]){
			{ "name", required_argument, NULL, 'n' },
			{ "new-id", no_argument, NULL, 'I' },
			QUIET_OPTION,
			JSON_OPTION,
			OPTIONS_END,
		},
	.takes_operand = true,
	.run = import,
};
