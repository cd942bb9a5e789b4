/* Long-lived sandboxes: what the broker knows of one, and what a client can ask for. */
#pragma once

#include "lib/storage/volume.h"
#include "lib/msg/plan.h"

#define TENANT_NAME_MAX 64
#define SANDBOX_LIFE_DEFAULT_MS (300 * 1000ULL)
#define SANDBOX_LIFE_MAX_MS (7 * 24 * 3600 * 1000ULL)
#define SANDBOX_RETENTION_MAX_MS (100ULL * 365 * 24 * 3600 * 1000)
/* Names and values together, with a terminator for each. */
#define SANDBOX_METADATA_MAX (16 * KIB)
/* Operations that one sandbox can have in progress. Each is a stream to its agent. */
#define SANDBOX_STREAMS_MAX 256

/* A token is so many random bytes, in hexadecimal. */
#define TOKEN_BYTES 24
/* Room for any token or signature of ours, and to tell that a longer one is none. */
#define TOKEN_SIZE 64
#define HOST_MASK_SIZE 256
#define USE_DETAIL_SIZE 1024
#define SIGNED_TEXT_MAX (8 * KIB)

/* Where the E2B SDKs expect a sandbox's agent and its interpreter. Neither is ever public. */
#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999

/* What becomes of a sandbox when its time is up. */
enum on_timeout {
	TIMEOUT_KILL,
	TIMEOUT_PAUSE,
	TIMEOUT_PAUSE_DISK,
	ON_TIMEOUTS
};

struct lifecycle {
	uint32_t on_timeout; /* enum on_timeout */
	bool auto_resume;    /* an operation that needs its agent resumes it */
	/* How long it may stay paused; 0 is for ever. The node's own retention holds if it is shorter. */
	uint64_t retention_ms;
};

struct sandbox_record {
	char id[SANDBOX_ID_SIZE];
	char template[TEMPLATE_NAME_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	uint64_t started_ms, ends_ms; /* Unix time */
	uint32_t cpus;
	uint64_t memory_bytes, disk_bytes;
	bool private_ports;		/* a preview host needs the traffic token too */
	char host_mask[HOST_MASK_SIZE]; /* unless empty, the Host that its servers see */
	char access_token[TOKEN_SIZE], traffic_token[TOKEN_SIZE];
	bool paused;	     /* ends_ms is then when it was */
	uint64_t expires_ms; /* when a paused one will be removed, as Unix time; 0 is never */
	uint32_t labels;     /* its standing's, filled in for a gateway */
	struct lifecycle lifecycle;
	struct volume_mounts mounts;
	struct span metadata; /* strings: a name, its value, and so on, sorted by name */
};

/* A tunnel lends its certificate to others, and says in this header how far it has checked them. */
#define CALLER_HEADER "Kiln-Caller"

enum caller {
	CALLER_HOLDER,	  /* no header: it has all of the certificate's authority */
	CALLER_ANONYMOUS, /* "anonymous": it needs a token or a signature */
	CALLER_PREVIEW,	  /* "preview": the same, except for the ports of a public sandbox */
	CALLERS
};

/* Which sandbox a request names, and what it shows. What it does not show is empty. */
struct sandbox_pass {
	char sandbox[SANDBOX_ID_SIZE]; /* if empty, the one that the signature fits */
	uint32_t caller;	       /* enum caller */
	char access_token[TOKEN_SIZE], traffic_token[TOKEN_SIZE];
	/* A signed URL's: of signed_text, the access token, and ":" and the expiry if it has one. */
	char signature[TOKEN_SIZE];
	struct span signed_text; /* "PATH:read:USER:" or "PATH:write:USER:" */
	bool signature_expires;
	uint64_t signature_expiry_s;
};

/* Apps use the header X-Access-Token too, so on their ports only a value like ours is ours. */
static inline bool looks_like_token(const char *text)
{
	size_t len = 2 * (size_t)TOKEN_BYTES;

	return strspn(text, "0123456789abcdef") == len && !text[len];
}

enum sandbox_action {
	/* The broker does these itself. */
	USE_INFO,
	USE_HEALTH,  /* needs no token */
	USE_CONNECT, /* lengthens its life to life_ms from now, and never shortens it; resumes it */
	USE_TIMEOUT, /* it ends life_ms from now */
	USE_KILL,
	USE_NETWORK,
	USE_NETWORK_SET, /* with a wish, whose grant and wish_parts replace the sandbox's */
	USE_NARROW,	 /* with a policy, which becomes a further level of the sandbox's */
	/* From here on, the answer brings a stream to the agent. */
	USE_METRICS,
	USE_LOGS,
	USE_EXEC,
	USE_PROCESS_LIST,
	USE_PROCESS_ATTACH,
	USE_PROCESS_INPUT,
	USE_PROCESS_SIGNAL,
	USE_PROCESS_RESIZE,
	USE_FILE_READ,
	USE_FILE_WRITE,
	USE_FILE_STAT,
	USE_FILE_LIST,
	USE_FILE_MKDIR,
	USE_FILE_MOVE,
	USE_FILE_REMOVE,
	USE_FILE_WATCH,
	USE_PORT,
	SANDBOX_ACTIONS
};

static inline bool action_has_stream(enum sandbox_action action)
{
	return action >= USE_METRICS;
}

#define WISH_PART_LIMITS 1U
#define WISH_PART_E2B 2U /* denials, headers, the proxy and DNS servers */

struct sandbox_use {
	uint32_t action; /* enum sandbox_action */
	struct sandbox_pass pass;
	uint64_t life_ms;
	uint16_t port;
	uint32_t wish_parts;
	bool from_disk;		      /* a paused one is booted, without its memory */
	char detail[USE_DETAIL_SIZE]; /* for the audit log: the command or path, cut to fit */
};

#define IDEMPOTENCY_KEY_SIZE 256

/* Makes a create that is sent twice yield one sandbox. */
struct idempotency {
	char key[IDEMPOTENCY_KEY_SIZE]; /* the client's; empty for none */
	char digest[DIGEST_SIZE];	/* of the request */
};

/* What a create asks for. */
struct sandbox_order {
	char template[TEMPLATE_REF_SIZE]; /* or a checkpoint; empty for the default */
	uint64_t life_ms;
	uint32_t cpus; /* these two are 0 for whatever the template has */
	uint64_t memory_bytes;
	bool private_ports;
	char host_mask[HOST_MASK_SIZE];
	struct span metadata;
	struct idempotency idempotency;
	struct lifecycle lifecycle;
};

/* A place in the order of lists, which stays one after its sandbox has gone. */
struct sandbox_place {
	uint64_t started_ms;
	char id[SANDBOX_ID_SIZE];
};

/* Which of a tenant's sandboxes a list is of. What is empty or 0 leaves none out. */
struct sandbox_filter {
	char template[TEMPLATE_NAME_SIZE];
	struct span metadata; /* as a record's; each of these pairs must be among its own */
	uint64_t started_from_ms;
	bool without_running, without_paused;
	bool oldest_first;
	struct sandbox_place after;
	uint32_t limit; /* 0 does leave all out */
};

/* Holds any one record, and fits in a message. */
#define SANDBOX_PAGE_BYTES (48 * KIB)

/* Takes the next name and value from metadata. Returns false at its end. */
bool metadata_next(struct cursor *metadata, const char **name, const char **value);

void idempotency_fields(struct wire *w, struct idempotency *idempotency);
void sandbox_order_fields(struct wire *w, struct sandbox_order *order);
void sandbox_filter_fields(struct wire *w, struct sandbox_filter *filter);
void sandbox_record_fields(struct wire *w, struct sandbox_record *record);
void sandbox_use_fields(struct wire *w, struct sandbox_use *use);
