/* --volume, --project and --layer, as members of a request. Each exits after a mistake. */
#pragma once

#include "lib/storage/volume.h"
#include "lib/text/json_bytes.h"

#define PROJECT_PATH "/project"

enum {
	OPTION_VOLUME = 768,
	OPTION_PROJECT,
	OPTION_LAYER
};

// clang-format off
#define MOUNT_OPTIONS \
	{ "volume", required_argument, NULL, OPTION_VOLUME }, \
	{ "project", required_argument, NULL, OPTION_PROJECT }, \
	{ "layer", no_argument, NULL, OPTION_LAYER }
// clang-format on
#define MOUNT_HELP                                                                                   \
	"  --project DIR         push DIR, less .git and what git ignores, and start in it, at\n"    \
	"                        " PROJECT_PATH ". It is read-only there\n"                          \
	"  --layer               put a writable layer on the project, which ends with the sandbox\n" \
	"  --volume NAME:/PATH[:ro|:layer]\n"                                                        \
	"                        mount a volume, writable by default; may be repeated\n"

/* It starts as all zeros. */
struct mount_options {
	const char *project;
	bool layer;
	size_t count;
	const char *volumes[BAYS];
};

/* Takes the option if it is one of MOUNT_OPTIONS, and says whether it was. */
bool mount_option(struct mount_options *options, int option);

/* After all other options: pushes the project, and sets the request's "volumes" and "cwd". */
int mount_options_apply(const struct mount_options *options, json_t *request, struct error *err);

/* Whether a request, or a sandbox as the node describes it, has a project that has no layer. */
bool mount_has_read_only_project(const json_t *holder);

/* root is absolute. The same directory of the same machine always gets the same name. */
void project_volume_name(const char *machine, const char *root, char name[ITEM_NAME_SIZE]);
