#include "lib/audit/msg.h"

void audit_question_fields(struct wire *w, void *message)
{
	struct audit_question *q = message;

	wire_count(w, &q->caller, CALLERS - 1);
	wire_bool(w, &q->verifies);
	WIRE_TEXT(w, q->tenant);
	wire_bounded(w, &q->after_seq, AUDIT_SEQ_MAX);
	wire_u64(w, &q->after_inode);
}

void audit_answer_fields(struct wire *w, void *message)
{
	struct audit_answer *a = message;

	WIRE_TEXT(w, a->tenant);
	wire_u64(w, &a->inode);
	wire_u64(w, &a->bytes);
	wire_bool(w, &a->is_newest);
	wire_bounded(w, &a->last_seq, AUDIT_SEQ_MAX);
	WIRE_TEXT(w, a->last_hash);
}
