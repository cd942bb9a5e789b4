/* The one call that every operation passes: it decides, and records the decision. */
#pragma once

#include "lib/admin.h"
#include "lib/trust.h"
#include "supervisor/broker/audit.h"

struct refusal {
	enum refusal_reason reason;
	char message[2 * ERROR_SIZE];
};

struct operation {
	enum {
		OPERATION_NODE,
		OPERATION_RUN,
		OPERATION_ADMIN,
	} kind;
	const struct peer *peer;
	/* For a run. */
	const char *template;
	const char *command;
	const char *sandbox;		/* the one that it gets */
	const struct refusal *obstacle; /* why it cannot be done, even for one who may */
	/* For an operator's request. */
	enum admin_action action;
	const char *detail;
};

/*
 * Returns true if the operation may go ahead, and it is then on record. Otherwise *refusal says
 * why not. A status that is read is not recorded, and what an operator needs to mend a node goes
 * ahead even if it cannot be. With no trust, which is NULL, nothing does.
 */
bool authorise(struct audit *audit, const struct trust *trust, const struct operation *op,
	       struct refusal *refusal);

/* Whether the certificate's holder may do anything now: for not queueing one who will be refused. */
bool peer_is_welcome(const struct trust *trust, const struct peer *peer, struct refusal *refusal);

/* Fills in the refusal, and returns false. */
bool refuse(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
