#include "supervisor/broker/template/builds.h"

#include <sys/epoll.h>
#include <sys/random.h>

#include "lib/clock.h"
#include "lib/text/hex.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/build_notes.h"
#include "supervisor/broker/template/templates.h"
#include "supervisor/broker/template/works.h"

struct operation build_operation(const struct build *build)
{
	static struct template_request q;

	q = (struct template_request){ TEMPLATE_BUILD_NEW,
				       .shared = strcmp(build->owner, SHARED_TENANT) == 0,
				       .tags = build->status.tags, .size = build->status.size };

	struct operation op = template_operation(&build->peer, &q);

	op.template = build->status.name;
	op.build = build->status.id;
	return op;
}

static bool is_finished(const struct build *build)
{
	return build->status.state >= BUILD_READY;
}

static void set_due(struct broker *b, struct build *build, uint64_t after_ms)
{
	build->due_ms = monotonic_ms() + after_ms;
	b->builds.stirred = true;
}

static void finish(struct broker *b, struct build *build, enum build_state state)
{
	if (build->status.state == BUILD_RUNNING)
		build_note_remove(b, build);
	build->status.state = state;
	set_due(b, build, BUILD_KNOWN_MS);
	if (build->work)
		work_leave(b, build->work);
}

void build_succeed(struct broker *b, struct build *build, const struct stock *version)
{
	memcpy(build->status.version, version->version, sizeof(build->status.version));
	build->status.size.warm = version->warm;
	finish(b, build, BUILD_READY);
}

/* The problem is not recorded: it may quote a registry, or whatever a step printed. */
void build_fail(struct broker *b, struct build *build, const char *problem, uint32_t step)
{
	struct operation op = build_operation(build);
	struct refusal never;

	op.kind = OPERATION_BUILD_FAILED;
	op.library = NULL;
	authorise(b->audit, b->trust, &op, &never);
	snprintf(build->status.problem, sizeof(build->status.problem), "%s", problem);
	build->status.step = step;
	finish(b, build, BUILD_FAILED);
}

void builds_fail(struct broker *b, struct work *w, const char *problem, uint32_t step)
{
	list_for_each(struct build, build, &b->builds.list)
		if (build_awaits(build, w))
			build_fail(b, build, problem, step);
}

static void forget(struct broker *b, struct build *build)
{
	if (build->status.state == BUILD_RUNNING)
		work_leave(b, build->work);
	work_drop(b, build->work);
	list_remove(&build->node);
	free(build);
}

static void tell(struct broker *b, uint64_t id, const struct build *build, bool with_log)
{
	static struct broker_msg m = { .type = BROKER_BUILD };
	const struct work *w = build->work;

	m.id = id;
	m.build = build->status;
	m.build.step_count = w ? w->step_count : 0;
	tell_gateway(b, &m, w && with_log ? &(struct channel_fds){ { w->log }, 1 } : NULL);
}

static bool make_id(char id[BUILD_ID_SIZE], struct refusal *obstacle)
{
	uint8_t random[16];
	char text[HEX_SIZE(sizeof(random))];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return refuse(obstacle, REFUSED_BUSY, "make an id: %m");
	/* RFC 9562's version 4. */
	random[6] = (random[6] & 0x0f) | 0x40;
	random[8] = (random[8] & 0x3f) | 0x80;
	hex_encode(text, random, sizeof(random));
	snprintf(id, BUILD_ID_SIZE, "%.8s-%.4s-%.4s-%.4s-%.12s", text, text + 8, text + 12,
		 text + 16, text + 20);
	return true;
}

/* A build that does not become the default takes its size, but not its warm slots. */
static bool choose_size(const struct broker *b, struct build *build,
			const struct template_size *asked, struct refusal *obstacle)
{
	const struct stock *usual = library_pick(b, build->owner, build->status.name, DEFAULT_TAG);
	const struct stock *replaced = tags_have(build->status.tags, DEFAULT_TAG) ? usual : NULL;
	struct sandbox_spec spec = { .cpus = TEMPLATE_CPUS_DEFAULT,
				     .memory_bytes = TEMPLATE_MEMORY_DEFAULT,
				     .disk_bytes = TEMPLATE_DISK_DEFAULT };

	if (usual)
		spec = usual->spec;
	spec.cpus = asked->cpus ?: spec.cpus;
	spec.memory_bytes = asked->memory_bytes ?: spec.memory_bytes;
	spec.disk_bytes = asked->disk_bytes ?: spec.disk_bytes;
	build->warm_is_stated = asked->warm != WARM_UNSTATED;
	build->status.size = (struct template_size){ spec.cpus, spec.memory_bytes, spec.disk_bytes,
						     replaced ? replaced->warm : 0 };
	if (build->warm_is_stated)
		build->status.size.warm = asked->warm;
	return library_fits(b, build->owner, &spec, build->status.size.warm, replaced, obstacle);
}

static bool make_room(struct broker *b, const char *tenant, struct refusal *obstacle)
{
	struct build *idle = NULL, *own_idle = NULL;
	uint32_t all = 0, own = 0;

	list_for_each(struct build, build, &b->builds.list) {
		bool is_own = strcmp(build->peer.tenant, tenant) == 0;

		all += !is_finished(build);
		own += !is_finished(build) && is_own;
		if (build->status.state != BUILD_WAITING)
			continue;
		idle = idle ?: build;
		own_idle = own_idle ?: is_own ? build : NULL;
	}
	if (all < OPEN_BUILDS_MAX && own < TENANT_OPEN_BUILDS_MAX)
		return true;
	idle = own < TENANT_OPEN_BUILDS_MAX ? idle : own_idle;
	if (idle)
		build_fail(b, idle, "it was not started before too many others were asked for", 0);
	return idle || refuse(obstacle, REFUSED_BUSY,
			      "a tenant has at most %d builds that are not finished, and a node %d",
			      TENANT_OPEN_BUILDS_MAX, OPEN_BUILDS_MAX);
}

static bool prepare(struct broker *b, const struct broker_msg *m, struct build *build,
		    struct refusal *obstacle)
{
	const struct template_request *q = &m->library;

	build->peer = m->peer;
	snprintf(build->owner, sizeof(build->owner), "%.*s", TENANT_NAME_MAX,
		 owner_of(&m->peer, q));
	if (!library_takes(b, build->owner, q->name, obstacle) ||
	    !tags_are_sound(q->tags, obstacle))
		return false;
	memcpy(build->status.name, q->name, sizeof(build->status.name) - 1);
	tags_add_all(&build->tags, q->tags);
	if (build->tags.count == 0)
		tags_add(&build->tags, DEFAULT_TAG);
	build->status.tags = tags_span(&build->tags);
	return choose_size(b, build, &q->size, obstacle) && disk_has_room(b, obstacle) &&
	       make_id(build->status.id, obstacle) && make_room(b, m->peer.tenant, obstacle);
}

void builds_new(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle = no_memory;
	cleanup_free struct build *build = calloc(1, sizeof(*build));

	if (!build || !prepare(b, m, build, &obstacle)) {
		template_refuse(b, m, &obstacle);
		return;
	}

	const struct operation op = build_operation(build);

	if (!permit(b, m->id, &op))
		return;
	list_append(&b->builds.list, &build->node);
	set_due(b, build, BUILD_WAIT_MAX_MS);
	tell(b, m->id, build, false);
	build = NULL;
}

/* Or NULL, and the request has been refused. A shared template's build is for operators alone. */
static struct build *find(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;

	list_for_each(struct build, build, &b->builds.list)
		if (strcmp(build->status.id, m->library.build) == 0 &&
		    strcmp(build->peer.tenant, m->peer.tenant) == 0 &&
		    (strcmp(build->owner, SHARED_TENANT) != 0 || peer_is_operator(&m->peer)))
			return build;
	refuse(&obstacle, REFUSED_NO_BUILD,
	       "the build %s was not found; a node knows one for a day, and not after a restart",
	       m->library.build);
	template_refuse(b, m, &obstacle);
	return NULL;
}

static bool permit_for(struct broker *b, const struct broker_msg *m, const struct build *build,
		       const struct refusal *obstacle)
{
	struct operation op = template_operation(&m->peer, &m->library);

	op.template = build->status.name;
	op.obstacle = obstacle;
	return permit(b, m->id, &op);
}

void builds_start(struct broker *b, const struct broker_msg *m, int *recipe)
{
	struct refusal obstacle = { REFUSED_CONFLICT,
				    "the build has been started or cancelled already" };
	struct build *build = find(b, m);
	struct work *w = NULL;

	if (!build)
		return;
	if (build->status.state == BUILD_WAITING)
		w = work_join(b, build, m->library.digest, recipe, &obstacle);
	if (!permit_for(b, m, build, w ? NULL : &obstacle)) {
		if (w)
			work_leave(b, w);
		work_drop(b, w);
		return;
	}
	build->work = w;
	build->status.state = BUILD_RUNNING;
	build->due_ms = NEVER;
	build_note_write(b, build);
	tell(b, m->id, build, false);
}

void builds_show(struct broker *b, const struct broker_msg *m)
{
	const struct build *build = find(b, m);

	if (build && permit_for(b, m, build, NULL))
		tell(b, m->id, build, true);
}

void builds_cancel(struct broker *b, const struct broker_msg *m)
{
	static const struct refusal too_late = { REFUSED_CONFLICT,
						 "the build is done, and is being given its name" };
	struct build *build = find(b, m);

	if (!build)
		return;

	bool is_named = build->status.state == BUILD_RUNNING && build->work->naming;

	if (!permit_for(b, m, build, is_named ? &too_late : NULL))
		return;
	if (!is_finished(build))
		build_fail(b, build, "it was cancelled", 0);
	tell(b, m->id, build, false);
}

void builds_erase(struct broker *b, const char *tenant)
{
	list_for_each(struct build, build, &b->builds.list) {
		if (strcmp(build->peer.tenant, tenant) == 0) {
			build_note_remove(b, build);
			forget(b, build);
		}
	}
}

/* The first to have finished. While logs take too much, those with a large one go first. */
static struct build *least_missed(const struct broker *b)
{
	struct build *found = NULL;
	bool found_large = false;

	list_for_each(struct build, build, &b->builds.list) {
		bool large = b->builds.log_bytes > BUILD_LOGS_MAX && build->work &&
			     build->work->log_bytes > BUILD_LOGS_MAX / FINISHED_BUILDS_MAX;

		if (is_finished(build) &&
		    (!found || (large == found_large ? build->due_ms < found->due_ms : large))) {
			found = build;
			found_large = large;
		}
	}
	return found;
}

static uint64_t review(struct broker *b)
{
	uint64_t now_ms = monotonic_ms(), due_ms = NEVER;
	uint32_t finished = 0;

	list_for_each(struct build, build, &b->builds.list) {
		if (now_ms >= build->due_ms && is_finished(build)) {
			forget(b, build);
			continue;
		}
		if (now_ms >= build->due_ms)
			build_fail(b, build, "it was never started", 0);
		finished += is_finished(build);
		due_ms = MIN(due_ms, build->due_ms);
	}
	for (; finished > FINISHED_BUILDS_MAX || (finished && b->builds.log_bytes > BUILD_LOGS_MAX);
	     finished--)
		forget(b, least_missed(b));
	return due_ms;
}

uint64_t builds_tend(struct broker *b)
{
	if (b->builds.stirred ||
	    (b->builds.due_ms != NEVER && monotonic_ms() >= b->builds.due_ms)) {
		b->builds.stirred = false;
		b->builds.due_ms = works_tend(b);

		uint64_t own_ms = review(b);

		b->builds.due_ms = MIN(b->builds.due_ms, own_ms);
	}
	return b->builds.stirred ? 0 : b->builds.due_ms;
}

void builds_init(struct broker *b)
{
	list_init(&b->builds.list);
	list_init(&b->builds.works);
	b->builds.due_ms = NEVER;
	b->builds.epoll = epoll_create1(EPOLL_CLOEXEC);
	b->broken |= b->builds.epoll < 0;
}

void builds_done(struct broker *b)
{
	list_for_each(struct build, build, &b->builds.list)
		forget(b, build);
	close_fd(&b->builds.epoll);
}
