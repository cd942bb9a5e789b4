#include "supervisor/build/settings.h"

#include <stdio.h>

#include "lib/build/expand.h"
#include "lib/build/recipe.h"
#include "lib/text/scan.h"

int settings_init(struct settings *s)
{
	*s = (struct settings){ .user = "root", .env = json_object(), .args = json_object() };
	return s->env && s->args ? 0 : -ENOMEM;
}

void settings_done(struct settings *s)
{
	json_decref(s->env);
	json_decref(s->args);
}

int settings_set_user(struct settings *s, const char *user, struct error *err)
{
	if (strlen(user) >= sizeof(s->user))
		return fail(err, -EINVAL, "the user, with any group, is longer than %zu bytes",
			    sizeof(s->user) - 1);
	snprintf(s->user, sizeof(s->user), "%s", user[0] ? user : "root");
	return 0;
}

int settings_set_cwd(struct settings *s, const char *path, struct error *err)
{
	struct cursor rest = cursor_of(span_text(path));
	bool from_root = path[0] == '/' || strcmp(s->cwd, "/") == 0;
	char cwd[PATH_MAX];
	size_t len = snprintf(cwd, sizeof(cwd), "%s", from_root ? "" : s->cwd);

	while (rest.left > 0) {
		struct span part = cursor_until(&rest, '/');

		if (span_equal(part, span_text(".."))) {
			const char *slash = memrchr(cwd, '/', len);

			len = slash ? (size_t)(slash - cwd) : 0;
		} else if (part.len > 0 && !span_equal(part, span_text("."))) {
			if (part.len + 1 >= sizeof(cwd) - len)
				return fail(err, -EINVAL, "the directory is longer than %d bytes",
					    PATH_MAX - 1);
			cwd[len++] = '/';
			memcpy(cwd + len, part.data, part.len);
			len += part.len;
		}
	}
	snprintf(s->cwd, sizeof(s->cwd), "%.*s", (int)MAX(len, 1), len > 0 ? cwd : "/");
	return 0;
}

int settings_set(struct settings *s, json_t *variables, struct span name, const char *value,
		 struct error *err)
{
	const char *key = (const char *)name.data;
	const json_t *old = json_object_getn(variables, key, name.len);
	size_t bytes = s->variables_bytes + strlen(value);

	bytes = old ? bytes - json_string_length(old) : bytes + name.len + 2;
	if (bytes > VARIABLES_MAX)
		return fail(err, -EMSGSIZE, "the variables take over %llu KiB",
			    VARIABLES_MAX / KIB);
	if (json_object_setn_new(variables, key, name.len, json_string(value)) < 0)
		return fail(err, -EINVAL, "a variable is not UTF-8, or there is no memory for it");
	s->variables_bytes = bytes;
	return 0;
}

int settings_set_pair(struct settings *s, const char *pair, struct error *err)
{
	const char *sign = strchr(pair, '=');

	if (!sign || sign == pair)
		return 0;
	return settings_set(s, s->env, span_of(pair, sign - pair), sign + 1, err);
}

static const char *look_up(void *settings, struct span name)
{
	struct settings *s = settings;
	const char *key = (const char *)name.data;
	const json_t *value = json_object_getn(s->env, key, name.len) ?:
				      json_object_getn(s->args, key, name.len);

	if (value)
		return json_string_value(value);
	if (span_equal(name, span_text("PATH")))
		return AGENT_DEFAULT_PATH;
	if (!s->knows_home || !span_equal(name, span_text("HOME")))
		return NULL;
	snprintf(s->home, sizeof(s->home), "/home/%.*s", (int)strcspn(s->user, ":"), s->user);
	return strcmp(s->home, "/home/root") == 0 ? "/root" : s->home;
}

int settings_expand(struct settings *s, const char *text, json_t **result, struct error *err)
{
	cleanup_buf struct buf expanded = BUF_INIT(RECIPE_TEXT_MAX + 1);
	int r = expand(text, look_up, s, &expanded, err);

	if (r < 0)
		return r;
	*result = json_string((const char *)expanded.data);
	return *result ? 0 : fail(err, -ENOMEM, "the build is out of memory");
}

json_t *settings_environment(const struct settings *s)
{
	cleanup_json json_t *all = json_copy(s->args);

	return json_object_update(all, s->env) < 0 ? NULL : json_incref(all);
}
