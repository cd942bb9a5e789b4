#include "guest/agent/process/context.h"

#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "guest/agent/boot/login.h"
#include "guest/agent/boot/trust.h"
#include "guest/agent/confine/pinning.h"

int context_path(const struct context *c, const char *path, char full[PATH_MAX], struct error *err)
{
	bool relative = path[0] != '/';
	int len = snprintf(full, PATH_MAX, "%s%s%s", relative ? c->cwd : "", relative ? "/" : "",
			   path);

	if (len >= PATH_MAX)
		return fail(err, -ENAMETOOLONG, "the path %.100s... is longer than %d bytes", path,
			    PATH_MAX - 1);
	return 0;
}

int context_make_dirs(const struct context *c, const char *path, struct error *err)
{
	char part[PATH_MAX];
	struct stat st;

	if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return 0;
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);

		bool made = mkdir(part, 0755) == 0;

		if (made ? chown(part, c->account.uid, c->account.gid) < 0 : errno != EEXIST)
			return fail(err, -errno, "make the directory %.300s: %m", part);
		if (stat(part, &st) < 0 || !S_ISDIR(st.st_mode))
			return fail(err, -ENOTDIR, "%.300s is not a directory", part);
	}
	return 0;
}

int context_set_cwd(struct context *c, const char *cwd, struct error *err)
{
	char full[PATH_MAX];
	int r;

	if ((r = context_path(c, cwd, full, err)) < 0 || (r = context_make_dirs(c, full, err)) < 0)
		return fail(err, r, "cwd: %s", err->text);
	memcpy(c->cwd, full, sizeof(full));
	return 0;
}

int context_enter(struct context *c, const char *cwd, struct error *err)
{
	bool at_home = cwd[0] == '~' && (cwd[1] == '/' || !cwd[1]);
	char full[PATH_MAX];
	struct stat st;

	if (at_home)
		memcpy(c->cwd, c->account.home, sizeof(c->cwd));
	if (context_path(c, at_home ? cwd + 1 + strspn(cwd + 1, "/") : cwd, full, err) < 0)
		return fail(err, -EINVAL, "cwd: %s", err->text);
	if (stat(full, &st) < 0)
		return fail(err, -EINVAL, "cwd '%.300s' does not exist", full);
	if (!S_ISDIR(st.st_mode))
		return fail(err, -EINVAL, "cwd '%.300s' is not a directory", full);
	memcpy(c->cwd, full, sizeof(full));
	return 0;
}

int context_set(struct context *c, const struct agent_msg *m, const struct context *defaults,
		struct error *err)
{
	const char *user = m->context.user, *cwd = m->context.cwd;
	bool inherit = defaults && !user[0];
	int r = 0;

	c->env.len = 0;
	if ((defaults && buf_put(&c->env, defaults->env.data, defaults->env.len) < 0) ||
	    buf_put(&c->env, m->context.env.data, m->context.env.len) < 0)
		return fail(err, -ENOMEM, "env: no memory for it");
	if (inherit)
		c->account = defaults->account;
	else if ((r = account_find(&c->account, user[0] ? user : "root", err)) < 0)
		return r;

	/* An account such as nobody has a home that is meant not to exist. */
	bool stay = inherit || (defaults && defaults->cwd_for_all);
	const char *start = stay ? defaults->cwd : c->account.home;

	snprintf(c->cwd, sizeof(c->cwd), "%s", stay || access(start, F_OK) == 0 ? start : "/");
	return cwd[0] ? context_set_cwd(c, cwd, err) : 0;
}

void context_done(struct context *c)
{
	buf_done(&c->env);
}

static int put_variable(struct buf *out, const char *name_and_sign, const char *value)
{
	int r = buf_put(out, name_and_sign, strlen(name_and_sign));

	return r < 0 ? r : buf_put_string(out, value);
}

static int compare_names(const void *a, const void *b)
{
	size_t len_a = strcspn(a, "="), len_b = strcspn(b, "=");

	return len_a != len_b ? (len_a < len_b ? -1 : 1) : memcmp(a, b, len_a);
}

static void keep_node(void *key)
{
	(void)key;
}

/* Walks backwards, so that the first of a name that it meets is the one that counts. */
static int put_last_of_each(struct span all, struct buf *out)
{
	void *seen = NULL;
	int r = 0;

	for (size_t end = all.len; r == 0 && end > 0;) {
		const uint8_t *previous = memrchr(all.data, '\0', end - 1);
		const char *variable = (const char *)(previous ? previous + 1 : all.data);
		const char **found = tsearch(variable, &seen, compare_names);

		if (!found)
			r = -ENOMEM;
		else if (*found == variable)
			r = buf_put_string(out, variable);
		end = (const uint8_t *)variable - all.data;
	}
	tdestroy(seen, keep_node);
	return r;
}

static int take_env(struct context *c, struct buf *env, int r)
{
	struct buf old = c->env;

	if (r == 0) {
		c->env = *env;
		*env = old;
	}
	return r;
}

int context_add_env(struct context *c, struct span env)
{
	cleanup_buf struct buf all = BUF_INIT(CONTEXT_ENV_MAX);

	return take_env(c, &all,
			put_last_of_each(buf_span(&c->env), &all) ?:
								    buf_put(&all, env.data, env.len));
}

static int put_renamed(struct buf *out, const char *variable, const char *old_id,
		       const char *new_id)
{
	static const char *const names[] = { "KILN_SANDBOX_ID=", "E2B_SANDBOX_ID=" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strncmp(variable, names[i], strlen(names[i])) == 0 &&
		    strcmp(variable + strlen(names[i]), old_id) == 0)
			return put_variable(out, names[i], new_id);
	return buf_put_string(out, variable);
}

int context_rename(struct context *c, const char *old_id, const char *new_id)
{
	cleanup_buf struct buf all = BUF_INIT(CONTEXT_ENV_MAX);
	struct cursor rest = cursor_of(buf_span(&c->env));
	const char *variable;
	int r = 0;

	while (r == 0 && cursor_string(&rest, &variable) == 0)
		r = put_renamed(&all, variable, old_id, new_id);
	return take_env(c, &all, r);
}

int context_environment(const struct context *c, const char *extra, struct buf *out)
{
	cleanup_buf struct buf all = BUF_INIT(CONTEXT_ENV_MAX);
	const struct account *a = &c->account;
	int r;

	if ((r = put_variable(&all, "PATH=", AGENT_DEFAULT_PATH)) < 0 ||
	    (r = put_variable(&all, "HOME=", a->home)) < 0 ||
	    (r = put_variable(&all, "USER=", a->name)) < 0 ||
	    (r = put_variable(&all, "LOGNAME=", a->name)) < 0 ||
	    (r = put_variable(&all, "SHELL=", a->shell)) < 0 ||
	    (r = buf_put(&all, trust_variables().data, trust_variables().len)) < 0 ||
	    (extra && (r = buf_put_string(&all, extra)) < 0))
		return r;
	if (context_is_pinned(c))
		r = pinning_put_variables(c, &all);
	else
		r = buf_put(&all, c->env.data, c->env.len) ?:
			    login_put_variable(buf_span(&c->env), &all);
	return r ?: put_last_of_each(buf_span(&all), out);
}
