#include "supervisor/broker/broker.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/sealed.h"
#include "supervisor/broker/admit.h"
#include "supervisor/broker/ask_secret.h"
#include "supervisor/broker/life.h"
#include "supervisor/broker/links.h"
#include "supervisor/broker/network.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/use.h"

#define REVIEW_AGAIN_MS 1000

static bool add_request(struct requests *to, const struct request *request)
{
	struct request *kept = to->count < QUEUE_MAX ? malloc(sizeof(*kept)) : NULL;

	if (!kept)
		return false;
	*kept = *request;
	list_append(&to->list, &kept->node);
	to->count++;
	return true;
}

static void remove_request(struct requests *from, struct request *request)
{
	list_remove(&request->node);
	from->count--;
	sandbox_free(request->sandbox);
	wish_drop(&request->wish);
	free(request);
}

static void tell_queue(struct broker *b)
{
	static struct core_msg m = { .type = CORE_QUEUE };

	m.queue.count = 0;
	list_for_each(struct request, request, &b->runs.list)
		m.queue.templates[m.queue.count++] = request->template;
	tell_core(b, &m, NULL);
}

static void ask_core(struct broker *b)
{
	static struct core_msg m = { .type = CORE_ASK_STATUS };

	m.status.token = ++b->asked;
	tell_core(b, &m, NULL);
}

static struct operation run_of(const struct request *request)
{
	return (struct operation){
		.kind = request->sandbox ? OPERATION_CREATE : OPERATION_RUN,
		.peer = &request->peer,
		.template = request->template_name,
		.command = request->sandbox ? NULL : request->command,
		.life_ms = request->sandbox ? request->sandbox->life_ms : 0,
		.wish = request->wish,
	};
}

static void refuse_run(struct broker *b, const struct request *request,
		       const struct refusal *obstacle)
{
	struct operation op = run_of(request);

	op.obstacle = obstacle;
	permit(b, request->id, &op);
}

static void grant(struct broker *b, struct request *request, struct warm_slot *slot,
		  enum sandbox_start start)
{
	static struct broker_msg m = { .type = BROKER_GRANT };
	static struct core_msg taken = { .type = CORE_TAKEN };
	cleanup_close int sealed = request->wish ? wish_seal(request->wish) : -1;
	struct operation op = run_of(request);
	struct refusal obstacle;

	op.sandbox = slot->sandbox;
	if (request->wish && sealed < 0) {
		refuse(&obstacle, REFUSED_BUSY, "store the sandbox's network: %s",
		       strerror(-sealed));
		op.obstacle = &obstacle;
	}
	if (!permit(b, request->id, &op))
		return;
	if (request->wish)
		network_tell_core(b, slot->serial, sealed);
	/* Core hears first: should we die between the two, the lease closes and the slot ends. */
	taken.slot.serial = slot->serial;
	tell_core(b, &taken, NULL);
	if (request->sandbox) {
		request->sandbox->wish = wish_hold(request->wish);
		life_begin(b, request->sandbox, slot);
		request->sandbox = NULL;
		return;
	}
	m.id = request->id;
	m.grant.start = start;
	m.variables = admit_variables(b, request->wish);
	memcpy(m.grant.sandbox, slot->sandbox, sizeof(m.grant.sandbox));
	memcpy(m.grant.template, op.template, sizeof(m.grant.template));
	tell_gateway(b, &m,
		     &(struct channel_fds){
			     { slot->fds.fd[GRANT_FD_AGENT], slot->fds.fd[GRANT_FD_LEASE] },
			     GRANT_FDS });
	shelf_drop(slot);
}

static bool template_works(const struct node_status *node, const struct template_status *t,
			   struct refusal *obstacle)
{
	if (t->state == TEMPLATE_FAILED)
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s failed: %s", t->name,
			      t->problem);
	return t->state == TEMPLATE_READY || node->ready || !node->problem[0] ||
	       refuse(obstacle, REFUSED_NOT_READY, "the node cannot start: %s", node->problem);
}

static bool find_template(const struct broker *b, const char *name, uint32_t *index,
			  struct refusal *obstacle)
{
	char known[ERROR_SIZE] = "";

	for (*index = 0; *index < b->node.template_count; ++*index) {
		const struct template_status *t = &b->node.templates[*index];
		size_t len = strlen(known);

		if (t->state == TEMPLATE_UNUSED)
			continue;
		if (strcmp(t->name, name) == 0)
			return template_works(&b->node, t, obstacle);
		snprintf(known + len, sizeof(known) - len, "%s%s", len ? ", " : "", t->name);
	}
	if (!known[0])
		return refuse(obstacle, REFUSED_NOT_READY, "the node has no templates: %s",
			      b->node.problem[0] ? b->node.problem : "it is still starting");
	return refuse(obstacle, REFUSED_NO_TEMPLATE,
		      "template: there is no \"%s\"; this node has %s", name, known);
}

static struct request request_of(const struct broker *b, const struct broker_msg *m,
				 const char template[TEMPLATE_NAME_SIZE])
{
	struct request request = { .id = m->id, .peer = m->peer, .arrived_ms = monotonic_ms() };

	request.review_ms = request.arrived_ms + b->node.queue_timeout_ms;
	memcpy(request.template_name, template[0] ? template : b->node.default_template,
	       sizeof(request.template_name));
	return request;
}

static void grant_or_queue(struct broker *b, struct request *request)
{
	struct warm_slot *slot = shelf_find(&b->shelf, request->template);
	struct refusal obstacle;

	if (slot) {
		grant(b, request, slot, START_WARM);
	} else if (add_request(&b->runs, request)) {
		tell_queue(b);
		return;
	} else {
		refuse(&obstacle, REFUSED_POOL_FULL, "the pool is full, and so is its queue of %d",
		       QUEUE_MAX);
		refuse_run(b, request, &obstacle);
	}
	sandbox_free(request->sandbox);
	wish_drop(&request->wish);
}

static void ask_run(struct broker *b, const struct broker_msg *m)
{
	struct request request = request_of(b, m, m->run.template);
	struct refusal obstacle;

	memcpy(request.command, m->run.command, sizeof(request.command));
	if (peer_is_welcome(b->trust, &m->peer, &obstacle) &&
	    find_template(b, request.template_name, &request.template, &obstacle) &&
	    admit_first(b, m, &request.wish, &obstacle))
		grant_or_queue(b, &request);
	else
		refuse_run(b, &request, &obstacle);
}

static void ask_create(struct broker *b, const struct broker_msg *m)
{
	struct request request = request_of(b, m, m->order.template);
	struct refusal obstacle;
	const struct operation refused = { .kind = OPERATION_CREATE,
					   .peer = &m->peer,
					   .template = request.template_name,
					   .obstacle = &obstacle };
	bool welcome = peer_is_welcome(b->trust, &m->peer, &obstacle);

	if (welcome && life_repeat(b, m))
		return;
	if (welcome && find_template(b, request.template_name, &request.template, &obstacle) &&
	    (request.sandbox = sandbox_new(m, &b->node.templates[request.template], &obstacle)) &&
	    admit_first(b, m, &request.wish, &obstacle)) {
		grant_or_queue(b, &request);
	} else {
		sandbox_free(request.sandbox);
		permit(b, m->id, &refused);
	}
}

static void answer_question(struct broker *b, const struct request *question)
{
	static struct broker_msg m = { .type = BROKER_NODE };
	const struct operation op = { .kind = OPERATION_NODE, .peer = &question->peer };

	if (!permit(b, question->id, &op))
		return;
	m.id = question->id;
	m.node = b->node;
	memcpy(m.warning, b->audit->trouble.text, sizeof(m.warning));
	tell_gateway(b, &m, NULL);
}

static void ask_node(struct broker *b, const struct broker_msg *m)
{
	/* The answer to a question already asked is too old, so it needs the next. */
	struct request question = { .id = m->id, .peer = m->peer, .token = b->asked + 1 };

	if (!add_request(&b->questions, &question))
		answer_question(b, &question);
}

static void ask_admin(struct broker *b, const struct broker_msg *m)
{
	static struct broker_msg answer = { .type = BROKER_ADMIN };
	static struct core_msg order = { .type = CORE_ADMIN };
	cleanup_fds struct channel_fds gateway = { .count = 0 };
	cleanup_fds struct channel_fds server = { .count = 0 };
	struct refusal obstacle;
	struct operation op = { .kind = OPERATION_ADMIN,
				.peer = &m->peer,
				.action = m->admin.action,
				.detail = m->admin.detail[0] ? m->admin.detail : NULL };

	if (!admin_streams_open(&b->streams, &gateway, &server, &obstacle))
		op.obstacle = &obstacle;
	if (!permit(b, m->id, &op))
		return;
	order.admin.action = m->admin.action;
	order.admin.peer = m->peer;
	tell_core(b, &order, &server);
	answer.id = m->id;
	tell_gateway(b, &answer, &gateway);
}

static void cancel(struct broker *b, uint64_t id)
{
	list_for_each(struct request, request, &b->runs.list) {
		if (request->id == id) {
			remove_request(&b->runs, request);
			tell_queue(b);
		}
	}
	life_cancel(b, id);
}

static void drop_gateway(struct broker *b)
{
	close_fd(&b->gateway_fd);
	list_for_each(struct request, request, &b->runs.list)
		remove_request(&b->runs, request);
	list_for_each(struct request, question, &b->questions.list)
		remove_request(&b->questions, question);
	life_drop_gateway(b);
	b->await_room = false;
}

void broker_hear_gateway(struct broker *b)
{
	static struct broker_msg m;
	int r = channel_receive(b->gateway_fd, broker_msg_fields, &m, NULL);

	life_tend(b);
	if (r == 0 && m.type == BROKER_ASK_RUN) {
		ask_run(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_USE) {
		use_sandbox(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_CREATE) {
		ask_create(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_KEEP) {
		life_keep(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_LIST) {
		use_list(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_SECRET) {
		ask_secret(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_NODE) {
		ask_node(b, &m);
	} else if (r == 0 && m.type == BROKER_ASK_ADMIN) {
		ask_admin(b, &m);
	} else if (r == 0 && m.type == BROKER_CANCEL) {
		cancel(b, m.id);
	} else if (r == -EPIPE) {
		drop_gateway(b);
		tell_queue(b);
	} else if (r != -EAGAIN) {
		log_line("the gateway sent a bad message");
	}
}

static uint64_t cost_of(const struct template_status *t)
{
	return size_cost_bytes(t->memory_bytes, t->cpus);
}

/*
 * The queue's time limit is for a wait for room. A request for which there is room, and whose slot
 * or bake is only being made, waits for as long as any client would.
 */
static bool may_wait_on(const struct broker *b, const struct request *request, bool has_room,
			uint64_t now_ms, struct refusal *obstacle)
{
	const struct template_status *t = &b->node.templates[request->template];
	unsigned long long waited_ms = now_ms - request->arrived_ms;

	if (now_ms < request->review_ms || (has_room && waited_ms < QUEUE_TIMEOUT_MAX_MS))
		return true;
	if (t->state == TEMPLATE_BAKING)
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s is still baking",
			      t->name);
	return refuse(obstacle, REFUSED_POOL_FULL,
		      "the pool is full: no slot of %s came free in %llu ms "
		      "(the node's pool.memory and pool.queue_timeout set this)",
		      t->name, waited_ms);
}

/* Its template may have failed or gone since it was queued, and another have taken the index. */
static bool still_stands(const struct broker *b, const struct request *request,
			 struct refusal *obstacle)
{
	uint32_t index;

	return find_template(b, request->template_name, &index, obstacle) &&
	       (index == request->template ||
		refuse(obstacle, REFUSED_NOT_READY, "the template %s was replaced",
		       request->template_name));
}

static void review_queue(struct broker *b)
{
	uint64_t needed_bytes = 0, now_ms = monotonic_ms();
	uint32_t before = b->runs.count;
	struct refusal obstacle;

	for (uint32_t i = 0; i < b->node.template_count; i++)
		needed_bytes += b->node.templates[i].slots[SLOT_BUSY] *
				cost_of(&b->node.templates[i]);
	list_for_each(struct request, request, &b->runs.list) {
		const struct template_status *t = &b->node.templates[request->template];
		bool has_room = needed_bytes + cost_of(t) <= b->node.pool_bytes;

		if (still_stands(b, request, &obstacle) &&
		    may_wait_on(b, request, has_room, now_ms, &obstacle)) {
			needed_bytes += cost_of(t);
			if (now_ms >= request->review_ms)
				request->review_ms = now_ms + REVIEW_AGAIN_MS;
		} else {
			refuse_run(b, request, &obstacle);
			remove_request(&b->runs, request);
		}
	}
	if (b->runs.count != before)
		tell_queue(b);
}

static bool same_resolvers(const struct network_status *a, const struct network_status *b)
{
	return a->resolver_count == b->resolver_count &&
	       memcmp(a->resolvers, b->resolvers, a->resolver_count * sizeof(struct ip)) == 0;
}

static void take_status(struct broker *b, const struct core_msg *m)
{
	bool orders_hold = same_resolvers(&b->node.network, &m->status.node.network);

	b->node = m->status.node;
	if (!orders_hold)
		links_refresh(b, NULL);
	b->answered = MAX(b->answered, m->status.token);
	list_for_each(struct request, question, &b->questions.list) {
		if (question->token <= b->answered) {
			answer_question(b, question);
			remove_request(&b->questions, question);
		}
	}
	review_queue(b);
}

/* One that cannot be read may have revoked anybody, so the last one goes too. */
static void take_trust(struct broker *b, int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(TRUST_ENCODED_MAX);
	static struct trust trust;
	uint32_t before = b->runs.count;
	struct refusal obstacle;
	int r = sealed_read(fd, &bytes) ?: wire_decode(trust_fields, &trust, buf_span(&bytes));

	trust.ca = span_of(NULL, 0);
	b->trust = r == 0 ? &trust : NULL;
	if (r < 0)
		log_line("read the revocations: %s; every request is refused", strerror(-r));
	list_for_each(struct request, request, &b->runs.list) {
		if (!peer_is_welcome(b->trust, &request->peer, &obstacle)) {
			refuse_run(b, request, &obstacle);
			remove_request(&b->runs, request);
		}
	}
	if (b->runs.count != before)
		tell_queue(b);
}

static void serve_queue(struct broker *b, uint32_t template)
{
	list_for_each(struct request, request, &b->runs.list) {
		if (request->template != template)
			continue;

		struct warm_slot *slot = shelf_find(&b->shelf, template);

		if (!slot)
			return;
		grant(b, request, slot, slot->booted ? START_BOOT : START_RESTORE);
		remove_request(&b->runs, request);
		tell_queue(b);
	}
}

void broker_hear_core(struct broker *b)
{
	static struct core_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_receive(b->core_fd, core_msg_fields, &m, &fds);

	if (r == 0 && m.type == CORE_STATUS) {
		take_status(b, &m);
	} else if (r == 0 && m.type == CORE_OFFER && fds.count == OFFER_FDS &&
		   m.slot.template <b->node.template_count) {
		shelf_add(&b->shelf, &m, &fds);
		serve_queue(b, m.slot.template);
	} else if (r == 0 && m.type == CORE_TRUST && fds.count == 1) {
		take_trust(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_RECLAIM) {
		shelf_give_up(&b->shelf, m.slot.serial);
	} else if (r == 0 && m.type == CORE_KEPT && fds.count >= 2) {
		life_adopt(b, m.slot.serial, fds.fd[0], take_fd(&fds.fd[1]),
			   fds.count > 2 ? fds.fd[2] : -1);
	} else if (r == 0 && m.type == CORE_CEILING && fds.count == 1) {
		network_take_ceiling(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_EGRESS && fds.count >= 1) {
		links_add(b, &m, &fds);
	} else if (r == 0 && m.type == CORE_GONE) {
		life_gone(b, m.slot.serial, m.slot.why);
	} else if (r == 0 && m.type == CORE_LINK && fds.count == 1) {
		drop_gateway(b);
		tell_queue(b);
		b->gateway_fd = take_fd(&fds.fd[0]);
	} else if (r != -EAGAIN) {
		b->broken = true;
	}
}

/* One question to core is open at a time, however many clients ask. */
int broker_tend(struct broker *b)
{
	uint64_t now_ms = monotonic_ms(), next_ms = NEVER;

	list_for_each(struct request, request, &b->runs.list)
		next_ms = MIN(next_ms, request->review_ms);
	if (b->asked == b->answered && (b->questions.count > 0 || next_ms <= now_ms))
		ask_core(b);
	life_tend(b);
	links_tend(b);
	next_ms = MIN(b->asked == b->answered ? next_ms : NEVER, MIN(b->due_ms, b->links.due_ms));
	return next_ms == NEVER ? -1 : (int)MIN(MAX(next_ms, now_ms) - now_ms, (uint64_t)INT32_MAX);
}

void broker_init(struct broker *b, int core_fd, struct audit *audit)
{
	*b = (struct broker){
		.core_fd = core_fd, .gateway_fd = -1, .audit = audit, .due_ms = NEVER
	};
	list_init(&b->starting);
	list_init(&b->sandboxes);
	list_init(&b->shelf);
	list_init(&b->runs.list);
	list_init(&b->questions.list);
	network_close_ceiling(b);
	links_init(b);
}

void broker_done(struct broker *b)
{
	drop_gateway(b);
	admin_streams_done(&b->streams);
	links_done(b);
	network_close_ceiling(b);
	list_for_each(struct warm_slot, slot, &b->shelf)
		shelf_drop(slot);
	list_for_each(struct sandbox, s, &b->sandboxes)
		sandbox_free(s);
}
