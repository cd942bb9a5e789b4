/* What must hold for any body of an explain, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/explain_request.h"

/* Returns the action that it asks about, {} for a name, or NULL with the problem. */
static inline json_t *check_explain(struct span text, struct problem *problem)
{
	cleanup_json json_t *body = json_load_object(text, "the request", problem);
	cleanup_buf struct buf question = BUF_INIT(BODY_BYTES_MAX);
	struct explain_form form = {};
	struct policy_request again;
	json_t *action = NULL;

	if (body && explain_form_read(&form, body, problem) == 0) {
		assert(wire_encode(policy_request_fields, &form.request, &question) == 0);
		assert(wire_decode(policy_request_fields, &again, buf_span(&question)) == 0);
		action = again.name[0] ? json_object() : deed_json(&again.deed);
	}
	assert(action || problem->message[0]);
	explain_form_done(&form);
	return action;
}
