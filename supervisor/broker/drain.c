#include "supervisor/broker/drain.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text/json_strings.h"
#include "supervisor/broker/access/operation.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/save/pause.h"
#include "supervisor/broker/save/resume.h"
#include "supervisor/broker/sleepers.h"
#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/builds.h"

/* One that was about to end still gets a moment, for its owner to give it more. */
#define LIFE_MIN_MS 10000ULL
#define REPLY_BYTES_MAX (64 * KIB)

struct drain {
	struct sleepers sleepers;
	uint64_t due_ms;
	bool was_draining;
	bool has_told; /* core, since its update began */
	struct drain_progress told;
};

struct tally {
	uint32_t runs, sandboxes, builds, stuck;
};

static bool is_updating(const struct broker *b)
{
	return b->node.system.phase >= UPDATE_DRAINING;
}

static bool is_on_trial(const struct broker *b)
{
	return b->node.system.phase == UPDATE_ON_TRIAL;
}

static struct sleeper *sleeper_of(const struct broker *b, const struct sandbox *s)
{
	return sleepers_find(&b->drain->sleepers, s->record.tenant, s->record.id);
}

void drain_init(struct broker *b)
{
	static struct drain drain;

	drain = (struct drain){ .due_ms = 0 };
	sleepers_init(&drain.sleepers);
	b->drain = &drain;
}

void drain_load(struct broker *b)
{
	struct error err;

	if (sleepers_load(&b->drain->sleepers, b->state_dir, &err) < 0)
		log_line("read the last drain: %s; what it paused stays paused", err.text);
	drain_review(b);
}

void drain_done(struct broker *b)
{
	sleepers_done(&b->drain->sleepers);
}

void drain_review(struct broker *b)
{
	b->node.draining = b->drain->sleepers.ordered || is_updating(b);
	b->drain->has_told &= is_updating(b);
}

bool drain_admits(const struct broker *b, const struct standing *s, struct refusal *obstacle)
{
	return !b->node.draining || (s && s->kind == STANDING_HELPER) ||
	       refuse(obstacle, REFUSED_DRAINING, "the node is %s, and takes no new work",
		      is_updating(b) ? "being updated" : "drained");
}

static bool suits_a_trial(const struct operation *op)
{
	static const bool changes_nothing[ADMIN_ACTIONS] = {
		[ADMIN_CONFIG_GET] = true, [ADMIN_CERTIFICATE_GET] = true,
		[ADMIN_REBOOT] = true,	   [ADMIN_REVOCATIONS_GET] = true,
		[ADMIN_POWEROFF] = true,   [ADMIN_LOGS] = true,
		[ADMIN_SUPPORT] = true,	   [ADMIN_DRAIN_GET] = true,
		[ADMIN_ROLLBACK] = true,   [ADMIN_UNLOCK] = true,
	};

	return op->kind == OPERATION_ADMIN ? changes_nothing[op->action] :
					     operation_traits(op)->plain;
}

bool drain_allows(const struct broker *b, const struct operation *op, struct refusal *obstacle)
{
	if (!b->node.draining)
		return true;
	if (is_on_trial(b) && !suits_a_trial(op))
		return refuse(obstacle, REFUSED_DRAINING,
			      "a new system is on trial, and the node changes nothing until that "
			      "has ended; `kiln status` shows how it goes");

	bool forks = op->storage && op->storage->action == STORAGE_CHECKPOINT &&
		     op->storage->passing;
	bool builds = op->kind == OPERATION_TEMPLATE &&
		      (op->library->action == TEMPLATE_BUILD_NEW ||
		       op->library->action == TEMPLATE_BUILD_START);

	return !(forks || builds) || drain_admits(b, NULL, obstacle);
}

bool drain_keeps(const struct broker *b, const struct sandbox *s)
{
	return is_on_trial(b) || sleeper_of(b, s);
}

static bool save(struct broker *b, struct error *err)
{
	return sleepers_save(&b->drain->sleepers, b->state_dir, err) == 0;
}

uint64_t drain_life_ms(const struct broker *b, const struct sandbox *s)
{
	const struct sleeper *sleeper = sleeper_of(b, s);

	return sleeper ? MAX(sleeper->life_ms, 1) : 0;
}

void drain_adopt(struct broker *b, const struct sandbox *s, uint64_t life_ms)
{
	struct sleeper *sleeper = sleeper_of(b, s) ?:
					  sleepers_add(&b->drain->sleepers, s->record.tenant,
						       s->record.id);

	if (sleeper)
		sleeper->life_ms = life_ms;
	else
		log_line("the sandbox %s has been moved here, and stays paused", s->record.id);
}

void drain_forget(struct broker *b, const struct sandbox *s)
{
	struct sleeper *sleeper = is_on_trial(b) ? NULL : sleeper_of(b, s);

	if (sleeper)
		sleepers_remove(&b->drain->sleepers, sleeper);
}

/* A parent's pause would end its children. */
static bool has_child(const struct broker *b, const struct sandbox *s, bool lasting)
{
	if (!s->standing->is_parent)
		return false;
	list_for_each(struct standing, other, &b->standings)
		if (other->parent == s->standing && (!lasting || other->kind == STANDING_LASTING))
			return true;
	return false;
}

/* Why it cannot be paused, or NULL. */
static const char *obstacle_of(const struct broker *b, const struct sandbox *s)
{
	const struct sleeper *sleeper = sleeper_of(b, s);

	if (s->standing->parent)
		return "it is another sandbox's child";
	if (has_child(b, s, true))
		return "its pause would end its children";
	return sleeper && sleeper->failures ? sleeper->problem : NULL;
}

static struct tally count(const struct broker *b)
{
	struct tally t = { .runs = 0 };
	const struct list *const tables[] = { &b->standings, &b->expected };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
		list_for_each(struct standing, s, tables[i]) {
			t.runs += s->kind == STANDING_RUN;
			t.sandboxes += s->kind == STANDING_LASTING;
		}
	}
	list_for_each(struct sandbox, s, &b->sandboxes)
		t.stuck += obstacle_of(b, s) != NULL;
	list_for_each(struct build, build, &b->builds.list)
		t.builds += build->status.state == BUILD_RUNNING;
	return t;
}

static uint32_t running(struct tally t)
{
	return t.runs + t.sandboxes + t.builds;
}

void drain_describe(const struct broker *b, struct node_status *node)
{
	node->drained = b->node.draining && running(count(b)) == 0;
	node->to_resume = b->drain->sleepers.count;
}

static void note_failure(struct sleeper *sleeper, const struct refusal *why)
{
	snprintf(sleeper->problem, sizeof(sleeper->problem), "%.*s",
		 (int)sizeof(sleeper->problem) - 1, why->message);
	sleeper->failures++;
	sleeper->retry_ms = monotonic_ms() + DRAIN_AGAIN_MS;
}

static void refused(struct broker *b, struct change *c, const struct refusal *why)
{
	struct sleeper *sleeper = sleepers_find(&b->drain->sleepers, c->peer.tenant, c->sandbox);

	if (sleeper)
		note_failure(sleeper, why);
	c->refused = NULL;
	change_refuse(b, c, why);
}

static void launch(struct broker *b, struct sleeper *sleeper, struct change *c,
		   const struct operation_traits *traits, const struct refusal *obstacle)
{
	if (!c) {
		note_failure(sleeper, obstacle);
		return;
	}
	c->op.kind = OPERATION_NAMED;
	c->op.traits = traits;
	c->refused = refused;
	change_permit(b, c);
}

/* Each is on the disk's list before its pause begins, so none is left paused by a power cut. */
static void pause_some(struct broker *b, uint64_t now_ms)
{
	static const struct operation_traits traits = { "drain.pause", .recovers = true };
	struct sandbox *chosen[DRAIN_AT_ONCE];
	struct refusal obstacle;
	uint32_t count = 0;
	struct error err;

	list_for_each(struct sandbox, s, &b->sandboxes) {
		if (b->changes.count + count >= DRAIN_AT_ONCE)
			break;
		if (s->standing->parent || has_child(b, s, false) || change_of(b, s->record.id) ||
		    s->deadline_ms <= now_ms)
			continue;

		struct sleeper *sleeper = sleeper_of(b, s) ?:
							     sleepers_add(&b->drain->sleepers,
									  s->record.tenant, s->record.id);

		if (!sleeper || now_ms < sleeper->retry_ms)
			continue;
		sleeper->life_ms = MIN(s->deadline_ms - now_ms, SANDBOX_LIFE_MAX_MS);
		b->drain->sleepers.unsaved = true;
		chosen[count++] = s;
	}

	bool saved = count == 0 || save(b, &err);

	if (!saved)
		refuse(&obstacle, REFUSED_FAILED, "%s", err.text);
	for (uint32_t i = 0; i < count; i++)
		launch(b, sleeper_of(b, chosen[i]),
		       saved ? pause_begin(b, chosen[i], &obstacle) : NULL, &traits, &obstacle);
}

static void resume_some(struct broker *b, uint64_t now_ms)
{
	static const struct operation_traits traits = { "drain.resume", .recovers = true };
	struct refusal obstacle;
	struct error err;

	list_for_each(struct sleeper, sleeper, &b->drain->sleepers.list) {
		if (b->changes.count >= DRAIN_AT_ONCE)
			break;
		if (change_of(b, sleeper->id))
			continue;

		struct sandbox *s = find_sandbox(b, sleeper->tenant, sleeper->id);

		if (s && s->record.paused && sleeper->failures < DRAIN_RESUMES_MAX) {
			if (now_ms >= sleeper->retry_ms)
				launch(b, sleeper,
				       resume_begin(b, s, MAX(sleeper->life_ms, LIFE_MIN_MS),
						    &obstacle),
				       &traits, &obstacle);
			continue;
		}
		if (s && s->record.paused)
			log_line("the sandbox %s stays paused after the drain: %s", sleeper->id,
				 sleeper->problem);
		sleepers_remove(&b->drain->sleepers, sleeper);
		/* Its retention was put off. */
		b->catalog.due_ms = 0;
		b->stirred = true;
	}
	if (b->drain->sleepers.unsaved && !save(b, &err))
		b->drain->due_ms = now_ms + DRAIN_AGAIN_MS;
}

static void tell_progress(struct broker *b)
{
	static struct core_msg m = { .type = CORE_DRAINED };
	const struct drain_progress *told = &b->drain->told;
	struct tally t = count(b);

	m.drain = (struct drain_progress){ b->catalog.listed, running(t), t.stuck };
	if (!b->drain->has_told || m.drain.listed != told->listed ||
	    m.drain.running != told->running || m.drain.stuck != told->stuck)
		tell_core(b, &m, NULL);
	b->drain->told = m.drain;
	b->drain->has_told = true;
}

/* What failed on the way there says nothing of the way back. */
static void note_turn(struct broker *b)
{
	if (b->drain->was_draining == b->node.draining)
		return;
	b->drain->was_draining = b->node.draining;
	b->drain->due_ms = 0;
	b->catalog.due_ms = 0;
	b->stirred = true;
	list_for_each(struct sleeper, sleeper, &b->drain->sleepers.list)
		sleeper->retry_ms = sleeper->failures = 0;
}

uint64_t drain_tend(struct broker *b)
{
	struct drain *d = b->drain;
	struct error err;

	note_turn(b);
	if (!b->node.draining && d->sleepers.count == 0 && !d->sleepers.unsaved)
		return NEVER;

	uint64_t now_ms = monotonic_ms();

	if (now_ms < d->due_ms)
		return d->due_ms;
	d->due_ms = now_ms + DRAIN_LOOK_MS;
	if (b->node.draining && b->catalog.listed && !is_on_trial(b)) {
		pause_some(b, now_ms);
		if (!save(b, &err))
			d->due_ms = now_ms + DRAIN_AGAIN_MS;
	} else if (!b->node.draining && b->catalog.listed && b->node.ready) {
		resume_some(b, now_ms);
	}
	if (is_updating(b))
		tell_progress(b);
	return d->due_ms;
}

/* Besides what is known, it foresees a pause that would find no room. */
static json_t *obstacles_json(struct broker *b, uint32_t *count)
{
	cleanup_json json_t *list = json_array();
	struct refusal full;
	bool has_room = disk_has_room(b, &full);

	list_for_each(struct sandbox, s, &b->sandboxes) {
		const char *why = obstacle_of(b, s) ?: has_room ? NULL : full.message;

		if (!why && quota_room_bytes(b, s->record.tenant, "") == 0)
			why = "its tenant has used up its storage quota";
		if (why && ++*count <= DRAIN_NAMED_MAX &&
		    json_array_append_new(list, json_pack("{s:s,s:s,s:o}", "sandbox", s->record.id,
							  "tenant", s->record.tenant, "reason",
							  text_json(why))) < 0)
			return NULL;
	}
	return json_incref(list);
}

static json_t *drain_json(struct broker *b)
{
	struct tally t = count(b);
	uint32_t stuck = 0;
	json_t *obstacles = obstacles_json(b, &stuck);

	return json_pack("{s:b,s:b,s:b,s:i,s:i,s:i,s:i,s:i,s:o}", "draining", b->node.draining,
			 "drained", b->node.draining && running(t) == 0, "ordered",
			 b->drain->sleepers.ordered, "runs", t.runs, "sandboxes", t.sandboxes,
			 "builds", t.builds, "to_resume", b->drain->sleepers.count, "unpausable",
			 stuck, "obstacles", obstacles);
}

/* It holds for this boot even if it cannot be stored: a node with a bad disk must be drained too. */
static void order(struct broker *b, bool ordered)
{
	struct sleepers *sleepers = &b->drain->sleepers;
	struct error err;

	if (sleepers->ordered == ordered)
		return;
	sleepers->ordered = ordered;
	sleepers->unsaved = true;
	log_line("an operator %s", ordered ? "drains the node" : "ends the drain");
	if (!save(b, &err))
		log_line("%s; a reboot would undo that", err.text);
	drain_review(b);
}

bool drain_serves(enum admin_action action)
{
	return action == ADMIN_DRAIN_GET || action == ADMIN_DRAIN || action == ADMIN_DRAIN_END;
}

void drain_serve(struct broker *b, const struct broker_msg *m, int stream)
{
	cleanup_buf struct buf text = BUF_INIT(REPLY_BYTES_MAX);

	if (m->admin.detail[0]) {
		admin_reply_send(stream, ADMIN_INVALID,
				 span_text("unknown field or parameter; this takes none"));
		return;
	}
	if (m->admin.action != ADMIN_DRAIN_GET)
		order(b, m->admin.action == ADMIN_DRAIN);

	cleanup_json json_t *value = drain_json(b);

	if (value && json_put(&text, value) == 0)
		admin_reply_send(stream, ADMIN_DONE, buf_span(&text));
}
