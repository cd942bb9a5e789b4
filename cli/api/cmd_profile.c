/* `kiln profile save`, `use`, `ls` and `rm`. */
#include <libgen.h>

#include "cli/api/endpoint.h"
#include "cli/api/profile.h"
#include "cli/api/reply.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"

#define MISSING_NAME "give a profile's name"

static int write_profiles(const json_t *file, const char *path, struct error *err)
{
	cleanup_free char *text = json_dumps(file, JSON_INDENT(2) | JSON_SORT_KEYS);
	char dir[PATH_MAX];

	if (!text)
		return fail(err, -ENOMEM, "out of memory");
	snprintf(dir, sizeof(dir), "%s", path);

	int r = files_make_dir(dirname(dir), err);

	return r ?: files_replace(path, span_text(text), PRIVATE_MODE, err);
}

/* Paths become absolute, and keep their links, by which certificates are often replaced. */
static int take_variables(json_t *profile, struct error *err)
{
	char here[PATH_MAX];

	if (!getcwd(here, sizeof(here)))
		return fail(err, -errno, "cannot find this directory's path: %m");
	for (const char *const *name = profile_variables; *name; name++) {
		const char *value = getenv(*name) ?: "";
		bool is_path = name != profile_variables, is_relative = is_path && value[0] != '/';

		if (!value[0])
			continue;
		if (is_path && !files_exist(value))
			return fail(err, -ENOENT, "%s names no file", *name);
		if (json_object_set_new(profile, *name,
					json_sprintf("%s%s%s", is_relative ? here : "",
						     is_relative ? "/" : "", value)) < 0)
			return fail(err, -EINVAL, "%s is not UTF-8", *name);
	}
	return 0;
}

static int save(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *file = NULL;
	cleanup_json json_t *profile = json_object();
	struct endpoint endpoint;
	char path[PATH_MAX];

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'u' && endpoint_parse_address(&endpoint, optarg) < 0)
			usage_error("--url takes HOST, HOST:PORT or https://HOST:PORT");
		setenv(option == 'u' ? "KILN_URL" : "KILN_PKI",
		       option == 'u' ? endpoint.url : optarg, 1);
		/* A fleet would come before the address. */
		if (option == 'u')
			unsetenv("KILN_FLEET");
	}

	const char *name = option_operand(MISSING_NAME);

	if (!pki_name_valid(name) || strcmp(name, PROFILE_DEV) == 0)
		usage_error("a profile's name has letters, digits, dots, dashes and underscores, "
			    "and is not " PROFILE_DEV);
	if (fleet_path())
		setenv("KILN_FLEET", fleet_path(), 1);

	int r = take_variables(profile, err);

	if (r == 0 && !json_object_get(profile, "KILN_URL") && !fleet_path())
		usage_error("give --url or --fleet, or set KILN_URL");
	r = r ?: endpoint_find(&endpoint, NULL, err);
	r = r ?: profiles_read(&file, path, err);
	if (r == 0 && json_object_set(json_object_get(file, "profiles"), name, profile) < 0)
		r = fail(err, -ENOMEM, "out of memory");
	r = r ?: write_profiles(file, path, err);
	if (r == 0)
		say("saved; `--profile %s` picks it, and `kiln profile use %s` makes it the default",
		    name, name);
	return r;
}

static int change(int argc, char **argv, bool removes, struct error *err)
{
	cleanup_json json_t *file = NULL;
	char path[PATH_MAX];

	option_next(argc, argv);

	const char *name = option_operand(MISSING_NAME);
	int r = profiles_read(&file, path, err);
	json_t *profiles = json_object_get(file, "profiles");

	if (r < 0)
		return r;
	if (!json_object_get(profiles, name) && (removes || strcmp(name, PROFILE_DEV) != 0))
		return fail(err, -ENOENT,
			    "no profile \"%s\" is saved; `kiln profile ls` lists them", name);
	if (removes)
		json_object_del(profiles, name);
	if (removes && strcmp(json_text(file, "default"), name) == 0)
		json_object_del(file, "default");
	if (!removes && json_object_set_new(file, "default", json_string(name)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return write_profiles(file, path, err);
}

static int use(int argc, char **argv, struct error *err)
{
	return change(argc, argv, false, err);
}

static int forget(int argc, char **argv, struct error *err)
{
	return change(argc, argv, true, err);
}

static int list(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *file = NULL;
	bool as_json = false;
	char path[PATH_MAX];
	const char *name;
	json_t *profile;

	while (option_next(argc, argv))
		as_json = true;

	int r = profiles_read(&file, path, err);
	const char *chosen = json_string_value(json_object_get(file, "default")) ?: PROFILE_DEV;

	if (r == 0 && as_json)
		show_json(file, false);
	if (r < 0 || as_json)
		return r;
	show("%c %-16s the dev node", strcmp(chosen, PROFILE_DEV) == 0 ? '*' : ' ', PROFILE_DEV);
	json_object_foreach(json_object_get(file, "profiles"), name, profile)
		show("%c %-16s %s", strcmp(chosen, name) == 0 ? '*' : ' ', name,
		     json_text(profile,
			       json_object_get(profile, "KILN_FLEET") ? "KILN_FLEET" : "KILN_URL"));
	return 0;
}

const struct command command_profile_save = {
	.name = "profile save",
	.summary = "give a name to a node or a fleet, and the certificate to use there",
	.help = "NAME [OPTION]...\n\n"
		"  --url HOST[:PORT]  the node (default: KILN_URL); or --fleet FILE\n"
		"  --dir D            your CA and certificates (default: KILN_PKI)\n\n"
		"It also keeps KILN_CA, KILN_CERT and KILN_KEY as they are now, and replaces any profile\n"
		"of that name. --profile NAME, or KILN_PROFILE, then picks it for any command.\n\n"
		"  kiln profile save prod --url 192.0.2.7 --dir ~/kiln-pki\n"
		"  kiln status --profile prod\n",
	.options = (const struct option[]){ { "url", required_argument, NULL, 'u' },
					    PKI_DIR_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.needs_no_node = true,
	.run = save,
};

const struct command command_profile_use = {
	.name = "profile use",
	.summary = "choose the profile for when no variable names a node",
	.help = "NAME\n\n  kiln profile use prod\n  kiln profile use " PROFILE_DEV "\n",
	.options = (const struct option[]){ OPTIONS_END },
	.takes_operand = true,
	.needs_no_node = true,
	.run = use,
};

const struct command command_profile_ls = {
	.name = "profile ls",
	.summary = "list the profiles, with a star at the default",
	.help = "[--json]\n\n  kiln profile ls\n",
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.needs_no_node = true,
	.run = list,
};

const struct command command_profile_rm = {
	.name = "profile rm",
	.summary = "forget a profile; the files that it names stay",
	.help = "NAME\n\n  kiln profile rm prod\n",
	.options = (const struct option[]){ OPTIONS_END },
	.takes_operand = true,
	.needs_no_node = true,
	.run = forget,
};
