/* The body of POST /v1/policy/explain. */
#pragma once

#include "lib/msg/policy_msg.h"
#include "supervisor/gateway/problem.h"

/* It starts as all zeros. The request borrows the rest. */
struct explain_form {
	struct policy_request request;
	struct buf policy, words, unwrapped;
};

/* Returns 0, or a negative errno with the problem. */
int explain_form_read(struct explain_form *form, json_t *body, struct problem *problem);
void explain_form_done(struct explain_form *form);
