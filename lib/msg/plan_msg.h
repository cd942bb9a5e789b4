/* The bodies of a BROKER_ASK_PLAN and of its BROKER_REPLY. */
#pragma once

#include "lib/msg/key_msg.h"
#include "lib/policy/step.h"

struct plan_request {
	struct span steps;
	bool mints; /* the rest is for that */
	struct key_order order;
	struct span policy; /* of steps_compile() */
};

struct plan_reply {
	struct span rulings;  /* one for each step */
	struct key_facts key; /* without its policy; the id is empty if none was minted */
	char approval[APPROVAL_ID_SIZE];
};

wire_fn plan_request_fields, plan_reply_fields;
