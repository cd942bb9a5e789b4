/* Policies: the bodies of a BROKER_ASK_POLICY and of its BROKER_REPLY. */
#pragma once

#include "lib/msg/broker_msg.h"
#include "lib/policy/judge.h"

/* Each says what of the request counts, and what the reply is. */
enum policy_action {
	POLICY_SHOW,	/* tenant; a policy_source */
	POLICY_APPLY,	/* tenant, policy, text; likewise */
	POLICY_REMOVE,	/* tenant; likewise */
	POLICY_EXPLAIN, /* all but the text, and the policy is a further level; an explanation */
	POLICY_ACTIONS
};

struct policy_source {
	char tenant[TENANT_NAME_MAX + 1]; /* empty for the node */
	bool exists;
	struct span policy;
	struct span text; /* empty unless policy_text_fits() */
};

struct policy_request {
	uint32_t action; /* enum policy_action */
	struct policy_source source;
	char sandbox[SANDBOX_ID_SIZE]; /* or empty */
	char name[TEMPLATE_REF_SIZE];  /* if it is empty, the deed is asked about */
	uint32_t named;		       /* enum named */
	struct deed deed;
};

struct explanation {
	struct ruling ruling;
	uint32_t count;
	struct {
		struct level level; /* without its policy */
		struct ruling ruling;
	} levels[LEVELS_MAX];
};

static inline bool policy_text_fits(struct span policy, struct span text)
{
	return policy.len + text.len <= BODY_BYTES_MAX - KIB;
}

wire_fn policy_source_fields, policy_request_fields, explanation_fields;
