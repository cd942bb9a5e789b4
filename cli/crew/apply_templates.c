/*
 * Each node builds a template itself, by way of `kiln template`. Its version gets a tag made of a digest
 * of the request, with all of its files, by which the next run knows that it is there.
 */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <uv.h>

#include "cli/crew/apply.h"
#include "cli/crew/recipe_tag.h"
#include "cli/local/own_path.h"
#include "cli/template/registry.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/sha256.h"

#define REQUEST_BYTES_MAX (16 * MIB)

static void add_word(json_t *words, const char *option, const char *value)
{
	/* One that is lost leaves a null, which run() refuses. */
	if (json_array_append_new(words, json_sprintf("%s%s", option, value)) < 0)
		json_array_append(words, json_null());
}

static void add_options(const struct apply *a, const json_t *wish, json_t *words)
{
	static const struct {
		const char *key, *option;
		bool is_path;
	} options[] = {
		{ "cpus", "--cpus=", false },	      { "memory", "--memory=", false },
		{ "disk", "--disk=", false },	      { "warm", "--warm=", false },
		{ "start", "--start=", false },	      { "ready", "--ready=", false },
		{ "username", "--username=", false }, { "reference", "--reference=", false },
		{ "dockerfile", "--file=", true },    { "ca", "--ca=", true }
	};
	const char *name;
	json_t *value;

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		const char *text = json_text(wish, options[i].key);

		if (text[0])
			add_word(words, options[i].option,
				 options[i].is_path ? apply_path(a, text).text : text);
	}
	json_object_foreach(json_object_get(wish, "args"), name, value) {
		cleanup_json json_t *pair = json_sprintf("%s=%s", name, json_string_value(value));

		add_word(words, "--build-arg=", json_string_value(pair) ?: "");
	}
	if (json_flag(wish, "plain_http"))
		add_word(words, "--plain-http", "");
}

static json_t *words_for(const struct apply *a, const struct member *m, const json_t *wish)
{
	const char *kind = json_text(wish, "kind"), *source = json_text(wish, "source");
	bool is_image = strcmp(kind, "image") == 0, is_added = strcmp(kind, "add") == 0;
	json_t *words = json_pack("[s,s,s,s]", "kiln", "template", is_image ? "import" : kind,
				  json_text(wish, "name"));

	if (is_image)
		add_word(words, strstr(source, "://") ? "" : "docker://", source);
	else
		add_word(words, is_added ? "--from=" : "", apply_path(a, source).text);
	if (json_flag(wish, "shared") && !is_added)
		add_word(words, "--shared", "");
	if (json_text(wish, "revision")[0] && strcmp(kind, "build") == 0)
		add_word(words, "--pull", "");
	add_word(words, "--fleet=", fleet_path());
	add_word(words, "--node=", m->name);
	add_options(a, wish, words);
	return words;
}

/* Returns 0 or a positive errno. */
static int spawn(const json_t *words, int output, pid_t *pid)
{
	cleanup_free char **argv = (char **)calloc(json_array_size(words) + 1, sizeof(*argv));
	posix_spawn_file_actions_t actions;
	char self[PATH_MAX];
	int code = -own_path_to_run(self);

	if (code)
		return code;
	for (size_t i = 0; argv && i < json_array_size(words); i++)
		if (!(argv[i] = (char *)json_string_value(json_array_get(words, i))))
			return ENOMEM;
	if (!words || !argv || posix_spawn_file_actions_init(&actions) != 0)
		return ENOMEM;
	/* If our parent left it ignored, no exit status would be kept. */
	signal(SIGCHLD, SIG_DFL);
	code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	code = code ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	code = code ?: posix_spawn(pid, self, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

/* The variable is put back, as another template may have its password from there. */
static int spawn_with_password(const char *password, const json_t *words, int output, pid_t *pid)
{
	const char *own = getenv(PASSWORD_VARIABLE);
	cleanup_free char *kept = own ? strdup(own) : NULL;

	if ((own && !kept) || setenv(PASSWORD_VARIABLE, password, 1) < 0)
		return ENOMEM;

	int code = spawn(words, output, pid);

	return (kept ? setenv(PASSWORD_VARIABLE, kept, 1) : unsetenv(PASSWORD_VARIABLE)) < 0 ?
		       ENOMEM :
		       code;
}

/* Runs this program, which tells of its own failure. */
static int run(const json_t *wish, const json_t *words, struct buf *output, struct error *err)
{
	const char *variable = json_text(wish, "password_env");
	int ends[2], status = -1;
	pid_t pid = 0;
	int r = uv_pipe(ends, 0, 0);

	if (r < 0)
		return fail(err, r, "cannot make a pipe: %s", uv_strerror(r));
	r = -spawn_with_password(getenv(variable) ?: "", words, ends[1], &pid);
	close(ends[1]);
	r = r ?: read_all(ends[0], output);
	close(ends[0]);
	while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	if (r < 0)
		return fail(err, r, "cannot run `kiln template`: %s", strerror(-r));
	return status == 0 ? 0 : fail(err, -ECHILD, "`kiln template` failed, as it says above");
}

/* One that starts from another of the file's changes with that. */
static json_t *tag_for(const struct apply *a, const json_t *wish, const json_t *request)
{
	const char *from = json_text(json_object_get(request, "from"), "template");
	const json_t *parent = json_object_getn(a->templates, from, strcspn(from, ":"));
	cleanup_json json_t *all = json_pack("[O,s,s]", request, json_text(wish, "revision"),
					     json_text(parent, "tag"));
	cleanup_free char *text = json_dumps(all, JSON_SORT_KEYS | JSON_COMPACT);
	char digest[DIGEST_SIZE];

	if (!text)
		return NULL;
	sha256_of(span_text(text), digest);
	return json_sprintf(RECIPE_TAG_START "%.*s", RECIPE_TAG_DIGITS, digest);
}

static int check_order(const struct apply *a, const char *name, struct error *err)
{
	const char *other;
	json_t *earlier;

	json_object_foreach(a->templates, other, earlier) {
		const json_t *from = json_object_get(json_object_get(earlier, "request"), "from");
		const char *parent = json_text(from, "template");

		if (span_equal(span_of(parent, strcspn(parent, ":")), span_text(name)))
			return fail(err, -EINVAL,
				    "the template %s starts from %s, which must come first", other,
				    name);
	}
	return 0;
}

static int prepare(struct apply *a, json_t *wish, struct error *err)
{
	const char *name = json_text(wish, "name"), *variable = json_text(wish, "password_env");
	cleanup_buf struct buf output = BUF_INIT(REQUEST_BYTES_MAX);
	int r = json_flag(wish, "shared") ?
			apply_needs_operator(a, "a template without `shared: false`", err) :
			0;

	r = r ?: check_order(a, name, err);
	if (r < 0 || json_flag(wish, "absent"))
		return r;
	if (variable[0] && !(getenv(variable) ?: "")[0])
		return fail(err, -EINVAL, "the variable in password_env is empty, or not set");

	cleanup_json json_t *words = words_for(a, a->crew.at, wish);

	add_word(words, "--dry-run", "");
	if ((r = run(wish, words, &output, err)) < 0)
		return fail(err, r, "the template %s: %s", name, err->text);

	json_t *request = json_loadb((const char *)output.data, output.len, JSON_ALLOW_NUL, NULL);

	r = json_set(wish, "request", request, err);
	r = r ?: json_set(wish, "tag", tag_for(a, wish, request), err);
	return r ?: json_set(a->templates, name, json_incref(wish), err);
}

static int list_versions(struct member *m, const json_t *wish, json_t **versions, struct error *err)
{
	struct route route = { ROUTE_TEMPLATES };

	if (route_add(&route, "name", json_text(wish, "name")) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return member_list(m, &route, "templates", versions, err);
}

static bool is_ours(const json_t *version, const json_t *wish)
{
	return strcmp(json_text(version, "owner"),
		      json_flag(wish, "shared") ? "shared" : "tenant") == 0;
}

/* A node that cannot say is reported when its turn comes. */
static int check(struct member *m, const json_t *wish, struct error *err)
{
	cleanup_json json_t *versions = NULL;
	const json_t *version;

	if (list_versions(m, wish, &versions, err) < 0 && m->lost)
		member_missed(m, "%s", err->text);
	json_for_each(version, versions) {
		const char *owner = json_text(version, "owner");

		if (!is_ours(version, wish) && strcmp(owner, "shared") != 0)
			return fail(err, -EEXIST, "on %s, the name %s belongs to %s", m->name,
				    json_text(wish, "name"),
				    strcmp(owner, "node") == 0 ?
					    "a template of the node's configuration" :
					    "your own tenant's template, which hides a shared one");
	}
	return 0;
}

/* The default version, if there is one; with any_tag, whichever is first. */
static const json_t *find_ours(const json_t *versions, const json_t *wish, bool any_tag)
{
	const json_t *version;

	json_for_each(version, versions)
		if (is_ours(version, wish) &&
		    (any_tag || json_has_text(json_object_get(version, "tags"), "default")))
			return version;
	return NULL;
}

/* `kiln template set` leaves the tag. */
static bool is_current(const json_t *version, const json_t *wish)
{
	static const char *const sizes[] = { "cpus", "memory_bytes", "disk_bytes", "warm" };
	const json_t *request = json_object_get(wish, "request");

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		if (json_object_get(request, sizes[i]) &&
		    json_count(request, sizes[i]) != json_count(version, sizes[i]))
			return false;
	return json_has_text(json_object_get(version, "tags"), json_text(wish, "tag")) &&
	       !json_text(version, "problem")[0];
}

static int remove_template(struct member *m, const json_t *wish, const char *tag, struct error *err)
{
	char rest[2 * TAG_SIZE];

	snprintf(rest, sizeof(rest), "%s%.*s%s", tag ? "/tags/" : "", TAG_SIZE, tag ?: "",
		 json_flag(wish, "shared") ? "?shared=true" : "");
	return member_ask(m, "DELETE",
			  route_named(ROUTE_TEMPLATES, json_text(wish, "name"), rest).text, NULL,
			  err);
}

/* A build that comes out the same joins the last version, which has room for only so many tags. */
static int drop_old_tags(struct member *m, const json_t *wish, struct error *err)
{
	cleanup_json json_t *versions = NULL;
	int r = list_versions(m, wish, &versions, err);
	const json_t *tag;

	json_for_each(tag, json_object_get(find_ours(versions, wish, false), "tags")) {
		const char *text = json_string_value(tag) ?: "";

		if (r == 0 && is_recipe_tag(text) && strcmp(text, json_text(wish, "tag")) != 0)
			r = remove_template(m, wish, text, err);
	}
	return r;
}

static int build(struct apply *a, struct member *m, const json_t *wish, struct error *err)
{
	cleanup_buf struct buf output = BUF_INIT(REQUEST_BYTES_MAX);
	cleanup_json json_t *words = words_for(a, m, wish);

	add_word(words, "--tag=", "default");
	add_word(words, "--tag=", json_text(wish, "tag"));
	say("%s: building the template %s", m->name, json_text(wish, "name"));
	return run(wish, words, &output, err) ?: drop_old_tags(m, wish, err);
}

static void apply(struct apply *a, struct member *m, const json_t *wish)
{
	const char *name = json_text(wish, "name");
	cleanup_json json_t *versions = NULL;
	bool absent = json_flag(wish, "absent");
	struct error err;
	int r = list_versions(m, wish, &versions, &err);
	const json_t *version = find_ours(versions, wish, absent);

	if (r == 0 && (absent ? !version : is_current(version, wish)))
		return;
	/* It is drained for good, and builds nothing. */
	if (r == 0 && m->node->retiring && !absent)
		return;
	if (r == 0 && !a->dry_run)
		r = absent ? remove_template(m, wish, NULL, &err) : build(a, m, wish, &err);
	if (r < 0)
		member_missed(m, "the template %s: %s", name, err.text);
	else
		member_changed(m, "%s the template %s", absent ? "removed" : "built", name);
}

const struct apply_kind apply_templates = { "templates", prepare, check, apply };
