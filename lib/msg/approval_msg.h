/* Approvals: the bodies of BROKER_ASK_APPROVAL and of its BROKER_REPLY. */
#pragma once

#include "lib/msg/broker_msg.h"
#include "lib/msg/held_notice.h"
#include "lib/policy/judge.h"

/* An id is the node's name, then so many random bytes in hexadecimal. */
#define APPROVAL_RANDOM_BYTES 6
#define APPROVAL_COMMENT_SIZE 257
#define APPROVAL_CONTEXT_MAX (36 * KIB)
#define APPROVAL_ENCODED_MAX (DEED_ENCODED_MAX + APPROVAL_CONTEXT_MAX + 4 * KIB)
#define APPROVAL_PAGE_BYTES (BODY_BYTES_MAX - 64)

_Static_assert(APPROVAL_ENCODED_MAX <= APPROVAL_PAGE_BYTES, "a page holds any one approval");

enum approval_state {
	APPROVAL_PENDING,
	APPROVAL_APPROVED, /* and not used yet */
	APPROVAL_DENIED,
	APPROVAL_USED,
	APPROVAL_EXPIRED,
	APPROVAL_WITHDRAWN, /* its sandbox has ended or paused */
	APPROVAL_STATES
};

/* As a certificate has them. Both may be empty. */
struct party {
	char tenant[TENANT_NAME_MAX + 1];
	char name[sizeof(((struct peer *)0)->name)];
};

/* It is stored in this layout too. */
struct approval {
	char id[APPROVAL_ID_SIZE];
	uint32_t state; /* enum approval_state */
	char tenant[TENANT_NAME_MAX + 1];
	char sandbox[SANDBOX_ID_SIZE]; /* empty for a run or a plan */
	char task[TASK_SIZE];
	char rule[RULING_RULE_SIZE];
	uint32_t labels;
	struct party asker;	     /* empty for a connection */
	struct party maker;	     /* of the sandbox, or the minter of the key */
	char key[KEY_ID_SIZE];	     /* that made the sandbox, or empty */
	char guest[SANDBOX_ID_SIZE]; /* the sandbox that asks, for its child; or empty */
	uint64_t asked_ms;	     /* Unix time; no two on a node have the same */
	uint64_t timeout_ms;
	struct party answerer;
	char comment[APPROVAL_COMMENT_SIZE];
	char digest[DIGEST_SIZE]; /* of all that it is bound to */
	struct deed deed;
	struct span context; /* JSON, or empty */
};

wire_fn approval_fields;
const char *approval_state_name(enum approval_state state);

enum approval_action {
	APPROVAL_LIST,
	APPROVAL_SHOW,
	APPROVAL_APPROVE,
	APPROVAL_DENY,
	APPROVAL_ACTIONS
};

struct approval_request {
	uint32_t action; /* enum approval_action */
	/* For a list. An operator's is of every tenant, unless it names one. */
	char tenant[TENANT_NAME_MAX + 1];
	bool all;	   /* not only the pending */
	uint64_t after_ms; /* those that were asked later */
	/* For the others. */
	char id[APPROVAL_ID_SIZE];
	char comment[APPROVAL_COMMENT_SIZE];
};

struct approval_page {
	struct span approvals; /* one after another, oldest first */
	bool more;
};

wire_fn approval_request_fields, approval_page_fields;
