#include "supervisor/broker/access/ask_approval.h"

#include <strings.h>

#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/approval_record.h"
#include "supervisor/broker/access/docket.h"
#include "supervisor/broker/tell.h"

#define APPROVERS (ROLE_APPROVER | ROLE_OPERATOR)

static const struct operation_traits traits[APPROVAL_ACTIONS] = {
	[APPROVAL_LIST] = { "approval.list", APPROVERS, .plain = true },
	[APPROVAL_SHOW] = { "approval.get", APPROVERS, .plain = true },
	[APPROVAL_APPROVE] = { "approval.approve", APPROVERS, .synced = true },
	[APPROVAL_DENY] = { "approval.deny", APPROVERS, .synced = true },
};

static bool is_seen_by(const struct approval *a, const struct peer *peer)
{
	return peer_is_operator(peer) || strcmp(a->tenant, peer->tenant) == 0;
}

static void reply(struct broker *b, uint64_t id, const struct buf *approvals, bool more, int r)
{
	if (r < 0)
		tell_refusal(b, id, &no_memory);
	else
		tell_encoded(b, id, approval_page_fields,
			     &(struct approval_page){ buf_span(approvals), more }, NULL);
}

static void reply_with(struct broker *b, uint64_t id, const struct approval *a)
{
	cleanup_buf struct buf one = BUF_INIT(APPROVAL_PAGE_BYTES);

	reply(b, id, &one, false, wire_encode(approval_fields, a, &one));
}

static void list(struct broker *b, const struct broker_msg *m, const struct approval_request *q)
{
	cleanup_buf struct buf page = BUF_INIT(APPROVAL_PAGE_BYTES);
	struct operation op = { .kind = OPERATION_NAMED,
				.peer = &m->peer,
				.traits = &traits[APPROVAL_LIST] };
	struct refusal obstacle;
	int r = 0;

	if (q->tenant[0] && strcmp(q->tenant, m->peer.tenant) != 0 && !peer_is_operator(&m->peer)) {
		refuse(&obstacle, REFUSED_FORBIDDEN,
		       "only an operator may see another tenant's approvals");
		op.obstacle = &obstacle;
	}
	if (!permit(b, m->id, &op))
		return;
	list_for_each(struct matter, matter, &approvals_docket(b)->matters) {
		const struct approval *a = &matter->approval;

		if (r == 0 && a->asked_ms > q->after_ms && is_seen_by(a, &m->peer) &&
		    (q->all || a->state == APPROVAL_PENDING) &&
		    (!q->tenant[0] || strcmp(a->tenant, q->tenant) == 0))
			r = wire_encode(approval_fields, a, &page);
	}
	reply(b, m->id, &page, r == -EMSGSIZE, r == -EMSGSIZE ? 0 : r);
}

/* In any letter case, as a second certificate is easily made for "Ann" beside "ann". */
static bool is_party(const struct party *party, const struct peer *peer)
{
	return strcmp(party->tenant, peer->tenant) == 0 && strcasecmp(party->name, peer->name) == 0;
}

static bool may_answer(const struct approval *a, const struct peer *peer, struct refusal *obstacle)
{
	if (is_party(&a->asker, peer) || is_party(&a->maker, peer))
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "nobody answers their own request, and %s %s", peer->name,
			      is_party(&a->asker, peer) ? "asked for this" :
							  "made its sandbox or minted its key");
	return a->state == APPROVAL_PENDING ||
	       refuse(obstacle, REFUSED_CONFLICT, "the approval %s is no longer pending: it is %s",
		      a->id, approval_state_name(a->state));
}

static void answer(struct broker *b, const struct broker_msg *m, const struct approval_request *q,
		   struct matter *matter)
{
	struct approval *a = &matter->approval;
	bool is_foreign = strcmp(a->tenant, m->peer.tenant) != 0;
	cleanup_json json_t *extra = json_pack("{ss ss*}", "digest", a->digest, "for_tenant",
					       is_foreign ? a->tenant : NULL);
	struct operation op = { .traits = &traits[q->action],
				.detail = q->comment[0] ? q->comment : NULL,
				.extra = extra };
	struct peer peer = m->peer;
	struct refusal obstacle;

	approval_record_about(b, a, &peer, &op);
	if (extra ? !may_answer(a, &peer, &obstacle) : !refuse_no_memory(&obstacle))
		op.obstacle = &obstacle;
	if (!permit(b, m->id, &op))
		return;
	a->state = q->action == APPROVAL_APPROVE ? APPROVAL_APPROVED : APPROVAL_DENIED;
	memcpy(a->answerer.tenant, peer.tenant, TENANT_NAME_MAX);
	memcpy(a->answerer.name, peer.name, sizeof(a->answerer.name));
	memcpy(a->comment, q->comment, sizeof(a->comment));
	approvals_answered(b, matter);
	reply_with(b, m->id, a);
}

void ask_approval(struct broker *b, const struct broker_msg *m)
{
	struct approval_request q = { .action = APPROVAL_LIST };
	bool is_sound = wire_decode(approval_request_fields, &q, m->body) == 0;
	struct operation op = { .kind = OPERATION_NAMED,
				.peer = &m->peer,
				.traits = &traits[is_sound ? q.action : APPROVAL_LIST] };
	struct refusal obstacle;

	if (is_sound && q.action == APPROVAL_LIST) {
		list(b, m, &q);
		return;
	}

	struct matter *matter = is_sound ? approvals_find(b, q.id) : NULL;

	if (!matter || !is_seen_by(&matter->approval, &m->peer)) {
		if (is_sound)
			refuse(&obstacle, REFUSED_NO_SUCH, "the approval %s was not found", q.id);
		else
			refuse(&obstacle, REFUSED_INVALID, "the question cannot be read");
		op.obstacle = &obstacle;
		permit(b, m->id, &op);
	} else if (q.action != APPROVAL_SHOW) {
		answer(b, m, &q, matter);
	} else if (permit(b, m->id, &op)) {
		reply_with(b, m->id, &matter->approval);
	}
}
