#include "cli/api/profile.h"

#include <stdio.h>

#include "cli/api/endpoint.h"
#include "cli/api/reply.h"
#include "cli/fleet/fleet.h"
#include "cli/local/files.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"

const char *const profile_variables[] = { "KILN_URL",  "KILN_FLEET", "KILN_PKI", "KILN_CA",
					  "KILN_CERT", "KILN_KEY",   NULL };

static const char *picked;
static char in_use[PKI_NAME_MAX + 1];

void profile_pick(const char *name)
{
	picked = name;
}

const char *profile_in_use(void)
{
	return in_use[0] ? in_use : NULL;
}

static int find_file(char path[PATH_MAX], struct error *err)
{
	return files_default_dir(path, "XDG_CONFIG_HOME", ".config", "profiles.json", err);
}

int profiles_read(json_t **file, char path[PATH_MAX], struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(PROFILES_BYTES_MAX);
	json_error_t fault;
	int r = find_file(path, err);

	if (r < 0)
		return r;
	if (!files_exist(path)) {
		*file = json_pack("{s:{}}", "profiles");
		return *file ? 0 : fail(err, -ENOMEM, "out of memory");
	}
	r = files_read(path, &bytes, err);

	struct span text = buf_span(&bytes);

	r = r ?: text_of_file(path, &text, err);
	if (r < 0)
		return r;
	*file = json_loadb((const char *)text.data, text.len, JSON_REJECT_DUPLICATES, &fault);
	if (!*file)
		return fail(err, -EINVAL, "%.200s, line %d: %s", path, fault.line, fault.text);
	if (!json_is_object(json_object_get(*file, "profiles")))
		return fail(err, -EINVAL, "%.200s has no object \"profiles\"", path);
	return 0;
}

static bool any_variable_is_set(void)
{
	for (const char *const *name = profile_variables; *name; name++)
		if ((getenv(*name) ?: "")[0])
			return true;
	return false;
}

/* For a name that no saved profile has. */
static int pick_dev(const char *name, struct error *err)
{
	const char *colon = strchrnul(name, ':');
	const struct dev_role *role = *colon ? dev_role_find(colon + 1) : NULL;

	if (!span_equal(span_of(name, colon - name), span_text(PROFILE_DEV)))
		return fail(err, -ENOENT,
			    "there is no profile \"%s\"; `kiln profile ls` lists them", name);
	if (*colon && !role)
		return fail(err, -ENOENT,
			    "there is no profile \"%s\"; a dev node's role is " DEV_ROLES, name);
	endpoint_pick_dev_role(role);
	return 0;
}

int profile_apply(struct error *err)
{
	const char *name = picked ?: getenv("KILN_PROFILE") ?: "";
	cleanup_json json_t *file = NULL;
	char path[PATH_MAX];

	/* A service may have no home, and needs none. */
	if (!name[0] && (any_variable_is_set() || find_file(path, err) < 0))
		return 0;

	int r = profiles_read(&file, path, err);

	name = name[0] ? name : json_text(file, "default");
	if (r < 0 || !name[0])
		return r;

	const json_t *profile = json_object_get(json_object_get(file, "profiles"), name);

	r = json_is_object(profile) ? 0 : pick_dev(name, err);
	if (r < 0)
		return r;
	for (const char *const *variable = profile_variables; *variable; variable++) {
		const char *value = json_text(profile, *variable);

		if ((value[0] ? setenv(*variable, value, 1) : unsetenv(*variable)) < 0)
			return fail(err, -errno, "cannot set %s: %m", *variable);
	}
	/* That would be a node of some other fleet. */
	if (!fleet_path())
		unsetenv("KILN_NODE");
	snprintf(in_use, sizeof(in_use), "%s", name);
	/* A kiln that this one starts must follow those variables, and not another profile. */
	if (any_variable_is_set())
		unsetenv("KILN_PROFILE");
	else if (picked)
		setenv("KILN_PROFILE", json_is_object(profile) ? PROFILE_DEV : name, 1);
	return 0;
}
