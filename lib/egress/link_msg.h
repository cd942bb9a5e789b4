/* What the broker and an egress say to each other. The broker trusts no egress. */
#pragma once

#include "lib/egress/order.h"

/* Where a sandbox that may have children finds the node's APIs. */
#define INWARD_HOST "kiln.internal"
#define INWARD_PORT 80
#define INWARD_URL "http://" INWARD_HOST

/*
 * What outlasts an egress, in EGRESS_FD_LEDGER. The broker carries it from one of a sandbox's slots
 * to the next, and writes to it only before the slot's first order.
 */
struct ledger {
	uint64_t bytes_out;
};

#define QUESTION_PATH_MAX (8 * KIB)
#define QUESTION_SECRETS_MAX (CREDENTIALS_MAX * SECRET_NAME_SIZE)

enum question_kind {
	QUESTION_LOOK_UP,
	QUESTION_CONNECT,
	QUESTION_GO_ON, /* with a connection that is open, and frozen meanwhile */
	QUESTION_REQUEST,
	QUESTION_KINDS
};

/* Something that the order allows only once the broker has recorded it, labelled for it or asked. */
struct link_question {
	uint32_t kind; /* enum question_kind */
	char name[HOST_NAME_SIZE];
	struct ip address; /* none until the name has been looked up */
	uint16_t port;
	struct ruling ruling;
	uint32_t labels;   /* the host's */
	bool heeds_labels; /* it needs approval if its family has both, with those */
	/* Of a request. */
	char method[16];
	struct span path;
	bool cut;	     /* the path is longer */
	struct span secrets; /* strings: the names of the credentials that it will carry */
};

struct link_answer {
	/* VERDICT_ASK if it is being seen to, which may take long, and another answer follows. */
	uint32_t verdict;
	bool approved;
	bool with_both; /* and the approver was told of both labels */
	char why[ERROR_SIZE];
};

enum link_msg_type {
	/*
	 * Broker to egress, with a sealed struct egress_order: first of all, and after any change to
	 * what it is made of. Egress hears the link before it judges anything, so a change that has
	 * been sent binds whatever the guest does next.
	 */
	LINK_ORDER,
	/*
	 * Egress to broker: refused, for the audit log. It is dropped if the broker is behind. Its why has
	 * BY_POLICY if a rule was the cause.
	 */
	LINK_REFUSED,
	/* Egress to broker: placeholder, of a role whose keys it wants. */
	LINK_ASSUME,
	/* Broker to egress: the same, with the channel on which they come (lib/aws/role_msg.h). */
	LINK_KEYS,
	/* Egress to broker: the guest connects to INWARD_HOST. */
	LINK_CALL,
	/* Broker to egress: a stream to a gateway; or none, and called. It is dropped if egress is behind. */
	LINK_CALLED,
	LINK_QUESTION, /* egress to broker: id, question. It is put again on a new link */
	LINK_WITHDRAW, /* likewise: id, which needs no answer any more */
	LINK_ANSWER,   /* broker to egress: id, answer. Never ahead of an order that is due */
	LINK_MSG_TYPES
};

struct link_msg {
	uint32_t type; /* enum link_msg_type */
	uint64_t id;
	union {
		struct link_question question;
		struct link_answer answer;
		struct {
			char host[HOST_NAME_SIZE]; /* a name or an address */
			uint16_t port;		   /* 0 for a look-up */
			char why[ERROR_SIZE];
		} refused;
		struct {
			bool denied; /* else it failed */
			char why[ERROR_SIZE];
		} called;
		char placeholder[PLACEHOLDER_SIZE];
	};
};

wire_fn link_msg_fields, link_question_fields;
