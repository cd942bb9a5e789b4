/*
 * A name that is in a layer's upper directory has been touched, and one that is missing from the
 * mount has been removed; whatever else is as in the volume. A directory of the volume cannot be
 * renamed in a layer, only copied, so that holds at every depth.
 */
#include "cli/storage/diff.h"

#include <fcntl.h>

#include "cli/local/ignore.h"
#include "cli/sandbox/mount_option.h"
#include "cli/storage/copy_out.h"
#include "cli/storage/patch.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/storage/volume.h"

#define RULES_DIR "rules"

/* The first two are a patch's sides. */
enum view {
	VIEW_LOWER = PATCH_OLD,
	VIEW_MOUNT = PATCH_NEW,
	VIEW_UPPER,
	VIEWS
};

struct left_out {
	size_t count;
	struct copy_path first;
};

struct diff {
	struct copy copy; /* its local path is the entry in hand, from the volume's root */
	char roots[VIEWS][VOLUME_PATH_SIZE];
	struct patch patch;
	struct ignore ignore; /* of a work tree that has only directories and .gitignore files */
	struct guest_entry entry;
	size_t entries;
	struct left_out ignored, refused;
};

static int aim(struct diff *d, enum view view, struct error *err)
{
	return copy_path_set(&d->copy.remote, d->roots[view], err) ?:
		       copy_path_add(&d->copy.remote, d->copy.local.text, err);
}

/* The directory in hand, as an object with a member for each name. */
static int list(struct diff *d, enum view view, json_t **named, struct error *err)
{
	cleanup_json json_t *items = NULL;
	char name[NAME_MAX + 1];
	int r = aim(d, view, err) ?: copy_list(&d->copy, &items, err);

	*named = json_object();
	for (size_t i = 0; r == 0 && i < json_array_size(items); i++) {
		json_t *item = json_array_get(items, i);

		if (guest_entry_name(item, name) < 0 || guest_entry_read(item, &d->entry) < 0)
			return fail(err, -EBADMSG,
				    "%.200s lists \"%.200s\", which no directory could hold",
				    d->copy.remote.text, json_text(item, "name"));
		if (json_object_set_nocheck(*named, name, item) < 0)
			return fail(err, -ENOMEM, "out of memory");
	}
	return r;
}

/* Reads it into d->entry too. 0 if there is none, or if it is nothing that a patch could hold. */
static mode_t kind_of(struct diff *d, const json_t *item)
{
	return item && guest_entry_read(item, &d->entry) == 0 ? d->entry.mode & S_IFMT : 0;
}

static int download(struct diff *d, enum view view, int fd, struct error *err)
{
	int r = aim(d, view, err) ?: copy_download(&d->copy, fd, d->entry.size, err);

	progress_end_file(&d->copy.progress, r == 0);
	return r;
}

/* Anything but a file or a link adds nothing. */
static int add_version(struct diff *d, enum view view, const json_t *item, struct error *err)
{
	enum patch_side side = (enum patch_side)view;
	mode_t kind = kind_of(d, item);
	int fd = d->patch.streams[side];

	if (kind != S_IFREG && kind != S_IFLNK)
		return 0;

	int r = patch_begin_file(&d->patch, side, d->copy.local.text, d->entry.mode, err);

	if (r == 0 && kind == S_IFREG)
		r = download(d, view, fd, err);
	else if (r == 0 && (r = write_all(fd, d->entry.target, strlen(d->entry.target))) < 0)
		copy_fail(&d->copy, r, "write", err);
	return r ?: patch_end_file(&d->patch, side, err);
}

/* Makes the entry in hand in the rules' work tree. Returns a file's descriptor, or else 0. */
__attribute__((noinline)) static int add_to_rules(struct diff *d, bool is_file, struct error *err)
{
	char path[2 * PATH_MAX];
	int dir = d->patch.repository.fd;

	snprintf(path, sizeof(path), RULES_DIR "/%s", d->copy.local.text);

	int r = is_file ? openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) :
			  mkdirat(dir, path, 0700);

	return r < 0 && errno != EEXIST ? copy_fail(&d->copy, -errno, "make room for", err) :
					  MAX(r, 0);
}

static int fetch_rules(struct diff *d, const json_t *now, struct error *err)
{
	size_t len = strlen(d->copy.local.text);

	if (!d->ignore.git.pid || kind_of(d, json_object_get(now, ".gitignore")) != S_IFREG)
		return 0;

	cleanup_close int fd = copy_path_add(&d->copy.local, ".gitignore", err) ?:
				       add_to_rules(d, true, err);
	int r = fd < 0 ? fd : download(d, VIEW_MOUNT, fd, err);

	d->copy.local.text[len] = '\0';
	return r;
}

static void leave_out(const struct diff *d, struct left_out *left_out)
{
	if (left_out->count++ == 0)
		left_out->first = d->copy.local;
}

static int compare_directory(struct diff *d, bool was, bool is, int depth, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int compare_entry(struct diff *d, const char *name, const json_t *old, const json_t *new,
			 int depth, struct error *err)
{
	mode_t was = kind_of(d, old), is = kind_of(d, new);

	if (++d->entries > DIFF_ENTRIES_MAX)
		return fail(err, -EFBIG, "over %d paths have changed", DIFF_ENTRIES_MAX);
	if (patch_refuses(name, was) || patch_refuses(name, is)) {
		leave_out(d, &d->refused);
		return 0;
	}

	int r = is == S_IFDIR && d->ignore.git.pid ? add_to_rules(d, false, err) : 0;

	/* What the volume has counts as tracked. */
	if (r == 0 && is && (!was || S_ISDIR(was) != S_ISDIR(is)))
		r = ignore_check(&d->ignore, d->copy.local.text, err);
	if (r > 0) {
		leave_out(d, &d->ignored);
		new = NULL;
		is = r = 0;
	}
	d->patch.kind_changed |= was && is && was != is;
	r = r ?: add_version(d, VIEW_LOWER, old, err);
	r = r ?: add_version(d, VIEW_MOUNT, new, err);
	if (r == 0 && (S_ISDIR(was) || S_ISDIR(is)))
		r = compare_directory(d, S_ISDIR(was), S_ISDIR(is), depth + 1, err);
	return r;
}

// NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it
static int compare_directory(struct diff *d, bool was, bool is, int depth, struct error *err)
{
	cleanup_json json_t *before = NULL, *now = NULL, *touched = NULL, *names = json_object();
	size_t len = strlen(d->copy.local.text), listed_bytes = d->copy.listed_bytes;

	if (depth >= COPY_DEPTH_MAX)
		return fail(err, -EFBIG, "directories are over %d deep: %.200s...", COPY_DEPTH_MAX,
			    d->copy.local.text);

	int r = was ? list(d, VIEW_LOWER, &before, err) : 0;

	r = r ?: is ? list(d, VIEW_MOUNT, &now, err) : 0;
	r = r ?: was && is ? list(d, VIEW_UPPER, &touched, err) : 0;
	r = r ?: fetch_rules(d, now, err);
	if (r == 0 && ((was && json_object_update(names, before) < 0) ||
		       (is && json_object_update(names, now) < 0)))
		r = fail(err, -ENOMEM, "out of memory");
	for (void *at = json_object_iter(names); r == 0 && at;
	     at = json_object_iter_next(names, at)) {
		const char *name = json_object_iter_key(at);
		const json_t *old = json_object_get(before, name),
			     *new = json_object_get(now, name);

		if (old && new && !json_object_get(touched, name))
			continue;
		r = copy_path_add(&d->copy.local, name, err) ?:
			    compare_entry(d, name, old, new, depth, err);
		d->copy.local.text[len] = '\0';
	}
	d->copy.listed_bytes = listed_bytes;
	return r;
}

static int find_layer(struct diff *d, const struct diff_order *order, struct error *err)
{
	int r = api_ask(&d->copy.api, "GET", route_of(order->id, "").text, NULL, API_WAIT_MS, err);
	const json_t *volumes = json_object_get(d->copy.api.reply.document, "volumes");
	size_t layers = 0;

	for (size_t bay = 0; r == 0 && bay < json_array_size(volumes); bay++) {
		const json_t *volume = json_array_get(volumes, bay);
		const char *path = json_text(volume, "path");

		if (strcmp(json_text(volume, "mode"), "layered") != 0 ||
		    (order->path && strcmp(path, order->path) != 0))
			continue;
		snprintf(d->roots[VIEW_MOUNT], VOLUME_PATH_SIZE, "%s", path);
		snprintf(d->roots[VIEW_LOWER], VOLUME_PATH_SIZE, LAYERS_DIR "%zu/lower", bay);
		snprintf(d->roots[VIEW_UPPER], VOLUME_PATH_SIZE, LAYERS_DIR "%zu/upper", bay);
		if (strcmp(path, PROJECT_PATH) == 0)
			return 0;
		layers++;
	}
	if (r == 0 && layers == 0)
		return fail(err, -ENOENT,
			    "%s has no layer%s%s; `kiln create --project DIR --layer` makes a "
			    "sandbox that has one",
			    order->id, order->path ? " at " : "", order->path ?: "");
	return layers > 1 ? fail(err, -EINVAL, "%s has several layers; choose one with --path",
				 order->id) :
			    r;
}

static int open_rules(struct diff *d, struct error *err)
{
	char top[PATH_MAX + 16];

	snprintf(top, sizeof(top), "%s/" RULES_DIR, d->patch.repository.path);
	return add_to_rules(d, false, err) ?:
					     ignore_open(&d->ignore,
							 &(struct git_place){ .dir = d->patch.repository.path,
									      .work_tree = top },
							 err);
}

static void say_left_out(const struct left_out *left_out, const char *why)
{
	if (left_out->count > 1)
		say("left out %s and %zu more, %s", left_out->first.text, left_out->count - 1, why);
	else if (left_out->count > 0)
		say("left out %s, %s", left_out->first.text, why);
}

int diff_write(const struct endpoint *endpoint, const struct diff_order *order, FILE *out,
	       struct error *err)
{
	struct diff d = {
		/* A command under sudo may have left files that the template's user cannot read. */
		.copy = { .api = API_INIT(endpoint),
			  .id = order->id,
			  .user = "root",
			  .bytes_max = DIFF_BYTES_MAX },
		.patch = PATCH_INIT,
	};
	int r = find_layer(&d, order, err) ?: patch_begin(&d.patch, err);

	progress_init(&d.copy.progress, true);
	if (r == 0 && !order->with_ignored)
		r = open_rules(&d, err);
	r = r ?: compare_directory(&d, true, true, 0, err);
	progress_clear(&d.copy.progress);
	api_done(&d.copy.api);
	ignore_done(&d.ignore);
	r = r ?: patch_write(&d.patch, out, err);
	patch_done(&d.patch);
	if (r == -EFBIG)
		return fail(err, r,
			    "%.300s; name what is not wanted in .gitignore, or use `kiln cp`",
			    err->text);
	if (r >= 0) {
		say_left_out(&d.ignored, "which git ignores (`kiln diff --ignored` does not)");
		say_left_out(&d.refused, "which git keeps for itself");
	}
	return r;
}
