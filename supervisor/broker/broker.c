#include "supervisor/broker/broker.h"

#include "lib/clock.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/store.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/access/ask_approval.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/access/minting.h"
#include "supervisor/broker/access/plans.h"
#include "supervisor/broker/access/rights.h"
#include "supervisor/broker/audit/allowance.h"
#include "supervisor/broker/audit/ask_audit.h"
#include "supervisor/broker/audit/outcomes.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/doubts.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/later.h"
#include "supervisor/broker/lock.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/network/ask_secret.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/policy/ask_policy.h"
#include "supervisor/broker/policy/deeds.h"
#include "supervisor/broker/policy/fairness.h"
#include "supervisor/broker/policy/policies.h"
#include "supervisor/broker/questions.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/sandbox/errand.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/sandbox/use.h"
#include "supervisor/broker/save/revival.h"
#include "supervisor/broker/storage/depot_link.h"
#include "supervisor/broker/storage/erase.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/storage.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/templates.h"

static void cancel(struct broker *b, const struct broker_msg *m)
{
	queue_cancel(b, m->id);
	pending_cancel(b, m->id);
	life_cancel(b, m->id);
	outcomes_cancel(b, m->id);
}

/* Each part then lets go of what was asked by a gateway that is not there. */
static void drop_gateway(struct broker *b, struct gateway_link *link)
{
	close_fd(&link->fd);
	link->await_room = false;
	queue_drop_gateway(b);
	questions_drop_gateway(b);
	pending_drop_gateway(b);
	life_drop_gateway(b);
	outcomes_drop_gateway(b);
}

static void link_gateway(struct broker *b, uint32_t number, int fd)
{
	uint32_t index = number % GATEWAYS_MAX;

	drop_gateway(b, &b->gateways.at[index]);
	queue_tell_core(b);
	b->gateways.at[index] = (struct gateway_link){ .fd = fd, .number = number };
	b->gateways.count = MAX(b->gateways.count, index + 1);
}

static void (*const handlers[BROKER_MSG_TYPES])(struct broker *b, const struct broker_msg *m) = {
	[BROKER_ASK_NODE] = questions_ask_node,
	[BROKER_ASK_RUN] = queue_ask_run,
	[BROKER_ASK_ADMIN] = questions_ask_admin,
	[BROKER_ASK_USE] = use_sandbox,
	[BROKER_ASK_CREATE] = queue_ask_create,
	[BROKER_ASK_KEEP] = life_keep,
	[BROKER_ASK_LIST] = use_list,
	[BROKER_ASK_SECRET] = ask_secret,
	[BROKER_ASK_POLICY] = ask_policy,
	[BROKER_ASK_APPROVAL] = ask_approval,
	[BROKER_ASK_AUDIT] = ask_audit,
	[BROKER_ASK_OUTPUT] = outputs_ask,
	[BROKER_OUTCOME] = outcomes_hear,
	[BROKER_ASK_STORAGE] = storage_ask,
	[BROKER_ASK_TEMPLATE] = templates_ask,
	[BROKER_ASK_KEY] = minting_ask,
	[BROKER_ASK_PLAN] = plans_ask,
	[BROKER_ASK_REVIEW] = deeds_ask_review,
	[BROKER_ASK_FIGURES] = questions_ask_figures,
	[BROKER_TALLY] = meters_hear,
	[BROKER_CANCEL] = cancel,
};

void broker_answer(struct broker *b, const struct broker_msg *m)
{
	if (!lock_turns_away(b, m) && !rights_turn_away(b, m) && !erase_holds_up(b, m))
		handlers[m->type](b, m);
}

void broker_hear_gateway(struct broker *b, struct gateway_link *from)
{
	static struct broker_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_receive(from->fd, broker_msg_fields, &m, &fds);
	bool starts_build = r == 0 && m.type == BROKER_ASK_TEMPLATE &&
			    m.library.action == TEMPLATE_BUILD_START;

	if (r == 0 && fds.count > starts_build)
		r = -EBADMSG;
	/* A gateway may retract a create that it asked of an earlier broker. */
	if (r == 0 && ask_link(m.id) != from->number)
		r = m.type == BROKER_CANCEL ? -EAGAIN : -EBADMSG;
	life_tend(b);
	standings_tend(b);
	if (r == 0)
		key_lend_task(b, &m.peer);
	if (r == 0 && !fairness_hears(b, &m))
		return;
	if (r == 0 && fds.count > 0) {
		if (!lock_turns_away(b, &m) && !rights_turn_away(b, &m))
			templates_ask_with(b, &m, &fds.fd[0]);
	} else if (r == 0 && handlers[m.type]) {
		broker_answer(b, &m);
	} else if (r == -EPIPE) {
		drop_gateway(b, from);
		queue_tell_core(b);
	} else if (r != -EAGAIN) {
		log_line("the gateway sent a bad message");
	}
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
	drain_review(b);
	if (!orders_hold)
		links_refresh(b, NULL);
	questions_answer(b, m->status.token);
	b->stirred |= b->changes.count > 0;
	if (b->posts.due_ms != NEVER && store_shortfall_bytes(&b->node.state, 0) > 0)
		b->posts.due_ms = 0;
	queue_review(b);
}

/* One that cannot be read may have revoked anybody, so the last one goes too. */
static void take_trust(struct broker *b, int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(TRUST_ENCODED_MAX);
	static struct trust trust;
	int r = sealed_read(fd, &bytes) ?: wire_decode(trust_fields, &trust, buf_span(&bytes));

	trust.ca = span_of(NULL, 0);
	trust.keys = b->keys;
	b->trust = r == 0 ? &trust : NULL;
	if (r < 0)
		log_line("read the revocations: %s; every request is refused", strerror(-r));
	minting_review_trust(b);
	queue_review_trust(b);
	approvals_review(b);
}

/* One that was on its way when its template was dismissed must not go to the next at that index. */
static void take_offer(struct broker *b, const struct core_msg *m, struct channel_fds *fds)
{
	if (m->slot.template >= TEMPLATES_MAX && !posts_named(b, m))
		return;
	shelf_add(&b->shelf, m, fds);
	queue_serve(b, m->slot.template);
}

void broker_hear_core(struct broker *b)
{
	static struct core_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_receive(b->core_fd, core_msg_fields, &m, &fds);

	if (r == 0 && (m.type == CORE_EGRESS || m.type == CORE_LINK))
		standings_adopted(b);
	if (r == 0 && m.type == CORE_STATUS) {
		take_status(b, &m);
	} else if (r == 0 && m.type == CORE_OFFER && fds.count == OFFER_FDS &&
		   (b->node.template_count > m.slot.template || m.slot.template >= TEMPLATES_MAX)) {
		take_offer(b, &m, &fds);
	} else if (r == 0 && m.type == CORE_ENLISTED) {
		enlist_heard(b, &m);
	} else if (r == 0 && m.type == CORE_PLAN && fds.count == 1) {
		enlist_take_plan(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_TRUST && fds.count == 1) {
		take_trust(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_RECLAIM) {
		shelf_give_up(&b->shelf, m.slot.serial);
	} else if (r == 0 && m.type == CORE_KEPT && fds.count >= 2) {
		life_adopt(b, m.slot.serial, fds.fd[0], take_fd(&fds.fd[1]),
			   fds.count > 2 ? fds.fd[2] : -1);
	} else if (r == 0 && m.type == CORE_STANDING && fds.count >= 1) {
		standings_adopt(b, m.slot.serial, &fds);
	} else if (r == 0 && m.type == CORE_ENDED) {
		standings_ended(b, m.slot.serial, m.slot.why);
	} else if (r == 0 && m.type == CORE_LOST && fds.count == 1) {
		standings_lost(b, fds.fd[0], m.slot.why);
	} else if (r == 0 && m.type == CORE_PING) {
		tell_core(b, &m, NULL);
	} else if (r == 0 && m.type == CORE_CEILING && fds.count == 1) {
		network_take_ceiling(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_EGRESS && fds.count >= 2) {
		links_add(b, &m, &fds);
	} else if (r == 0 && m.type == CORE_GONE) {
		life_gone(b, m.slot.serial, m.slot.why);
	} else if (r == 0 && m.type == CORE_DEPOT && fds.count == 1) {
		depot_link_replace(b, take_fd(&fds.fd[0]));
	} else if (r == 0 && m.type == CORE_REVIVED) {
		revival_heard(b, &m, &fds);
	} else if (r == 0 && m.type == CORE_STORAGE && fds.count == 1) {
		quota_take_rules(b, fds.fd[0]);
	} else if (r == 0 && m.type == CORE_WRONG_KEY) {
		lock_record_wrong_key(b, &m);
	} else if (r == 0 && m.type == CORE_LINK && fds.count == 1) {
		link_gateway(b, m.link, take_fd(&fds.fd[0]));
	} else if (r != -EAGAIN) {
		b->broken = true;
	}
}

/* One question to core is open at a time, however many clients ask. */
int broker_tend(struct broker *b)
{
	errands_deliver(b);
	approvals_tend(b);

	uint64_t drain_ms = drain_tend(b);
	uint64_t stored_ms = storage_tend(b);
	uint64_t posts_ms = posts_tend(b), now_ms = monotonic_ms(), next_ms = NEVER;

	list_for_each(struct request, request, &b->runs.list)
		next_ms = MIN(next_ms, request->review_ms);
	if (b->asked == b->answered && (b->questions.count > 0 || next_ms <= now_ms))
		questions_ask_core(b);
	life_tend(b);

	uint64_t standings_ms = standings_tend(b);

	links_tend(b);
	next_ms = MIN(b->asked == b->answered ? next_ms : NEVER, MIN(b->due_ms, b->links.due_ms));
	next_ms = b->stirred || !list_empty(&b->errands_over) ? 0 : MIN(next_ms, stored_ms);
	next_ms = MIN(next_ms, MIN(posts_ms, standings_ms));
	next_ms = MIN(next_ms, MIN(approvals_due_ms(b), drain_ms));

	uint64_t outputs_ms = outputs_tend(b, now_ms), allowances_ms = allowances_tend(b, now_ms);
	uint64_t doubts_ms = doubts_tend(b->state_dir, &b->broken);

	next_ms = MIN(MIN(next_ms, doubts_ms), MIN(outputs_ms, allowances_ms));
	return next_ms == NEVER ? -1 : (int)MIN(MAX(next_ms, now_ms) - now_ms, (uint64_t)INT32_MAX);
}

void broker_init(struct broker *b, int core_fd, struct audit *audit)
{
	*b = (struct broker){ .core_fd = core_fd, .audit = audit, .due_ms = NEVER };
	for (size_t i = 0; i < GATEWAYS_MAX; i++)
		b->gateways.at[i].fd = -1;
	b->secrets_dir = SECRETS_DIR;
	b->state_dir = -1;
	list_init(&b->starting);
	list_init(&b->sandboxes);
	list_init(&b->standings);
	list_init(&b->expected);
	list_init(&b->fairness.rates);
	b->lives.due_ms = NEVER;
	list_init(&b->shelf);
	list_init(&b->runs.list);
	list_init(&b->questions.list);
	list_init(&b->held.list);
	list_init(&b->outcomes.list);
	list_init(&b->allowances);
	audit->broker = b;
	b->meters = meters_new();
	network_close_ceiling(b);
	approvals_init(b);
	links_init(b);
	keys_init(b);
	storage_init(b);
	enlist_init(b);
	drain_init(b);
}

void broker_done(struct broker *b)
{
	for (uint32_t i = 0; i < b->gateways.count; i++)
		drop_gateway(b, &b->gateways.at[i]);
	storage_done(b);
	enlist_done(b);
	drain_done(b);
	admin_streams_done(&b->streams);
	outputs_done(b);
	links_done(b);
	keys_done(b);
	network_close_ceiling(b);
	list_for_each(struct warm_slot, slot, &b->shelf)
		shelf_drop(slot);
	list_for_each(struct sandbox, s, &b->sandboxes)
		sandbox_free(s);
	standings_done(b);
	approvals_done(b);
	fairness_done(b);
	allowances_done(b);
	doubts_done();
	endings_done();
	b->audit->broker = NULL;
	policies_free(b->policies);
	b->policies = NULL;
	free(b->meters);
	b->meters = NULL;
}
