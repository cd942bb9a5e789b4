#include "guest/agent/confine/pinning.h"

#include <stdio.h>

#include "guest/agent/confine/origin.h"
#include "guest/agent/file/file_path.h"
#include "guest/agent/volume/volumes.h"

#define PRELOAD_LIST "/etc/ld.so.preload"
#define PATH_IS "PATH="

/* A service that runs as root reads /root when it starts again. */
static const char *const system_dirs[] = {
	"/bin", "/boot", "/dev",  "/etc", "/lib",  "/lib32", "/lib64", "/libx32",
	"/opt", "/proc", "/root", "/run", "/sbin", "/sys",   "/usr",
};

/* Against the programs that others start, and the settings that they read from a home. */
static const char pins[] = "PAGER=cat\0"
			   "GIT_PAGER=cat\0"
			   "MANPAGER=cat\0"
			   "LESSSECURE=1\0"
			   "EDITOR=false\0"
			   "VISUAL=false\0"
			   "GIT_EDITOR=false\0"
			   "GIT_TERMINAL_PROMPT=0\0"
			   "GIT_CONFIG_GLOBAL=/dev/null\0"
			   "NPM_CONFIG_USERCONFIG=/dev/null\0"
			   "PIP_CONFIG_FILE=/dev/null\0"
			   "PYTHONNOUSERSITE=1";
static const char identity_names[] =
	"E2B_SANDBOX\0E2B_SANDBOX_ID\0E2B_TEMPLATE_ID\0KILN_SANDBOX_ID";

static struct span name_of(const char *variable)
{
	return span_of(variable, strcspn(variable, "="));
}

static const char *template_path(const struct charter *charter)
{
	struct cursor rest = cursor_of(charter->env);
	const char *variable, *found = AGENT_DEFAULT_PATH;

	while (cursor_string(&rest, &variable) == 0)
		if (strncmp(variable, PATH_IS, strlen(PATH_IS)) == 0)
			found = variable + strlen(PATH_IS);
	return found;
}

/* Takes the next absolute directory off a PATH. */
static bool next_dir(const char **list, char dir[PATH_MAX])
{
	while (**list) {
		size_t len = strcspn(*list, ":");

		snprintf(dir, PATH_MAX, "%.*s", (int)len, *list);
		*list += len + ((*list)[len] == ':');
		if (dir[0] == '/')
			return true;
	}
	return false;
}

static bool is_in_system_dir(const char *real)
{
	for (size_t i = 0; i < ARRAY_LEN(system_dirs); i++)
		if (path_is_within(real, system_dirs[i]))
			return !path_is_within(real, "/usr/src");
	return false;
}

/* A template may work in /opt/app, say. One that has no place of its own works in / or /usr. */
static bool is_workplace(const char *dir)
{
	return dir[0] && dir[1] &&
	       (strchr(dir + 1, '/') || strcmp(dir, "/root") == 0 || !is_in_system_dir(dir));
}

static bool is_in_workplace(const struct charter *charter, const char *real)
{
	return (is_workplace(charter->home) && path_is_within(real, charter->home)) ||
	       (is_workplace(charter->cwd) && path_is_within(real, charter->cwd)) ||
	       path_is_within(real, "/tmp");
}

bool pinning_is_system(const struct charter *charter, const char *real)
{
	char prefix[PATH_MAX];

	if (is_in_workplace(charter, real))
		return false;
	/* What is in /x/bin loads from /x/lib. */
	for (const char *list = template_path(charter); next_dir(&list, prefix);) {
		if (is_in_workplace(charter, prefix))
			continue;
		if (strchr(prefix + 1, '/'))
			path_ascend(prefix);
		if (!is_in_system_dir(prefix) &&
		    (path_is_within(real, prefix) || path_is_within(prefix, real)))
			return true;
	}
	return !real[1] || is_in_system_dir(real);
}

int pinning_check_guest(const struct charter *charter, struct error *err)
{
	const struct volume_mounts *mounts = volumes_mounted();

	for (uint32_t bay = 0; bay < mounts->count; bay++)
		if (mounts->at[bay].path[0] && pinning_is_system(charter, volumes_place(bay)))
			return fail(err, -EPERM,
				    "under this policy no command runs while a volume is mounted "
				    "among the template's programs, as %s is on " PATH_FORMAT,
				    mounts->at[bay].name, volumes_place(bay));
	if (charter->terms.pinned && access(PRELOAD_LIST, F_OK) == 0 &&
	    !origin_is_image(PRELOAD_LIST))
		return fail(err, -EPERM,
			    "under this policy no command runs while " PRELOAD_LIST
			    " is not the template's");
	return 0;
}

/* Returns 0, -ENOENT, or -EPERM for one that is not the image's. */
static int try_program(const char *dir, const char *name, char path[PATH_MAX])
{
	char real[PATH_MAX];
	struct stat st;

	if (snprintf(path, PATH_MAX, "%s%s%s", dir, dir[0] ? "/" : "", name) >= PATH_MAX ||
	    stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return -ENOENT;
	return origin_resolve(path, real) == 0 && origin_is_image(real) ? 0 : -EPERM;
}

static int search(const struct context *c, const char *program, char path[PATH_MAX])
{
	char dir[PATH_MAX];
	int worst = -ENOENT;

	if (strchr(program, '/'))
		return try_program(program[0] == '/' ? "" : c->cwd, program, path);
	for (const char *list = template_path(c->charter); next_dir(&list, dir);) {
		int r = try_program(dir, program, path);

		if (r == 0)
			return 0;
		worst = r == -EPERM ? r : worst;
	}
	return worst;
}

int pinning_find(const struct context *c, const char *program, char path[PATH_MAX],
		 struct error *err)
{
	int r = search(c, program, path);

	/* As in spawn_exec(). */
	if (r == -ENOENT && strcmp(program, "/bin/bash") == 0)
		r = search(c, "/bin/sh", path);
	if (r == -EPERM)
		return fail(err, r,
			    "under rules for commands only the template's own programs run, "
			    "and " PATH_FORMAT " was added or changed",
			    program);
	if (r < 0)
		path[0] = '\0';
	return 0;
}

/* Without the directories in which a caller could plant what the command starts in turn. */
static int put_path(const struct charter *charter, struct buf *out)
{
	int r = buf_put(out, PATH_IS, strlen(PATH_IS));
	size_t start = out->len;
	char dir[PATH_MAX];

	for (const char *list = template_path(charter); r == 0 && next_dir(&list, dir);)
		if (!is_in_workplace(charter, dir))
			r = buf_put(out, ":", out->len > start) ?: buf_put(out, dir, strlen(dir));
	return r ?: buf_put_string(out, out->len > start ? "" : AGENT_DEFAULT_PATH);
}

/* The context's variables begin with the template's, whose PATH must not come back that way. */
static int put_named(const struct context *c, struct span names, struct buf *out)
{
	struct cursor rest = cursor_of(buf_span(&c->env));
	const char *variable;
	int r = 0;

	while (r == 0 && cursor_string(&rest, &variable) == 0)
		if (strings_have(names, name_of(variable)) &&
		    !strings_have(c->charter->env, span_text(variable)))
			r = buf_put_string(out, variable);
	return r;
}

int pinning_put_variables(const struct context *c, struct buf *out)
{
	const struct charter *charter = c->charter;
	const struct terms *t = &charter->terms;
	int r;

	if ((r = buf_put(out, t->variables.data, t->variables.len)) < 0 ||
	    (r = buf_put(out, pins, sizeof(pins))) < 0 ||
	    (r = buf_put(out, charter->env.data, charter->env.len)) < 0 ||
	    (r = put_path(charter, out)) < 0 ||
	    (r = put_named(c, span_of(identity_names, sizeof(identity_names)), out)) < 0)
		return r;
	return put_named(c, t->passed, out);
}

int pinning_each_writable(const struct context *c, int (*fn)(void *arg, const char *real),
			  void *arg)
{
	const struct charter *charter = c->charter;
	const struct volume_mounts *mounts = volumes_mounted();
	const char *const dirs[] = { "/tmp", charter->home, charter->cwd, c->account.home, c->cwd };
	char real[PATH_MAX];
	int r = 0;

	/* A caller chooses the last two. /var has the package manager's scripts. */
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(dirs); i++)
		if (dirs[i][0] == '/' && origin_resolve(dirs[i], real) == 0 &&
		    !pinning_is_system(charter, real) &&
		    (is_in_workplace(charter, real) || !path_is_within(real, "/var")))
			r = fn(arg, real);
	for (uint32_t bay = 0; r == 0 && bay < mounts->count; bay++)
		if (mounts->at[bay].path[0] && !pinning_is_system(charter, volumes_place(bay)))
			r = fn(arg, volumes_place(bay));
	return r;
}
