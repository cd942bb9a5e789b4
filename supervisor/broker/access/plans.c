#include "supervisor/broker/access/plans.h"

#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/plan_msg.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/minting.h"
#include "supervisor/broker/access/rights.h"
#include "supervisor/broker/tell.h"

#define PLANNERS (ROLE_CLIENT | ROLE_OPERATOR | ROLE_KEY)

static const struct operation_traits checking = { "plan.check", PLANNERS, .routine = true };
static const struct operation_traits minting = { "plan.mint", PLANNERS, .synced = true };

struct review {
	uint32_t count;
	uint32_t worst; /* the first of the strictest */
	struct ruling rulings[PLAN_STEPS_MAX];
};

static bool key_allows(const struct key *key, const struct deed *deed, struct ruling *denial)
{
	if (key->steps.len == 0 || steps_allow(key->steps, deed))
		return true;
	denial->verdict = VERDICT_DENY;
	snprintf(denial->rule, sizeof(denial->rule), "key %s: its plan has no such step", key->id);
	return false;
}

void plans_narrow(const struct broker *b, const struct authority *a, const struct deed *deed,
		  struct ruling *ruling)
{
	for (uint32_t i = 0; i < a->count && ruling->verdict != VERDICT_DENY; i++) {
		const struct level *level = &a->levels[i];
		const struct key *key = level->kind == LEVEL_KEY ? key_by_id(b, level->name) : NULL;

		if (key)
			key_allows(key, deed, ruling);
	}
}

bool plans_allow(const struct broker *b, const struct standing *s, const struct deed *deed,
		 struct ruling *denial)
{
	for (uint32_t i = 0; i < s->key_count; i++) {
		const struct key *key = key_by_id(b, s->keys[i]);

		/* Its plan has gone with it, and the sandbox is about to. */
		if (!key) {
			denial->verdict = VERDICT_DENY;
			snprintf(denial->rule, sizeof(denial->rule),
				 "key %s: it has expired, or been revoked", s->keys[i]);
		}
		if (!key || !key_allows(key, deed, denial))
			return false;
	}
	return true;
}

/* A question that was cleared may then have to wait for something else, and so be asked again. */
static bool spend_step(struct broker *b, const struct broker_msg *m, const struct key *key,
		       const struct deed *deed)
{
	uint32_t found = PLAN_STEPS_MAX, index = 0;
	struct error err;
	struct step step;

	for (struct cursor rest = cursor_of(key->steps); steps_next(&rest, &step); index++) {
		if (!step_covers(&step, deed))
			continue;
		if (m && b->later.replayed && key_spender(key, index) == m->id)
			return true;
		if (key->approved[index] && found == PLAN_STEPS_MAX)
			found = index;
	}
	if (found == PLAN_STEPS_MAX)
		return false;
	if (keys_spend(b, key, found, m ? m->id : 0, &err) == 0)
		return true;
	log_line("%s; a step of the plan of %s needs an approval of its own", err.text, key->id);
	return false;
}

bool plans_spend(struct broker *b, const struct broker_msg *m, const struct petition *petition,
		 char id[APPROVAL_ID_SIZE])
{
	const struct standing *s = petition->standing;

	/*
	 * Who approved the plan could not know what the sandbox would have had by now. A connection has a
	 * context if it has both labels, or would bring the second.
	 */
	if (!s || (petition->deed->kind == DEED_CONNECT &&
		   (petition->context || s->labels == LABELS_ALL)))
		return false;
	for (uint32_t i = s->key_count; i > 0; i--) {
		const struct key *key = key_by_id(b, s->keys[i - 1]);

		if (key && spend_step(b, m, key, petition->deed)) {
			memcpy(id, key->approval, APPROVAL_ID_SIZE);
			return true;
		}
	}
	return false;
}

static struct ruling judge(const struct broker *b, const struct authority *authority,
			   const struct step *step)
{
	struct ruling ruling = step_judge(authority, step);
	struct error unused;
	struct deed deed;

	if (ruling.verdict == VERDICT_DENY)
		return ruling;
	if (step->kind == STEP_HOST && !ceiling_admits(b->ceiling.allow, step->words, &unused))
		return (struct ruling){ VERDICT_DENY, "node: egress.allow has no rule for it" };
	if (step_deed(step, &deed))
		plans_narrow(b, authority, &deed, &ruling);
	return ruling;
}

static void review_steps(const struct broker *b, const struct peer *peer, struct span steps,
			 struct review *review)
{
	struct authority authority;
	struct step step;

	peer_authority(b, peer, &authority);
	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step); review->count++) {
		struct ruling *ruling = &review->rulings[review->count];

		*ruling = judge(b, &authority, &step);
		if (ruling->verdict > review->rulings[review->worst].verdict)
			review->worst = review->count;
	}
}

/* For an approver and the audit log. NULL for lack of memory. */
static json_t *describe(struct span steps, const struct review *review)
{
	cleanup_json json_t *list = json_array();
	const struct ruling *ruling = review->rulings;
	struct step step;

	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step); ruling++) {
		json_t *one = step_json(&step);

		if (json_array_append_new(list, one) < 0 ||
		    json_object_set_new(one, "verdict",
					json_string(verdict_name(ruling->verdict))) < 0)
			return NULL;
	}
	return json_pack("{s:O}", "steps", list);
}

static enum clearance clear(struct broker *b, const struct broker_msg *m,
			    const struct plan_request *q, const struct ruling *ruling,
			    json_t *described, struct key *key, struct refusal *obstacle)
{
	cleanup_json json_t *context =
		json_pack("{s:O,s:I}", "steps", json_object_get(described, "steps"), "ttl_ms",
			  (json_int_t)(q->order.life_ms ?: KEY_LIFE_DEFAULT_MS));
	const struct petition petition = {
		.peer = &m->peer,
		.minter = &key->minter,
		.deed = &(struct deed){ .kind = DEED_PLAN },
		.ruling = ruling,
		.context = context,
	};

	if (context)
		return approvals_clear(b, m, &petition, key->approval, obstacle);
	refuse_no_memory(obstacle);
	return CLEARANCE_REFUSED;
}

/* Fills in the key. */
static enum clearance prepare(struct broker *b, const struct broker_msg *m,
			      const struct plan_request *q, const struct review *review,
			      json_t *described, struct key *key, struct refusal *obstacle)
{
	const struct ruling *worst = &review->rulings[review->worst];

	if (worst->verdict == VERDICT_DENY) {
		refuse_by_rule(obstacle, REFUSED_BY_POLICY, worst->rule,
			       "step %u of the plan is not allowed", review->worst + 1);
		return CLEARANCE_REFUSED;
	}
	if (!mint_prepare(b, &m->peer, &q->order, key, obstacle))
		return CLEARANCE_REFUSED;
	for (uint32_t i = 0; i < review->count; i++)
		key->approved[i] = review->rulings[i].verdict == VERDICT_ASK;
	return worst->verdict == VERDICT_ASK ? clear(b, m, q, worst, described, key, obstacle) :
					       CLEARED;
}

static void tell(struct broker *b, uint64_t id, struct review *review, const struct key *key)
{
	static uint8_t room[BODY_BYTES_MAX];
	struct buf rulings = { room, 0, sizeof(room), room, sizeof(room) };
	struct plan_reply reply = { .key = key_facts_of(key) };
	struct wire w = { .out = &rulings };

	_Static_assert(sizeof(*review) + sizeof(reply) + 4 * KIB < BODY_BYTES_MAX, "it all fits");
	for (uint32_t i = 0; i < review->count; i++)
		ruling_fields(&w, &review->rulings[i]);
	reply.rulings = buf_span(&rulings);
	memcpy(reply.approval, key->approval, sizeof(reply.approval));
	tell_encoded(b, id, plan_reply_fields, &reply, NULL);
}

void plans_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle = { REFUSED_INVALID, "the gateway's question is damaged" };
	struct operation op = { OPERATION_NAMED, &m->peer, .obstacle = &obstacle };
	enum clearance clearance = CLEARANCE_REFUSED;
	cleanup_json json_t *described = NULL;
	struct plan_request q = { 0 };
	static struct review review;

	if (wire_decode(plan_request_fields, &q, m->body) < 0) {
		tell_refusal(b, m->id, &obstacle);
		return;
	}

	struct key key = { .policy = q.policy, .steps = q.steps };

	op.traits = q.mints ? &minting : &checking;
	review.count = review.worst = 0;
	if (peer_is_welcome(b->trust, &m->peer, &obstacle) && role_suffices(&op, &obstacle)) {
		review_steps(b, &m->peer, q.steps, &review);
		op.extra = described = describe(q.steps, &review);
		if (!described)
			refuse_no_memory(&obstacle);
		else if (q.mints)
			clearance = prepare(b, m, &q, &review, described, &key, &obstacle);
		else
			clearance = CLEARED;
	}
	if (clearance == CLEARANCE_AWAITED)
		return;
	op.obstacle = clearance == CLEARED ? NULL : &obstacle;
	op.approval = key.approval[0] ? key.approval : NULL;
	if (clearance == CLEARED && q.mints ? mint_commit(b, m->id, op, &key) :
					      permit(b, m->id, &op))
		tell(b, m->id, &review, &key);
}
