#include "lib/msg/plan_msg.h"

void plan_request_fields(struct wire *w, void *message)
{
	struct plan_request *q = message;

	steps_field(w, &q->steps);
	wire_check(w, w->error || q->steps.len > 0);
	wire_bool(w, &q->mints);
	key_order_fields(w, &q->order);
	policy_field(w, &q->policy);
}

void plan_reply_fields(struct wire *w, void *message)
{
	struct plan_reply *reply = message;

	wire_span(w, &reply->rulings, BODY_BYTES_MAX);
	key_facts_fields(w, &reply->key);
	WIRE_TEXT(w, reply->approval);
}
