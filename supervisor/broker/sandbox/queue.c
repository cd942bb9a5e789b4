#include "supervisor/broker/sandbox/queue.h"

#include "lib/clock.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/fairness.h"
#include "supervisor/broker/sandbox/choice.h"
#include "supervisor/broker/sandbox/errand.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/sandbox/request_answer.h"
#include "supervisor/broker/sandbox/turns.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/claims.h"

#define REVIEW_AGAIN_MS 1000
#define KINDS_AHEAD_MAX 32

static bool add_request(struct requests *to, const struct request *request)
{
	struct request *kept = to->count < QUEUE_MAX ? malloc(sizeof(*kept)) : NULL;

	if (!kept)
		return false;
	*kept = *request;
	if (kept->errand)
		kept->errand->request = kept;
	list_append(&to->list, &kept->node);
	to->count++;
	return true;
}

static void remove_request(struct broker *b, struct requests *from, struct request *request)
{
	list_remove(&request->node);
	from->count--;
	request_done(b, request);
	free(request);
}

void queue_tell_core(struct broker *b)
{
	static struct core_msg m = { .type = CORE_QUEUE };

	m.queue.count = 0;
	list_for_each(struct request, request, &b->runs.list)
		if (!request->aside && !request->over_share)
			m.queue.templates[m.queue.count++] = request->template;
	tell_core(b, &m, NULL);
}

static void refuse_full(struct broker *b, const struct request *request)
{
	struct refusal obstacle;

	refuse(&obstacle, REFUSED_POOL_FULL, "the pool is full, and so is its queue of %d",
	       QUEUE_MAX);
	request_refuse(b, request, &obstacle);
}

/* Returns false if the queue is full, and no other tenant has more than its part of it. */
static bool enqueue(struct broker *b, const struct request *request)
{
	struct request *surplus = b->runs.count == QUEUE_MAX ? turns_surplus(b, request) : NULL;

	if (surplus) {
		refuse_full(b, surplus);
		remove_request(b, &b->runs, surplus);
	}
	if (!add_request(&b->runs, request))
		return false;
	if (!request->over_share)
		turns_place(b, container_of(b->runs.list.prev, struct request, node));
	return true;
}

static uint64_t cost_of(const struct template_status *t)
{
	return size_cost_bytes(t->memory_bytes, t->cpus);
}

static bool refuse_hasty(const struct request *request, struct refusal *obstacle)
{
	return refuse(obstacle, REFUSED_POOL_FULL,
		      "the pool is full, and the request would rather not wait for a slot of %s",
		      request->template_name);
}

/* Core's last status may be behind, so each review asks this again. */
static bool will_wait(const struct broker *b, const struct request *request,
		      struct refusal *obstacle)
{
	if (!request->hasty || request->over_share)
		return true;

	const struct template_status t = choice_template(b, request);

	return queue_has_room_for(b, &t) || refuse_hasty(request, obstacle);
}

static void grant_or_queue(struct broker *b, struct request *request)
{
	struct refusal obstacle;
	enum share share = fairness_let_in(b, request->standing, &obstacle);

	if (request->post && share != SHARE_REFUSED)
		post_announce(b, request->post, false);

	struct warm_slot *slot = share == SHARE_FITS ? shelf_find(&b->shelf, request->template) :
						       NULL;

	request->over_share = share == SHARE_AWAITED;
	if (slot) {
		request_grant(b, request, slot, START_WARM);
	} else if (share == SHARE_REFUSED || !fairness_lets_wait(b, request->standing, &obstacle) ||
		   !will_wait(b, request, &obstacle)) {
		request_refuse(b, request, &obstacle);
	} else if (enqueue(b, request)) {
		queue_tell_core(b);
		return;
	} else {
		refuse_full(b, request);
	}
	request_done(b, request);
}

static bool has_its_bake(const struct request *request)
{
	return request->errand && request->errand->baked && request->post->state == TEMPLATE_READY;
}

/* It stands aside until the first review, which tells whether there is room for it. */
void queue_add_errand(struct broker *b, struct request *model)
{
	model->errand->request = model;
	if (has_its_bake(model)) {
		errand_end(b, model->errand, NULL);
	} else if (enqueue(b, model)) {
		queue_serve(b, model->template);
		return;
	} else {
		refuse_full(b, model);
	}
	request_done(b, model);
}

void queue_withdraw(struct broker *b, struct request *request)
{
	remove_request(b, &b->runs, request);
	queue_tell_core(b);
}

struct request *queue_hold(struct broker *b, struct request *model)
{
	if (add_request(&b->held, model))
		return container_of(b->held.list.prev, struct request, node);
	refuse_full(b, model);
	request_done(b, model);
	return NULL;
}

void queue_refuse(struct broker *b, struct request *held, const struct refusal *obstacle)
{
	request_refuse(b, held, obstacle);
	remove_request(b, &b->held, held);
}

bool queue_grant_revived(struct broker *b, struct request *held, struct warm_slot *slot)
{
	slot->revived = true;

	bool granted = request_grant(b, held, slot, slot->booted ? START_BOOT : START_RESTORE);

	remove_request(b, &b->held, held);
	return granted;
}

void queue_refuse_tenant(struct broker *b, const char *tenant, const struct refusal *obstacle)
{
	struct requests *all[] = { &b->held, &b->runs };

	for (size_t i = 0; i < ARRAY_LEN(all); i++) {
		list_for_each(struct request, request, &all[i]->list) {
			if (strcmp(request->peer.tenant, tenant) == 0) {
				request_refuse(b, request, obstacle);
				remove_request(b, all[i], request);
			}
		}
	}
	queue_tell_core(b);
}

void queue_forget(struct broker *b, struct request *held)
{
	remove_request(b, &b->held, held);
}

void queue_release(struct broker *b, struct request *held)
{
	struct refusal obstacle;

	if (!choice_confirm(b, held, &obstacle)) {
		queue_refuse(b, held, &obstacle);
		return;
	}
	if (held->standing->kind == STANDING_HELPER) {
		struct template_status size = choice_template(b, held);

		held->standing->cpus = size.cpus;
		held->standing->memory_bytes = size.memory_bytes;
	}
	list_remove(&held->node);
	b->held.count--;
	grant_or_queue(b, held);
	free(held);
}

/* One that has been admitted. */
static void place(struct broker *b, const struct broker_msg *m, struct request *request)
{
	struct refusal obstacle;

	request->mounts = m->mounts;
	/* One that an approver has let in stays, as the next node would have to ask again. */
	request->hasty = m->hasty && !request->leave.approval[0];
	if (!disk_has_room(b, &obstacle) || !admission_enter(b, request->standing, &obstacle)) {
		request_refuse(b, request, &obstacle);
		request_done(b, request);
	} else if (m->mounts.count > 0 ||
		   (request->standing->parent && request->standing->labels)) {
		claims_add(b, m, request);
	} else {
		grant_or_queue(b, request);
	}
}

void queue_ask_run(struct broker *b, const struct broker_msg *m)
{
	struct request request = request_of(b, m, m->run.template);
	enum clearance clearance = CLEARANCE_REFUSED;
	enum search found = SEARCH_REFUSED;
	struct template_status t = { .cpus = 0 };
	struct refusal obstacle;

	memcpy(request.command, m->run.command, sizeof(request.command));
	if (peer_is_welcome(b->trust, &m->peer, &obstacle) &&
	    ((m->mounts.count > 0 && catalog_defers(b, m)) ||
	     (found = choice_search(b, m, &request, &obstacle)) == SEARCH_OVER))
		return;
	if (found == SEARCH_FOUND)
		t = choice_template(b, &request);
	if (found == SEARCH_FOUND && request_admit(b, m, &request, &t, NULL, &obstacle))
		clearance = request_clear(b, m, &request, &obstacle);
	if (clearance == CLEARED) {
		place(b, m, &request);
		return;
	}
	if (clearance == CLEARANCE_REFUSED)
		request_refuse(b, &request, &obstacle);
	request_done(b, &request);
}

void queue_ask_create(struct broker *b, const struct broker_msg *m)
{
	struct request request = request_of(b, m, m->order.template);
	enum search found = SEARCH_REFUSED;
	struct template_status t = { .cpus = 0 };
	struct refusal obstacle;
	struct operation refused = { .kind = OPERATION_CREATE,
				     .peer = &m->peer,
				     .template = request.reference,
				     .obstacle = &obstacle };

	if (peer_is_welcome(b->trust, &m->peer, &obstacle) &&
	    ((m->mounts.count > 0 && catalog_defers(b, m)) || life_repeat(b, m) ||
	     (found = choice_search(b, m, &request, &obstacle)) == SEARCH_OVER))
		return;
	if (found == SEARCH_FOUND) {
		t = choice_template(b, &request);
		request.sandbox = sandbox_new(m, &t, &obstacle);
	}
	if (request.sandbox && request_admit(b, m, &request, &t, NULL, &obstacle)) {
		place(b, m, &request);
	} else {
		refused.standing = request.standing;
		permit(b, m->id, &refused);
		request_done(b, &request);
	}
}

void queue_cancel(struct broker *b, uint64_t id)
{
	list_for_each(struct request, request, &b->held.list)
		if (request->id == id)
			remove_request(b, &b->held, request);
	list_for_each(struct request, request, &b->runs.list)
		if (request->id == id && !request->errand)
			queue_withdraw(b, request);
}

void queue_drop_gateway(struct broker *b)
{
	list_for_each(struct request, request, &b->held.list)
		if (!gateway_is_there(b, request->id))
			remove_request(b, &b->held, request);
	list_for_each(struct request, request, &b->runs.list)
		if (!request->errand && !gateway_is_there(b, request->id))
			remove_request(b, &b->runs, request);
}

/*
 * The queue's time limit is for a wait for room. A request for which there is room, and whose slot
 * or bake is only being made, waits for as long as any client would.
 */
static bool may_wait_on(const struct request *request, const struct template_status *t,
			bool has_room, uint64_t now_ms, struct refusal *obstacle)
{
	unsigned long long waited_ms = now_ms - request->arrived_ms;

	if (request->errand)
		return waited_ms < ERRAND_MAX_MS ||
		       refuse(obstacle, REFUSED_POOL_FULL,
			      "no sandbox of %llu MiB could start in %d minutes: the pool is full, "
			      "or other bakes have had all the turns",
			      t->memory_bytes / MIB, ERRAND_MAX_MS / 60000);
	if (request->hasty && !has_room)
		return refuse_hasty(request, obstacle);
	if (now_ms < request->review_ms || (has_room && waited_ms < QUEUE_TIMEOUT_MAX_MS))
		return true;
	if (t->state == TEMPLATE_BAKING && (has_room || !request->post))
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s is still baking",
			      t->name);
	return refuse(obstacle, REFUSED_POOL_FULL,
		      "the pool is full: no slot of %s came free in %llu ms "
		      "(the node's pool.memory and pool.queue_timeout set this)",
		      t->name, waited_ms);
}

/* Returns whether that has changed. All insist at the same time, so that clients have the rest of it. */
static bool review_aside(struct request *request, bool has_room, uint64_t now_ms)
{
	bool before = request->aside;

	request->aside = request->errand && !has_room &&
			 now_ms % ERRAND_PERIOD_MS < ERRAND_PERIOD_MS - ERRAND_INSISTS_MS;
	return request->aside != before;
}

void queue_review(struct broker *b)
{
	uint64_t needed_bytes = node_busy_bytes(&b->node);
	uint64_t now_ms = monotonic_ms();
	struct refusal obstacle;
	bool changed = false;

	list_for_each(struct request, request, &b->runs.list) {
		const struct template_status t = choice_template(b, request);
		bool has_room = needed_bytes + cost_of(&t) <= b->node.pool_bytes;

		if (!choice_stands(b, request, &obstacle) ||
		    (!request->over_share &&
		     !may_wait_on(request, &t, has_room, now_ms, &obstacle))) {
			request_refuse(b, request, &obstacle);
			remove_request(b, &b->runs, request);
			changed = true;
			continue;
		}
		if (request->over_share) {
			b->fairness.freed |= now_ms >= request->review_ms;
			continue;
		}
		changed |= review_aside(request, has_room, now_ms);
		/* Core has counted the bakes that run, and those that wait for a turn hold up nobody. */
		if (!request->post || (t.state == TEMPLATE_READY && (has_room || !request->errand)))
			needed_bytes += cost_of(&t);
		if (now_ms >= request->review_ms)
			request->review_ms = now_ms + REVIEW_AGAIN_MS;
	}
	if (changed)
		queue_tell_core(b);
}

bool queue_has_room_for(const struct broker *b, const struct template_status *t)
{
	uint64_t needed_bytes = node_busy_bytes(&b->node) + cost_of(t);

	list_for_each(struct request, request, &b->runs.list) {
		const struct template_status waits = choice_template(b, request);

		if (!request->aside && !request->over_share)
			needed_bytes += cost_of(&waits);
	}
	return needed_bytes <= b->node.pool_bytes;
}

void queue_review_post(struct broker *b, const struct post *post)
{
	uint32_t before = b->runs.count;
	struct refusal obstacle;

	list_for_each(struct request, request, &b->runs.list) {
		if (request->post != post)
			continue;
		if (has_its_bake(request))
			errand_end(b, request->errand, NULL);
		else if (!choice_post_works(request, &obstacle))
			request_refuse(b, request, &obstacle);
		else
			continue;
		remove_request(b, &b->runs, request);
	}
	if (b->runs.count != before)
		queue_tell_core(b);
}

void queue_review_trust(struct broker *b)
{
	uint32_t before = b->runs.count;
	struct refusal obstacle;

	list_for_each(struct request, request, &b->runs.list) {
		if (!request->errand && !peer_is_welcome(b->trust, &request->peer, &obstacle)) {
			request_refuse(b, request, &obstacle);
			remove_request(b, &b->runs, request);
		}
	}
	if (b->runs.count != before)
		queue_tell_core(b);
}

void queue_review_standings(struct broker *b)
{
	struct requests *all[] = { &b->held, &b->runs };
	uint32_t before = b->runs.count;
	struct refusal obstacle;

	for (size_t i = 0; i < ARRAY_LEN(all); i++) {
		list_for_each(struct request, request, &all[i]->list) {
			if (request->standing &&
			    !admission_judge(b, request->standing, &obstacle)) {
				request_refuse(b, request, &obstacle);
				remove_request(b, all[i], request);
			}
		}
	}
	if (b->runs.count != before)
		queue_tell_core(b);
}

/* Counting takes a walk over all standings, so one that is behind its like is not counted for. */
static bool is_behind(const struct request *request, const struct standing *const *ahead,
		      size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fairness_are_alike(request->standing, ahead[i]))
			return true;
	return false;
}

bool queue_let_in(struct broker *b)
{
	static uint32_t templates[QUEUE_MAX];
	const struct standing *ahead[KINDS_AHEAD_MAX];
	uint32_t before = b->runs.count, let_in = 0;
	size_t ahead_count = 0;
	struct refusal obstacle;

	list_for_each(struct request, request, &b->runs.list) {
		bool is_due = request->over_share && monotonic_ms() >= request->review_ms;

		if (!request->over_share || (!is_due && is_behind(request, ahead, ahead_count)))
			continue;

		enum share share = fairness_let_in(b, request->standing, &obstacle);

		if (share == SHARE_FITS) {
			request->over_share = false;
			turns_place(b, request);
			templates[let_in++] = request->template;
		} else if (share == SHARE_REFUSED || is_due) {
			request_refuse(b, request, &obstacle);
			remove_request(b, &b->runs, request);
		} else if (ahead_count < KINDS_AHEAD_MAX) {
			ahead[ahead_count++] = request->standing;
		}
	}
	if (let_in > 0)
		queue_tell_core(b);
	for (uint32_t i = 0; i < let_in; i++)
		queue_serve(b, templates[i]);
	return let_in > 0 || b->runs.count != before;
}

void queue_serve(struct broker *b, uint32_t template)
{
	list_for_each(struct request, request, &b->runs.list) {
		if (request->template != template || request->over_share ||
		    (request->errand && request->errand->baked))
			continue;

		struct warm_slot *slot = shelf_find(&b->shelf, template);

		if (!slot)
			return;
		b->fairness.turn = request->turn;
		if (request->errand)
			errand_grant(b, request->errand, slot);
		else
			request_grant(b, request, slot, slot->booted ? START_BOOT : START_RESTORE);
		queue_withdraw(b, request);
	}
}
