#include "supervisor/broker/audit/ask_audit.h"

#include "lib/audit/files.h"
#include "lib/audit/msg.h"
#include "supervisor/broker/tell.h"

/* Whoever follows the log would otherwise fill it. */
static const struct operation_traits reading = { "audit.read", ROLE_OPERATOR | ROLE_AUDITOR,
						 .plain = true };

static bool may_ask(const struct peer *peer, const struct audit_question *q,
		    struct refusal *obstacle)
{
	if (q->caller != CALLER_HOLDER)
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "only a certificate's holder may read the audit log");
	return peer_is_operator(peer) || !q->tenant[0] || strcmp(q->tenant, peer->tenant) == 0 ||
	       refuse(obstacle, REFUSED_FORBIDDEN,
		      "only an operator may read another tenant's records");
}

static int find_file(const struct audit *audit, const struct audit_question *q,
		     struct audit_file *file)
{
	if (q->after_inode)
		return audit_file_after(audit->dir, q->after_inode, file);
	if (!q->verifies && q->after_seq >= audit->last_seq)
		return -ENOENT;
	return audit_file_with(audit->dir, q->verifies ? 0 : q->after_seq + 1, file);
}

static void lend_file(struct broker *b, const struct broker_msg *m, const struct audit_question *q)
{
	struct audit_file file = { .fd = -1 };
	int r = find_file(b->audit, q, &file);
	cleanup_fds struct channel_fds fds = { { file.fd }, r == 0 };
	struct audit_answer answer = { .inode = file.inode,
				       .bytes = file.bytes,
				       .is_newest = file.age == 0,
				       .last_seq = b->audit->last_seq };
	struct refusal refusal;

	memcpy(answer.tenant, peer_is_operator(&m->peer) ? q->tenant : m->peer.tenant,
	       TENANT_NAME_MAX);
	memcpy(answer.last_hash, b->audit->last_hash, sizeof(answer.last_hash));
	if (r < 0 && r != -ENOENT) {
		refuse(&refusal, REFUSED_UNRECORDED, "the audit log cannot be read: %s",
		       strerror(-r));
		tell_refusal(b, m->id, &refusal);
		return;
	}
	tell_encoded(b, m->id, audit_answer_fields, &answer, &fds);
}

void ask_audit(struct broker *b, const struct broker_msg *m)
{
	struct operation op = { .kind = OPERATION_NAMED, .peer = &m->peer, .traits = &reading };
	struct audit_question q;
	struct refusal obstacle;

	if (wire_decode(audit_question_fields, &q, m->body) < 0) {
		refuse(&obstacle, REFUSED_INVALID, "the gateway's question cannot be read");
		op.obstacle = &obstacle;
	} else if (!may_ask(&m->peer, &q, &obstacle)) {
		op.obstacle = &obstacle;
		op.ration = q.caller == CALLER_HOLDER ? NULL : &b->strangers;
	}
	if (permit(b, m->id, &op))
		lend_file(b, m, &q);
}
