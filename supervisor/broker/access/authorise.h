/* The one call that every operation passes: it decides, and records the decision. */
#pragma once

#include "lib/msg/admin.h"
#include "lib/msg/secret_msg.h"
#include "lib/tls/trust.h"
#include "supervisor/broker/audit/audit.h"
#include "supervisor/broker/network/wish.h"

struct refusal {
	enum refusal_reason reason;
	char message[2 * ERROR_SIZE];
};

#define RATION_RECORDS 20
#define RATION_MS 60000

/* Bounds the records of callers who have proved nothing, as anybody can be one. All zero is fresh. */
struct ration {
	uint64_t until_ms;
	uint32_t used;
	uint64_t omitted; /* since the last record, and told in the next */
};

/* Takes one, or counts it as omitted. */
bool ration_allows(struct ration *ration);

#define ROLE_CLIENT 1U
#define ROLE_OPERATOR 2U
#define ROLE_APPROVER 4U
#define ROLE_AUDITOR 8U
#define ROLE_KEY 16U /* a minted key, on a client's or an operator's connection */
#define ROLE_GUEST 32U
#define ROLE_MONITOR 64U

struct operation_traits {
	const char *name; /* in the audit log */
	uint32_t roles;	  /* who may; 0 if it is the node's own, and its peer has only a tenant */
	bool plain;	  /* a read, which is not recorded */
	bool routine;	  /* not recorded under `audit: light`, unless it is refused */
	bool synced;	  /* its record reaches the disk first */
	bool recovers;	  /* it goes ahead even if it cannot be recorded */
	bool metered;	  /* the guest of its standing causes it: see allowance.h */
};

struct standing;

struct operation {
	enum {
		OPERATION_NODE,
		OPERATION_RUN,
		OPERATION_ADMIN,
		OPERATION_CREATE,
		OPERATION_LIST,
		OPERATION_SECRET,
		OPERATION_USE,
		OPERATION_STORAGE,
		OPERATION_TEMPLATE,
		OPERATION_PUBLISH, /* by the build that has come so far */
		OPERATION_RESUME,  /* by the use that needs it */
		OPERATION_EXPIRE, /* these two are the node's own, and their peer has only a tenant */
		OPERATION_END,
		OPERATION_PAUSE,	/* likewise: at its timeout */
		OPERATION_EGRESS,	/* likewise: what one has refused, which is the obstacle */
		OPERATION_ASSUME,	/* likewise: a role for one, which is the detail */
		OPERATION_BUILD_FAILED, /* likewise */
		OPERATION_NAMED,	/* any other, which its traits describe */
	} kind;
	const struct peer *peer;
	/* For a run or a create. */
	const char *template;
	const char *command;
	const char *sandbox;		/* the one that it gets */
	const struct refusal *obstacle; /* why it cannot be done, even for one who may */
	/* For stored secrets. */
	const struct secret_request *secret;
	const char *secret_name;
	/* For an operator's request. */
	enum admin_action action;
	const char *detail;
	uint64_t life_ms; /* that a sandbox is given, or 0 */
	/* For a use of a sandbox. */
	const struct sandbox_use *use;
	struct ration *ration;		    /* or NULL */
	const struct wish *wish;	    /* of a run, a create or a change of network; or NULL */
	const struct volume_mounts *mounts; /* of a run or a create; or NULL */
	/* For stored things. The item is a checkpoint or a volume, where it is known. */
	const struct storage_request *storage;
	const char *item, *item_name;
	const char *source; /* the sandbox that a fork is of */
	/* For users' templates. */
	const struct template_request *library;
	const char *build;
	/* What an egress has refused. */
	const char *host;
	uint16_t port;
	/* For OPERATION_NAMED. */
	const struct operation_traits *traits;
	/* For any. Each may be NULL. */
	struct standing *standing; /* of the sandbox that it makes, is on, or comes from */
	const char *rule;	   /* that decided it */
	const char *approval;
	json_t *extra; /* further fields of its record */
	bool held;     /* it is recorded as waiting for an approver */
};

/*
 * Returns true if the operation may go ahead, and it is then on record. Otherwise *refusal says
 * why not. A plain read is not recorded. A sandbox's ending, the deletion of what is stored, and what an
 * operator needs to mend a node, go ahead even if they cannot be. With no trust, which is NULL, only
 * the node's own do.
 */
bool authorise(struct audit *audit, const struct trust *trust, const struct operation *op,
	       struct refusal *refusal);

/* These three are in rights.c. */
/* Whether the peer may do anything now: for not queueing one who will be refused. */
bool peer_is_welcome(const struct trust *trust, const struct peer *peer, struct refusal *refusal);
bool peer_is_operator(const struct peer *peer);
/* For a tenant that a request names. */
bool tenant_name_passes(const char *name, struct refusal *refusal);

/* The peer of what the node does unasked, which has only a tenant. */
struct peer peer_of_tenant(const char *tenant);

/* Fills in the refusal, and returns false. */
bool refuse(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The same, with a policy's rule at the end of its message. */
bool refuse_by_rule(struct refusal *refusal, enum refusal_reason reason, const char *rule,
		    const char *format, ...) __attribute__((format(printf, 4, 5)));
/* That rule, or NULL. */
const char *refusal_rule(const struct refusal *refusal);

extern const struct refusal no_memory;
/* Fills that in, and returns false. */
bool refuse_no_memory(struct refusal *refusal);
