#include "cli/sandbox/mount_option.h"

#include <fcntl.h>
#include <stdio.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/storage/push.h"
#include "cli/storage/volume_api.h"
#include "lib/file.h"
#include "lib/sha256.h"

#define NAME_KEPT_BYTES 40
#define NAME_HASH_DIGITS 12

bool mount_option(struct mount_options *options, int option)
{
	if (option == OPTION_PROJECT && options->project)
		usage_error("there is only one --project; mount others with --volume");
	if (option == OPTION_PROJECT)
		options->project = optarg;
	if (option == OPTION_VOLUME && options->count < BAYS)
		options->volumes[options->count] = optarg;
	options->count += option == OPTION_VOLUME;
	options->layer |= option == OPTION_LAYER;
	if (options->count + !!options->project > BAYS)
		usage_error("a sandbox takes up to %d volumes, its project among them", BAYS);
	return option == OPTION_VOLUME || option == OPTION_PROJECT || option == OPTION_LAYER;
}

static json_t *volume_json(const char *text)
{
	static const char *const modes[][2] = { { "", "writable" },
						{ ":rw", "writable" },
						{ ":ro", "read-only" },
						{ ":layer", "layered" } };
	const char *path = strchrnul(text, ':');
	char name[ITEM_NAME_SIZE + 1]; /* one that is cut is still too long */

	json_decref(argument_text(text));
	if (text[0] == '/' || text[0] == '.' || text[0] == '~')
		usage_error("--volume takes a volume's name, and not the directory in \"%s\"; use "
			    "--project DIR, or `kiln volume push`",
			    text);
	snprintf(name, sizeof(name), "%.*s", (int)(path - text), text);
	for (size_t i = 0; strncmp(path, ":/", 2) == 0 && i < ARRAY_LEN(modes); i++) {
		size_t len = strcspn(path + 1, ":");

		if (strcmp(path + 1 + len, modes[i][0]) != 0)
			continue;
		while (len > 1 && path[len] == '/')
			len--;
		return json_pack("{s:s,s:s%,s:s}", "name", volume_name_argument(name), "path",
				 path + 1, len, "mode", modes[i][1]);
	}
	usage_error("--volume takes NAME:/PATH, perhaps with :ro or :layer, not \"%s\"", text);
}

void project_volume_name(const char *machine, const char *root, char name[ITEM_NAME_SIZE])
{
	char digest[DIGEST_SIZE];
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, machine, strlen(machine) + 1);
	sha256_add(&sha, root, strlen(root));
	sha256_finish(&sha, digest);
	snprintf(name, ITEM_NAME_SIZE, "%.*s-%.*s", NAME_KEPT_BYTES, strrchr(root, '/') + 1,
		 NAME_HASH_DIGITS, digest);
	for (char *c = name; *c; c++) {
		if (!strchr(VOLUME_NAME_CHARACTERS, *c) || (c == name && *c == '-'))
			*c = '_';
	}
}

static int push_project(const char *directory, char name[ITEM_NAME_SIZE], struct error *err)
{
	char root[PATH_MAX], home[PATH_MAX], machine[_POSIX_HOST_NAME_MAX + 1] = "";
	struct push push = { .name = name, .root = root, .fits = true };
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = push_find_root(directory, root, err);

	if (r < 0)
		return r;
	if (strcmp(root, "/") == 0 ||
	    (realpath(getenv("HOME") ?: "/", home) && strcmp(root, home) == 0))
		return fail(
			err, -EINVAL,
			"--project would give the sandbox all of %s, with any keys in it; name a "
			"project's directory",
			root);
	if (file_read_line(AT_FDCWD, "/etc/machine-id", machine, sizeof(machine)) < 0 ||
	    !machine[0])
		gethostname(machine, sizeof(machine) - 1);
	project_volume_name(machine, root, name);
	r = endpoint_find(&endpoint, NULL, err) ?: push_run(&push, &api, err);
	return r < 0 ? fail(err, r, "--project: %s", err->text) : 0;
}

static int add_project(const struct mount_options *options, json_t *request, json_t *volumes,
		       struct error *err)
{
	const char *cwd = json_text(request, "cwd");
	char name[ITEM_NAME_SIZE];
	int r = push_project(options->project, name, err);

	if (r < 0)
		return r;
	r = json_array_append_new(volumes,
				  json_pack("{s:s,s:s,s:s}", "name", name, "path", PROJECT_PATH,
					    "mode", options->layer ? "layered" : "read-only"));
	if (cwd[0] != '/' && cwd[0] != '~')
		r |= json_object_set_new(request, "cwd",
					 json_sprintf(PROJECT_PATH "%s%s", cwd[0] ? "/" : "", cwd));
	return r < 0 ? fail(err, -ENOMEM, "out of memory") : 0;
}

int mount_options_apply(const struct mount_options *options, json_t *request, struct error *err)
{
	if (options->layer && !options->project)
		usage_error("--layer goes with --project; for a volume, use NAME:/PATH:layer");
	if (!options->project && options->count == 0)
		return 0;

	cleanup_json json_t *volumes = json_array();
	int lost = json_object_set(request, "volumes", volumes);

	for (size_t i = 0; i < options->count; i++)
		lost |= json_array_append_new(volumes, volume_json(options->volumes[i]));
	if (lost)
		return fail(err, -ENOMEM, "out of memory");
	return options->project ? add_project(options, request, volumes, err) : 0;
}

bool mount_has_read_only_project(const json_t *holder)
{
	const json_t *volumes = json_object_get(holder, "volumes");

	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *volume = json_array_get(volumes, i);

		if (strcmp(json_text(volume, "path"), PROJECT_PATH) == 0)
			return strcmp(json_text(volume, "mode"), "read-only") == 0;
	}
	return false;
}
