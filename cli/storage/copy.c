#include "cli/storage/copy.h"

#include "cli/terminal/text.h"

int copy_path_set(struct copy_path *path, const char *text, struct error *err)
{
	path->text[0] = '\0';
	return copy_path_add(path, text, err);
}

int copy_path_add(struct copy_path *path, const char *name, struct error *err)
{
	size_t len = strlen(path->text);
	bool slash = name[0] && len > 0 && path->text[len - 1] != '/';

	if (len + slash + strlen(name) >= sizeof(path->text))
		return fail(err, -ENAMETOOLONG, "a path is over %d bytes: %.200s... %.200s",
			    PATH_MAX - 1, path->text, name);
	snprintf(path->text + len, sizeof(path->text) - len, "%s%s", slash ? "/" : "", name);
	return 0;
}

int copy_route(struct copy *copy, const char *rest, const char *name, const char *value,
	       struct error *err)
{
	copy->route = route_of(copy->id, rest);

	int r = route_add(&copy->route, "path", copy->remote.text);

	r = r ?: route_add(&copy->route, "user", copy->user);
	r = r ?: route_add(&copy->route, name, value);
	return r < 0 ? fail(err, r, "cannot make a request: %s", strerror(-r)) : 0;
}

int copy_post(struct copy *copy, const char *rest, json_t *taken, struct error *err)
{
	cleanup_json json_t *body = taken;

	copy->route = route_of(copy->id, rest);
	if (!body || route_add(&copy->route, "user", copy->user) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return api_ask(&copy->api, "POST", copy->route.text, body, API_SANDBOX_MS, err);
}

int copy_stat(struct copy *copy, bool follow, struct guest_entry *entry, struct error *err)
{
	int r = copy_route(copy, "/files/stat", "follow", follow ? "true" : NULL, err);

	r = r ?: api_ask(&copy->api, "GET", copy->route.text, NULL, API_SANDBOX_MS, err);
	if (r == -EREMOTEIO && reply_refused_as(&copy->api.reply, "missing"))
		return fail(err, -ENOENT, "there is no %s in the sandbox", copy->remote.text);
	if (r == 0 && guest_entry_read(copy->api.reply.document, entry) < 0)
		return fail(err, -EBADMSG, "the node gave a malformed entry for %s",
			    copy->remote.text);
	return r;
}

int copy_fail(const struct copy *copy, int code, const char *verb, struct error *err)
{
	const char *path = copy->local.text;
	size_t cut = strlen(path) - MIN(strlen(path), ERROR_SIZE / 2);

	return fail(err, code, "cannot %s %s%s: %s", verb, cut ? "..." : "", path + cut,
		    strerror(-code));
}

static bool concerns_one_file(const struct copy *copy, int code)
{
	static const int local[] = { ENOENT,  EACCES, EPERM,	    EEXIST, EISDIR,
				     ENOTDIR, ELOOP,  ENAMETOOLONG, EILSEQ, EINVAL };
	static const char *const remote[] = { "missing", "exists", "denied", "invalid_request" };

	for (size_t i = 0; i < ARRAY_LEN(local); i++) {
		if (code == -local[i])
			return true;
	}
	for (size_t i = 0; code == -EREMOTEIO && i < ARRAY_LEN(remote); i++) {
		if (reply_refused_as(&copy->api.reply, remote[i]))
			return true;
	}
	return false;
}

int copy_go_on(struct copy *copy, int code, struct error *err)
{
	if (!concerns_one_file(copy, code))
		return code;
	progress_clear(&copy->progress);
	say("%s", err->text);
	copy->failed = true;
	return 0;
}

int copy_conclude(struct copy *copy, int result, bool as_json)
{
	cleanup_json json_t *totals = progress_json(&copy->progress);

	progress_clear(&copy->progress);
	if (result < 0)
		return result;
	if (!copy->failed || copy->progress.files > 0)
		progress_finish(&copy->progress);
	if (as_json)
		show_json(totals, false);
	return copy->failed ? EXIT_FAILURE : 0;
}

void copy_note_special(struct copy *copy, const char *path)
{
	progress_clear(&copy->progress);
	say("leaving out %s, which is a pipe, a socket or a device", path);
}

void copy_note_link(struct copy *copy, const char *path)
{
	progress_clear(&copy->progress);
	say("%s is a link, and is copied as one; -L copies what it leads to", path);
}
