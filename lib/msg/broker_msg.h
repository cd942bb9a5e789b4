/*
 * What the gateway and the broker say to each other. The gateway picks an id for each request, and
 * the broker answers each once, in any order, unless it was cancelled first.
 *
 * A create takes two questions. ASK_CREATE brings a sandbox that nobody else can see, and its first
 * stream. Once its agent has answered, ASK_KEEP makes it last. It is ended if the gateway or the
 * broker goes before that, or if either question is cancelled, even after its answer.
 */
#pragma once

#include "lib/msg/storage_msg.h"
#include "lib/msg/secret_msg.h"
#include "lib/msg/template_msg.h"

/*
 * Core numbers the links between the broker and its gateways, and an id has that number in its top
 * bits. The number's remainder by GATEWAYS_MAX is the gateway's index.
 */
#define ASK_COUNT_BITS 44
#define LINK_NUMBERS (1U << (64 - ASK_COUNT_BITS))

static inline uint32_t ask_link(uint64_t id)
{
	return id >> ASK_COUNT_BITS;
}

enum broker_msg_type {
	/* Gateway to broker. */
	BROKER_ASK_NODE,  /* peer; answered by BROKER_NODE */
	BROKER_ASK_RUN,	  /* peer, run; answered by BROKER_GRANT */
	BROKER_ASK_ADMIN, /* peer, admin; answered by BROKER_ADMIN */
	BROKER_ASK_USE,	  /* peer, use; answered by BROKER_SANDBOX */
	/* peer, order; answered by BROKER_SANDBOX, with no stream if it repeats an earlier create */
	BROKER_ASK_CREATE,
	BROKER_ASK_KEEP,    /* create_id; answered by BROKER_SANDBOX */
	BROKER_ASK_LIST,    /* peer, filter; answered by BROKER_PAGE */
	BROKER_ASK_SECRET,  /* peer, secret; answered by BROKER_SECRETS */
	BROKER_ASK_STORAGE, /* peer, storage; answered as lib/msg/storage_msg.h says */
	/* peer, library; answered as lib/msg/template_msg.h says. The only one to bring a descriptor. */
	BROKER_ASK_TEMPLATE,
	/* Each of these: peer, body; answered by BROKER_REPLY. NAME_msg.h has both bodies. */
	BROKER_ASK_POLICY,
	BROKER_ASK_KEY,
	BROKER_ASK_APPROVAL,
	BROKER_ASK_PLAN,
	BROKER_ASK_OUTPUT,
	BROKER_ASK_AUDIT, /* as in lib/audit/msg.h */
	BROKER_ASK_REVIEW,
	BROKER_ASK_FIGURES,
	BROKER_TALLY, /* body, as in lib/msg/figures_msg.h; not answered */
	BROKER_OUTCOME, /* peer, body: how an operation went, as in lib/msg/outcome_msg.h; not answered */
	BROKER_CANCEL, /* the client has gone; an answer may already be on its way */
	/* Broker to gateway. */
	BROKER_NODE,	/* node, warning */
	BROKER_GRANT,	/* with GRANT_FDS descriptors */
	BROKER_ADMIN,	/* with ADMIN_FDS descriptors */
	BROKER_SANDBOX, /* sandbox; with a stream to its agent if the question calls for one */
	BROKER_PAGE,	/* page */
	BROKER_SECRETS, /* page, of struct secret: a list, the one asked for, or none if deleted */
	BROKER_STORED,	/* page, as lib/msg/storage_msg.h says */
	BROKER_TEMPLATES, /* page, of struct template_version */
	BROKER_BUILD,	  /* build */
	BROKER_UPLOAD,	  /* upload */
	BROKER_REPLY,	  /* body */
	BROKER_HELD,	  /* held: it waits for an approver, and its answer is still to come */
	/* The next three answer no question, and their ids have only the link's number. */
	BROKER_GUEST,  /* peer, with a stream on which that sandbox speaks HTTP */
	BROKER_REVIEW, /* peer.tenant, or empty for all: what binds its open streams has changed */
	BROKER_ENDED, /* ended: a long-lived sandbox has left its slot, or any was ended for a reason */
	BROKER_REFUSAL, /* may answer any request */
	BROKER_MSG_TYPES,
};

enum grant_fd {
	GRANT_FD_AGENT, /* a stream to the sandbox's agent; the first byte wakes the guest */
	GRANT_FD_LEASE, /* closing it destroys the sandbox */
	GRANT_FDS,
};

enum admin_fd {
	ADMIN_FD_STREAM, /* as in lib/msg/admin.h */
	ADMIN_FD_LEASE,	 /* until it is closed, the request counts against ADMIN_OPEN_MAX */
	ADMIN_FDS,
};

#define ADMIN_OPEN_MAX 16
#define ADMIN_DETAIL_SIZE 512

#define TASK_SIZE 129
#define KEY_ID_SIZE 24
#define APPROVAL_ID_SIZE (NODE_NAME_SIZE + 16)
#define BODY_BYTES_MAX (60 * KIB)

/* Who asks: what a verified client certificate says, then what the request adds. Each may be empty. */
struct peer {
	char name[257];		     /* the subject's CN */
	char tenant[257];	     /* O */
	char role[257];		     /* OU */
	char serial[65];	     /* hexadecimal */
	uint64_t not_after_s;	     /* Unix time */
	char issuer[65];	     /* SHA-256 of the issuer's name as DER, in hexadecimal */
	char key[DIGEST_SIZE];	     /* SHA-256 of a minted key, which then bounds the request */
	char guest[SANDBOX_ID_SIZE]; /* the sandbox that asks, in place of a certificate */
	char task[TASK_SIZE];
};

void peer_fields(struct wire *w, struct peer *peer);

enum sandbox_start {
	START_WARM,
	START_RESTORE,
	START_BOOT,
	SANDBOX_STARTS
};

enum refusal_reason {
	REFUSED_EXPIRED,
	REFUSED_FORBIDDEN,
	REFUSED_NO_TEMPLATE,
	REFUSED_POOL_FULL,
	REFUSED_NOT_READY,
	REFUSED_UNRECORDED, /* the audit log cannot be written */
	REFUSED_REVOKED,
	REFUSED_BUSY,
	REFUSED_NO_SANDBOX, /* or it is another tenant's */
	REFUSED_NO_SECRET,
	REFUSED_TOO_OFTEN,
	REFUSED_BAD_TOKEN, /* an access token or a signature */
	REFUSED_SANDBOX_BUSY,
	REFUSED_CONFLICT,
	REFUSED_NOT_SUPPORTED,
	REFUSED_INVALID,
	REFUSED_PAUSED,
	REFUSED_NO_CHECKPOINT,
	REFUSED_NO_VOLUME,
	REFUSED_DISK_FULL,
	REFUSED_OVER_QUOTA,
	REFUSED_DAMAGED,   /* something stored */
	REFUSED_OTHER_CPU, /* it can be booted from its disk */
	REFUSED_FAILED,	   /* a save or a resume, and nothing is lost */
	REFUSED_NO_BUILD,
	REFUSED_BY_POLICY,    /* the message names the rule */
	REFUSED_NOT_APPROVED, /* denied, or not answered in time */
	REFUSED_OVER_SHARE,   /* a policy's quota or rate */
	REFUSED_BAD_KEY,      /* unknown, expired or revoked */
	REFUSED_NO_SUCH,      /* key, approval or plan */
	REFUSED_LOCKED,
	REFUSED_WRONG_KEY, /* of the state disk */
	REFUSED_DRAINING,
	REFUSAL_REASONS,
};

#define VARIABLES_BYTES_MAX (16 * KIB)
/* Fits in a message, beside a record with no metadata. */
#define VIEW_BYTES_MAX (60 * KIB)

struct broker_msg {
	uint32_t type; /* enum broker_msg_type */
	uint64_t id;
	struct peer peer;
	union {
		struct {
			char template[TEMPLATE_REF_SIZE]; /* empty for the default */
			char command[1024];		  /* for the record: UTF-8, cut to fit */
		} run;
		struct {
			uint32_t action;		/* enum admin_action */
			char detail[ADMIN_DETAIL_SIZE]; /* for the record; cut to fit */
		} admin;
		struct sandbox_use use;
		struct sandbox_order order;
		uint64_t create_id;
		struct sandbox_filter filter;
		struct secret_request secret;
		struct storage_request storage;
		struct template_request library;
		struct build_status build;
		struct upload_status upload;
		/* It has its tokens and metadata only for a create, INFO, CONNECT and TIMEOUT. */
		struct sandbox_record sandbox;
		struct {
			struct span records; /* one after another, without their tokens */
			bool more;	     /* the limit or the message's size left some out */
		} page;
		struct node_status node;
		struct span body;
		struct {
			char approval[APPROVAL_ID_SIZE];
			uint64_t left_ms;
		} held;
		struct {
			char sandbox[SANDBOX_ID_SIZE];
			char why[ERROR_SIZE]; /* empty if it was asked for, or its time was up */
		} ended;
		struct {
			char sandbox[SANDBOX_ID_SIZE];
			char template[TEMPLATE_NAME_SIZE];
			uint32_t start; /* enum sandbox_start */
			uint32_t bay;
		} grant;
		struct {
			uint32_t reason;	/* enum refusal_reason */
			uint32_t retry_after_s; /* 0 if trying again will not help */
			char message[2 * ERROR_SIZE];
		} refusal;
	};
	char warning[ERROR_SIZE]; /* the broker's own */
	/* Those that a run or a create asks for; with its first stream, each for an AGENT_MOUNT. */
	struct volume_mounts mounts;
	bool hasty; /* with a run or a create: to be refused, and not queued, if there is no room */
	bool resumed; /* with the sandbox, for USE_CONNECT */
	/* Each may be empty. The first and the last are encoded, as in lib/egress/grant.h. */
	struct span wish;      /* with a run, a create or a use */
	struct span variables; /* with the first stream of a run or a create: strings, NAME=value */
	struct span view;      /* with the sandbox, for USE_INFO and those of its network */
	/* Likewise, as in lib/policy/. */
	struct span policy; /* with a run or a create: the sandbox's own */
	struct span deed;   /* with a run or a use */
	struct span terms;  /* with their stream */
	uint32_t labels; /* with those three, what they bring in; with a sandbox, what it has had */
};

wire_fn broker_msg_fields;
