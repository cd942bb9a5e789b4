#include "supervisor/broker/template/works.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/build/log.h"
#include "lib/clock.h"
#include "supervisor/broker/template/foreman.h"
#include "supervisor/broker/template/publish.h"

static bool same_tenant(const struct work *w, const struct peer *peer)
{
	return strcmp(w->peer.tenant, peer->tenant) == 0;
}

bool work_tags(const struct broker *b, const struct work *w, struct tags *tags)
{
	list_for_each(struct build, build, &b->builds.list)
		if (build_awaits(build, w) && !tags_add_all(tags, build->status.tags))
			return false;
	return true;
}

/* Each waiter's id is to be one of the version's. */
static bool can_join(const struct broker *b, const struct work *w, const struct build *build,
		     const char *digest)
{
	const struct template_size *size = &build->status.size;

	if (!digest[0] || strcmp(w->digest, digest) != 0 || w->naming || w->waiters == TAGS_MAX ||
	    !same_tenant(w, &build->peer) || strcmp(w->owner, build->owner) != 0 ||
	    strcmp(w->name, build->status.name) != 0 || !same_size(&w->size, size) ||
	    w->warm_is_stated != build->warm_is_stated ||
	    (w->warm_is_stated && w->size.warm != size->warm))
		return false;

	struct tags tags = build->tags;

	return work_tags(b, w, &tags);
}

static bool queue_has_room(const struct broker *b, const struct peer *peer, off_t bytes,
			   struct refusal *obstacle)
{
	uint64_t all = bytes, own = bytes;

	if (bytes < 0 || (uint64_t)bytes > RECIPE_BYTES_MAX)
		return refuse(obstacle, REFUSED_INVALID, "a build's recipe is at most %llu KiB",
			      RECIPE_BYTES_MAX / KIB);
	list_for_each(struct work, w, &b->builds.works) {
		all += w->recipe_bytes;
		own += same_tenant(w, peer) ? w->recipe_bytes : 0;
	}
	return (all <= RECIPES_BYTES_MAX && own <= TENANT_RECIPES_BYTES_MAX) ||
	       refuse(obstacle, REFUSED_BUSY,
		      "a tenant's queued builds have at most %llu MiB of recipes, and a node's %llu",
		      TENANT_RECIPES_BYTES_MAX / MIB, RECIPES_BYTES_MAX / MIB);
}

static uint32_t count_running(const struct broker *b, const struct peer *peer)
{
	uint32_t count = 0;

	for (size_t i = 0; i < BUILDS_MAX; i++)
		count += b->builds.foremen[i] &&
			 (!peer || strcmp(b->builds.foremen[i]->peer.tenant, peer->tenant) == 0);
	return count;
}

static bool has_place(const struct broker *b, const struct peer *peer)
{
	return count_running(b, NULL) < (count_running(b, peer) > 0 ?
						 works_running_max(b->node.machine.cpus) :
						 WORKS_RUNNING_MAX);
}

static struct work *work_new(struct broker *b, const struct build *build, const char *digest,
			     int *recipe, struct refusal *obstacle)
{
	off_t bytes = lseek(*recipe, 0, SEEK_END);

	if (!queue_has_room(b, &build->peer, bytes, obstacle))
		return NULL;
	lseek(*recipe, 0, SEEK_SET);

	cleanup_close int log = memfd_create("log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct work *w = log < 0 ? NULL : malloc(sizeof(*w));

	if (!w) {
		refuse(obstacle, REFUSED_BUSY, "make the build's log: %m");
		return NULL;
	}
	*w = (struct work){ .peer = build->peer,
			    .size = build->status.size,
			    .warm_is_stated = build->warm_is_stated,
			    .recipe = take_fd(recipe),
			    .log = take_fd(&log),
			    .recipe_bytes = bytes,
			    .deadline_ms = NEVER };
	memcpy(w->owner, build->owner, sizeof(w->owner));
	memcpy(w->name, build->status.name, sizeof(w->name));
	memcpy(w->digest, digest, sizeof(w->digest));
	if (!has_place(b, &w->peer))
		build_log_put(w->log, BUILD_LEVEL_INFO, 0,
			      span_text("Waiting for one of the node's other builds to end"));
	list_append(&b->builds.works, &w->node);
	b->builds.stirred = true;
	return w;
}

struct work *work_join(struct broker *b, const struct build *build, const char *digest, int *recipe,
		       struct refusal *obstacle)
{
	struct work *found = NULL;

	list_for_each(struct work, w, &b->builds.works)
		if (!found && can_join(b, w, build, digest))
			found = w;
	found = found ?: work_new(b, build, digest, recipe, obstacle);
	if (found) {
		found->holders++;
		found->waiters++;
	}
	return found;
}

void work_leave(struct broker *b, struct work *w)
{
	if (--w->waiters > 0)
		return;
	if (w->foreman)
		foreman_stop(b, w->foreman);
	if (w->publication)
		publish_stop(b, w->publication);
	w->foreman = w->publication = NULL;
	list_remove(&w->node);
	close_fd(&w->recipe);
	explicit_bzero(w->digest, sizeof(w->digest));
	/* Its kiln-build may not have gone yet. */
	fcntl(w->log, F_ADD_SEALS, F_SEAL_GROW);
	w->log_bytes = MAX(lseek(w->log, 0, SEEK_END), 0);
	if (w->log_bytes > BUILD_LOG_MAX && ftruncate(w->log, BUILD_LOG_MAX) == 0)
		w->log_bytes = BUILD_LOG_MAX;
	b->builds.log_bytes += w->log_bytes;
}

void work_drop(struct broker *b, struct work *w)
{
	if (!w || --w->holders > 0)
		return;
	b->builds.log_bytes -= w->log_bytes;
	close_fd(&w->log);
	free(w);
}

/* The first of a tenant that has the fewest running. Or NULL. */
static struct work *next_in_turn(const struct broker *b)
{
	struct work *next = NULL;
	uint32_t fewest = UINT32_MAX;

	list_for_each(struct work, w, &b->builds.works) {
		uint32_t running = w->foreman ? UINT32_MAX : count_running(b, &w->peer);

		if (running < fewest) {
			next = w;
			fewest = running;
		}
	}
	return next;
}

/* So tenants take turns, however many each has queued. */
static void send_to_back(struct broker *b, const struct peer *peer)
{
	struct list own;

	list_init(&own);
	list_for_each(struct work, w, &b->builds.works) {
		if (same_tenant(w, peer)) {
			list_remove(&w->node);
			list_append(&own, &w->node);
		}
	}
	list_for_each(struct work, w, &own)
		list_append(&b->builds.works, &w->node);
}

static void run(struct broker *b, struct work *w)
{
	struct refusal obstacle;

	send_to_back(b, &w->peer);
	w->foreman = foreman_start(b, w, &obstacle);
	w->deadline_ms = monotonic_ms() + BUILD_TIME_MAX_MS;
	w->recipe_bytes = 0;
	close_fd(&w->recipe);
	if (!w->foreman)
		builds_fail(b, w, obstacle.message, 0);
}

uint64_t works_tend(struct broker *b)
{
	uint64_t due_ms = NEVER;
	char overdue[ERROR_SIZE];

	snprintf(overdue, sizeof(overdue), "it was stopped after %llu minutes, which is the limit",
		 BUILD_TIME_MAX_MS / 60000);
	for (struct work *w; (w = next_in_turn(b)) && has_place(b, &w->peer);)
		run(b, w);
	list_for_each(struct work, w, &b->builds.works) {
		if (monotonic_ms() < w->deadline_ms)
			due_ms = MIN(due_ms, w->deadline_ms);
		else if (!w->naming)
			builds_fail(b, w, overdue, 0);
	}
	return due_ms;
}
