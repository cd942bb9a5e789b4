#include "supervisor/broker/sandbox/life.h"

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/save/pause.h"
#include "supervisor/broker/save/settle.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/tenures.h"

void life_tell(struct broker *b, uint64_t id, const struct sandbox *s)
{
	static struct broker_msg m = { .type = BROKER_SANDBOX };

	m.id = id;
	m.sandbox = sandbox_shown(s);
	tell_gateway(b, &m, NULL);
}

void life_end_slot(struct broker *b, uint64_t serial)
{
	static struct core_msg m = { .type = CORE_END };

	m.slot.serial = serial;
	tell_core(b, &m, NULL);
}

void life_end(struct broker *b, struct sandbox *s)
{
	if (!tenure_finish_kept(b, s, 0))
		life_end_slot(b, s->serial);
	standing_leave(b, s->standing);
	sandbox_free(s);
}

void life_drop(struct broker *b, struct sandbox *s)
{
	life_end_slot(b, s->serial);
	standing_leave(b, s->standing);
	sandbox_free(s);
}

void life_end_unasked(struct broker *b, struct sandbox *s, const char *why)
{
	const struct peer owner = peer_of_tenant(s->record.tenant);
	const struct operation op = { .kind = why ? OPERATION_END : OPERATION_EXPIRE,
				      .peer = &owner,
				      .template = s->record.template,
				      .sandbox = s->record.id,
				      .standing = s->standing,
				      .detail = why };
	struct refusal never;

	authorise(b->audit, b->trust, &op, &never);
	if (why)
		endings_tell(b, s->standing, why);
	if (s->save[0])
		removal_kill(b, s, NULL);
	else
		life_end(b, s);
}

/* Or one with less authority could leave a sandbox of its own where a create will find it. */
static bool viewer_made(const struct viewer *v, const struct standing *s)
{
	const char *key = s->key_count > 0 ? s->keys[s->key_count - 1] : "";

	return viewer_sees(v, s) && s->parent == v->guest &&
	       (v->guest || strcmp(key, v->key ?: "") == 0);
}

static bool bears_key(const struct sandbox *s, const struct viewer *viewer,
		      const struct broker_msg *create)
{
	return s && strcmp(s->idempotency.key, create->order.idempotency.key) == 0 &&
	       viewer_made(viewer, s->standing);
}

static struct sandbox *find_by_key(struct broker *b, const struct broker_msg *create)
{
	const struct viewer viewer = viewer_of(b, &create->peer);

	list_for_each(struct request, request, &b->runs.list)
		if (bears_key(request->sandbox, &viewer, create))
			return request->sandbox;
	list_for_each(struct request, request, &b->held.list)
		if (bears_key(request->sandbox, &viewer, create))
			return request->sandbox;
	list_for_each(struct sandbox, s, &b->starting)
		if (bears_key(s, &viewer, create))
			return s;
	list_for_each(struct sandbox, s, &b->sandboxes)
		if (bears_key(s, &viewer, create))
			return s;
	list_for_each(struct sandbox, s, &b->paused)
		if (bears_key(s, &viewer, create) && !s->entry->doomed)
			return s;
	return NULL;
}

bool life_repeat(struct broker *b, const struct broker_msg *create)
{
	struct sandbox *s = create->order.idempotency.key[0] ? find_by_key(b, create) : NULL;
	struct refusal obstacle;

	if (!s)
		return false;

	struct operation op = { .kind = OPERATION_CREATE,
				.peer = &create->peer,
				.template = s->record.template,
				.sandbox = s->record.id,
				.standing = s->standing,
				.detail = "it repeats an earlier one",
				.obstacle = &obstacle };

	if (strcmp(s->idempotency.digest, create->order.idempotency.digest) != 0)
		refuse(&obstacle, REFUSED_CONFLICT,
		       "this Idempotency-Key was used for a different request");
	else if (!s->record.paused && (s->door < 0 || s->lease >= 0))
		refuse(&obstacle, REFUSED_CONFLICT,
		       "the create with this Idempotency-Key is still in progress");
	else
		op.obstacle = NULL;
	if (permit(b, create->id, &op)) {
		s->ask_id = 0;
		life_tell(b, create->id, s);
	}
	return true;
}

void life_begin(struct broker *b, struct sandbox *s, struct warm_slot *slot)
{
	static struct broker_msg m = { .type = BROKER_SANDBOX };

	memcpy(s->record.id, slot->sandbox, sizeof(s->record.id));
	s->serial = slot->serial;
	s->door = take_fd(&slot->fds.fd[OFFER_FD_DOOR]);
	s->lease = take_fd(&slot->fds.fd[GRANT_FD_LEASE]);
	s->deadline_ms = monotonic_ms() + STARTING_MAX_MS;
	b->due_ms = MIN(b->due_ms, s->deadline_ms);
	list_append(&b->starting, &s->node);
	m.id = s->ask_id;
	m.sandbox = sandbox_shown(s);
	/* Many of these can go out in a row, unasked, so they are kept small. */
	m.sandbox.metadata.len = 0;
	m.mounts = s->record.mounts;
	m.variables = admit_variables(b, s->standing);
	tell_gateway(b, &m, &(struct channel_fds){ { slot->fds.fd[GRANT_FD_AGENT] }, 1 });
	shelf_drop(slot);
}

static void tell_keep(struct broker *b, struct sandbox *s, int sealed)
{
	static struct core_msg m = { .type = CORE_KEEP };

	m.slot.serial = s->serial;
	tell_core(b, &m, &(struct channel_fds){ { sealed, s->lease }, s->lease >= 0 ? 2 : 1 });
	close_fd(&s->lease);
	b->due_ms = MIN(b->due_ms, s->deadline_ms);
}

static bool refuse_unsealed(struct refusal *obstacle, int code)
{
	return refuse(obstacle, REFUSED_BUSY, "store the sandbox's record: %s", strerror(-code));
}

bool life_store(struct broker *b, struct sandbox *s, struct refusal *obstacle)
{
	cleanup_close int sealed = sandbox_seal(s);

	if (sealed < 0)
		return refuse_unsealed(obstacle, sealed);
	tell_keep(b, s, sealed);
	return true;
}

bool life_note_save(struct broker *b, struct sandbox *s, const char *item, struct refusal *obstacle)
{
	memcpy(s->save, item, sizeof(s->save));
	if (life_store(b, s, obstacle))
		return true;
	s->save[0] = '\0';
	return false;
}

uint64_t life_allowed_ms(const struct broker *b, const struct sandbox *s, uint64_t life_ms)
{
	uint64_t limit_ms = admission_limit_ms(b, s->standing, NULL);

	return MIN(life_ms, limit_ms - MIN(monotonic_ms(), limit_ms));
}

void life_review(struct broker *b, struct sandbox *s)
{
	uint64_t limit_ms = admission_limit_ms(b, s->standing, NULL);
	struct refusal unused;

	if (limit_ms >= s->deadline_ms)
		return;
	s->record.ends_ms -= MIN(s->deadline_ms - limit_ms, s->record.ends_ms);
	s->deadline_ms = limit_ms;
	b->due_ms = MIN(b->due_ms, limit_ms);
	/* Should this fail, the next broker reviews it again. */
	life_store(b, s, &unused);
}

bool life_set(struct broker *b, struct sandbox *s, uint64_t life_ms, uint64_t id,
	      const struct operation *op)
{
	struct sandbox changed = *s;
	struct refusal obstacle;

	life_ms = life_allowed_ms(b, s, life_ms);
	changed.deadline_ms = monotonic_ms() + life_ms;
	changed.record.ends_ms = (s->lease >= 0 ? s->record.started_ms : realtime_ms()) + life_ms;

	cleanup_close int sealed = sandbox_seal(&changed);

	if (sealed < 0) {
		refuse_unsealed(&obstacle, sealed);
		if (op) {
			struct operation refused = *op;

			refused.obstacle = &obstacle;
			return permit(b, id, &refused);
		}
		tell_refusal(b, id, &obstacle);
		return false;
	}
	if (op && !permit(b, id, op))
		return false;
	s->deadline_ms = changed.deadline_ms;
	s->record.ends_ms = changed.record.ends_ms;
	s->retry_ms = s->pause_faults = 0;
	tell_keep(b, s, sealed);
	return true;
}

static struct sandbox *find_asked(struct list *sandboxes, uint64_t id)
{
	list_for_each(struct sandbox, s, sandboxes)
		if (id != 0 && s->ask_id == id)
			return s;
	return NULL;
}

void life_keep(struct broker *b, const struct broker_msg *m)
{
	bool is_own = ask_link(m->create_id) == ask_link(m->id);
	struct sandbox *s = is_own ? find_asked(&b->starting, m->create_id) : NULL;
	struct refusal refusal;

	if (!s) {
		refuse(&refusal, REFUSED_NOT_READY,
		       "the node's broker restarted or gave up waiting; no sandbox was made");
		tell_refusal(b, m->id, &refusal);
		return;
	}
	s->record.started_ms = realtime_ms();
	if (!life_set(b, s, s->life_ms, m->id, NULL)) {
		life_end_unasked(b, s, "its record could not be stored");
		return;
	}
	s->ask_id = m->id;
	sandboxes_add(&b->sandboxes, s);
	life_tell(b, m->id, s);
}

void life_cancel(struct broker *b, uint64_t id)
{
	struct sandbox *s = find_asked(&b->starting, id) ?: find_asked(&b->sandboxes, id);

	if (s)
		life_end_unasked(b, s, "its create was given up");
}

void life_drop_gateway(struct broker *b)
{
	list_for_each(struct sandbox, s, &b->starting)
		if (!gateway_is_there(b, s->ask_id))
			life_end_unasked(b, s, "the gateway went away during its create");
	/* In the end, a link's number comes round again. */
	list_for_each(struct sandbox, s, &b->sandboxes)
		if (!gateway_is_there(b, s->ask_id))
			s->ask_id = 0;
}

/* A change that holds it brings this round again when it ends. */
static void time_is_up(struct broker *b, struct sandbox *s)
{
	const struct change *c = change_of(b, s->record.id);
	bool pauses = s->record.lifecycle.on_timeout != TIMEOUT_KILL;

	if (pauses && !c)
		pause_overdue(b, s);
	else if (!pauses && !(c && c->blocks))
		life_end_unasked(b, s, NULL);
}

static void end_overdue(struct broker *b, struct list *sandboxes, uint64_t now_ms, const char *why)
{
	list_for_each(struct sandbox, s, sandboxes) {
		uint64_t due_ms = MAX(s->deadline_ms, s->retry_ms);

		if (due_ms > now_ms)
			b->due_ms = MIN(b->due_ms, due_ms);
		else if (why)
			life_end_unasked(b, s, why);
		else
			time_is_up(b, s);
	}
}

void life_tend(struct broker *b)
{
	if (b->due_ms == NEVER)
		return;

	uint64_t now_ms = monotonic_ms();

	if (now_ms < b->due_ms)
		return;
	b->due_ms = NEVER;
	end_overdue(b, &b->starting, now_ms, "its create was never finished");
	end_overdue(b, &b->sandboxes, now_ms, NULL);
}

void life_adopt(struct broker *b, uint64_t serial, int record_fd, int door, int wish_fd)
{
	struct standing *standing = standing_of_slot(b, serial);
	struct sandbox *s = standing ? sandbox_unseal(record_fd) : NULL;

	if (!s || (wish_fd >= 0 && !(s->wish = wish_unseal(wish_fd)))) {
		log_line("a sandbox's record cannot be read, so it is ended");
		sandbox_free(s);
		close(door);
		life_end_slot(b, serial);
		standing_leave(b, standing);
		return;
	}
	s->standing = standing_hold(standing);
	s->serial = serial;
	s->door = door;
	b->due_ms = MIN(b->due_ms, s->deadline_ms);
	sandboxes_add(&b->sandboxes, s);
	if (s->save[0])
		settle_adopted(b, s);
	else if (!s->asleep)
		outputs_follow(b, s);
}

void life_gone(struct broker *b, uint64_t serial, const char *why)
{
	list_for_each(struct sandbox, s, &b->sandboxes) {
		if (s->serial == serial && !settle_takes_loss(b, s, why)) {
			meters_loss(b->meters);
			endings_remember(s->standing, why);
			life_end_unasked(b, s, why);
		}
	}
}
