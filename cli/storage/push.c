#include "cli/storage/push.h"

#include <fcntl.h>

#include "cli/local/below.h"
#include "cli/storage/push_stream.h"
#include "cli/storage/survey.h"
#include "cli/storage/volume_api.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/config/units.h"

#define BUSY_WAIT_MS (10ULL * 60 * 1000)
#define PAUSE_MIN_MS 100
#define PAUSE_MAX_MS 5000

int push_find_root(const char *path, char root[PATH_MAX], struct error *err)
{
	struct stat st;

	if (!realpath(path, root) || stat(root, &st) < 0)
		return fail(err, -errno, "cannot read %s: %m", path);
	return S_ISDIR(st.st_mode) ? 0 : fail(err, -ENOTDIR, "%s is not a directory", path);
}

static int take_entry(void *theirs, const struct tree_reader *reader, struct span data,
		      struct error *err)
{
	(void)data;
	return inventory_add(theirs, &reader->entry, err);
}

/* Fills theirs, and sets the generation that it is of. */
static int read_manifest(struct push *push, struct api *api, struct inventory *theirs,
			 struct error *err)
{
	struct tree_reader reader;

	tree_reader_init(&reader, TREE_MANIFEST);

	int r = volume_read_tree(api, push->name, &reader, take_entry, theirs, err);

	push->generation = reader.generation;
	tree_reader_done(&reader);
	inventory_sort(theirs);
	return r;
}

static int add_number(struct route *route, const char *name, unsigned long long number)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", number);
	return route_add(route, name, number ? text : NULL);
}

static int send_changes(struct push *push, struct api *api, const struct inventory *changes,
			struct error *err)
{
	cleanup_close int top = open(push->root, O_SEARCH | O_DIRECTORY | O_CLOEXEC);
	struct route route = volume_route(push->name, "/tree");

	if (top < 0)
		return fail(err, -errno, "cannot read %s: %m", push->root);
	if (add_number(&route, "generation", push->generation) < 0 ||
	    add_number(&route, "size_bytes", push->size_bytes) < 0)
		return fail(err, -ENOMEM, "out of memory");
	for (size_t i = 0; i < changes->count; i++)
		push->removed += changes->items[i].type == TREE_REMOVED;

	int r = api_upload_as(api, "PATCH", route.text, TREE_STREAM_TYPE, err);

	r = r ?: push_stream(api, top, changes, &push->sent, err);
	push->generation = json_count(api->reply.document, "generation");
	return r;
}

static int look_up(const struct push *push, struct api *api, struct error *err)
{
	return api_ask(api, "GET", volume_route(push->name, "").text, NULL, API_WAIT_MS, err);
}

static int try_once(struct push *push, struct api *api, const struct inventory *ours,
		    struct error *err)
{
	cleanup_inventory struct inventory theirs = {}, changes = {};
	bool grows = false;
	int r = read_manifest(push, api, &theirs, err);

	/* It was read through a writer, which may change more and then end before the push begins. */
	if (r == 0 && push->generation == 0)
		return fail(err, -EAGAIN, "a sandbox is writing to %s", push->name);
	if (push->fits && r == -EREMOTEIO && reply_refused_as(&api->reply, "volume_not_found")) {
		r = volume_create(api, push->name, push->size_bytes, err);
		push->generation = json_count(api->reply.document, "generation");
	} else if (r == 0 && !push->fits && push->size_bytes) {
		r = look_up(push, api, err);
		grows = json_count(api->reply.document, "size_bytes") < push->size_bytes;
	}
	r = r ?: inventory_compare(ours, &theirs, &changes, err);
	progress_init(&push->sent, !push->quiet);
	push->removed = 0;
	push->changed = grows || changes.count > 0;
	return r == 0 && push->changed ? send_changes(push, api, &changes, err) : r;
}

/* A push or a run soon ends, but a long-lived writer may stay for days. */
static int check_no_writer(const struct push *push, struct api *api, struct error *err)
{
	int r = look_up(push, api, err);
	const char *writer = json_text(api->reply.document, "writer");

	if (r == 0 && writer[0])
		return fail(err, -EBUSY,
			    "the sandbox %.100s has %s writable; use `kiln cp` there, or first "
			    "`kiln kill` it",
			    writer, push->name);
	return r;
}

static int try_until_free(struct push *push, struct api *api, const struct inventory *ours,
			  struct error *err)
{
	uint64_t end_ms = monotonic_ms() + BUSY_WAIT_MS;

	for (int pause_ms = PAUSE_MIN_MS;; pause_ms = MIN(2 * pause_ms, PAUSE_MAX_MS)) {
		int r = try_once(push, api, ours, err);
		bool busy = r == -EAGAIN ||
			    (r == -EREMOTEIO && reply_refused_as(&api->reply, "conflict"));

		if (!busy || monotonic_ms() >= end_ms)
			return r;

		struct error refusal = *err;

		r = check_no_writer(push, api, err);
		/* Another may be making it just now. */
		if (r < 0 && !reply_refused_as(&api->reply, "volume_not_found"))
			return r;
		if (pause_ms == PAUSE_MIN_MS && !push->quiet)
			say("%s; trying again, for up to %llu minutes", refusal.text,
			    BUSY_WAIT_MS / 60000);
		poll(NULL, 0, pause_ms);
	}
}

static void say_sent(const struct push *push)
{
	const struct progress *sent = &push->sent;

	say("pushed %llu file%s (%s), %llu director%s and %llu link%s, and removed %llu; "
	    "%s is at generation %llu",
	    sent->files, sent->files == 1 ? "" : "s", text_amount((double)sent->bytes).text,
	    sent->directories, sent->directories == 1 ? "y" : "ies", sent->links,
	    sent->links == 1 ? "" : "s", push->removed, push->name, push->generation);
}

int push_run(struct push *push, struct api *api, struct error *err)
{
	cleanup_inventory struct inventory ours = {};
	int r = survey(push->root, push->all, &ours, err);

	if (push->fits)
		push->size_bytes = inventory_volume_bytes(&ours);
	r = r ?: try_until_free(push, api, &ours, err);
	if (r == 0 && push->changed && !push->quiet)
		say_sent(push);
	if (r != -EREMOTEIO || push->fits)
		return r;
	if (reply_refused_as(&api->reply, "volume_not_found"))
		return fail(err, r, "%s; `kiln volume create %s` makes it", err->text, push->name);
	if (reply_refused_as(&api->reply, "no_space"))
		return fail(err, r, "%s; --size %s grows it to fit", err->text,
			    units_text(UNITS_BYTES, inventory_volume_bytes(&ours)).text);
	return r;
}
