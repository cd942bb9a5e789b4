/* The errors that a client can get: a stable code, its HTTP status, and a message. */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/text/json_bytes.h"

enum problem_code {
	PROBLEM_INVALID_JSON,
	PROBLEM_INVALID_REQUEST,
	PROBLEM_UNKNOWN_FIELD,
	PROBLEM_BAD_HTTP,
	PROBLEM_CERTIFICATE_EXPIRED,
	PROBLEM_CERTIFICATE_REVOKED,
	PROBLEM_FORBIDDEN,
	PROBLEM_NOT_FOUND,
	PROBLEM_TEMPLATE_NOT_FOUND,
	PROBLEM_METHOD_NOT_ALLOWED,
	PROBLEM_REQUEST_TIMEOUT,
	PROBLEM_CONFLICT,
	PROBLEM_TOO_LARGE,
	PROBLEM_HEADERS_TOO_LARGE,
	PROBLEM_POOL_FULL,
	PROBLEM_SANDBOX_FAILED,
	PROBLEM_NODE_FAILED,
	PROBLEM_NOT_READY,
	PROBLEM_OVERLOADED,
	PROBLEM_AUDIT_UNAVAILABLE,
	PROBLEM_SANDBOX_NOT_FOUND,
	PROBLEM_SECRET_NOT_FOUND,
	PROBLEM_TOO_OFTEN,
	PROBLEM_BAD_TOKEN,
	PROBLEM_UNKNOWN_USER,
	PROBLEM_MISSING, /* a file, a process or a watcher */
	PROBLEM_EXISTS,
	PROBLEM_DENIED,
	PROBLEM_NO_SPACE,
	PROBLEM_BAD_RANGE,
	PROBLEM_SANDBOX_BUSY,
	PROBLEM_PORT_CLOSED,
	PROBLEM_PORT_FAILED,
	PROBLEM_NOT_SUPPORTED,
	PROBLEM_SANDBOX_PAUSED,
	PROBLEM_CHECKPOINT_NOT_FOUND,
	PROBLEM_VOLUME_NOT_FOUND,
	PROBLEM_DISK_FULL,
	PROBLEM_OVER_QUOTA,
	PROBLEM_DAMAGED,
	PROBLEM_OTHER_CPU,
	PROBLEM_STORAGE_FAILED,
	PROBLEM_BUILD_NOT_FOUND,
	PROBLEM_POLICY_DENIED,
	PROBLEM_NOT_APPROVED,
	PROBLEM_OVER_SHARE,
	PROBLEM_BAD_KEY,
	PROBLEM_NO_SUCH_ITEM,
	PROBLEM_LOCKED,
	PROBLEM_WRONG_KEY,
	PROBLEM_DRAINING,
	PROBLEM_CODES,
};

/* Whose manners a reply follows. */
enum dialect {
	DIALECT_V1,
	DIALECT_E2B, /* its control plane */
	/* From here on it is E2B's data plane, where a request shows a token. */
	DIALECT_ENVD,  /* plain HTTP: health, files, and a sandbox's own ports */
	DIALECT_UNARY, /* Connect */
	DIALECT_STREAM,
};

struct problem {
	enum problem_code code;
	uint32_t retry_after_s;	      /* 0 for no such header */
	const char *allow;	      /* for method_not_allowed */
	char message[2 * ERROR_SIZE]; /* any bytes */
	struct span long_message;     /* borrowed; unless it is empty, it is sent instead */
};

/* Fills in the problem, with a wait of one second if the status asks for one. Returns -EINVAL. */
int problem_set(struct problem *p, enum problem_code code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For an agent's FAILED. */
enum problem_code problem_of_cause(enum agent_cause cause);

int problem_status(const struct problem *p);
/* Its code, as /v1 has it. */
const char *problem_name(const struct problem *p);
const char *problem_code_name(enum problem_code code);
/* {"code", "message"}, or NULL when memory runs out. */
json_t *problem_json(const struct problem *p);

#define problem_invalid(p, ...) problem_set(p, PROBLEM_INVALID_REQUEST, __VA_ARGS__)

static inline int problem_no_memory(struct problem *p)
{
	return problem_set(p, PROBLEM_OVERLOADED, "the gateway is out of memory");
}

/* The same in a dialect, with its HTTP status. A Connect stream's goes inside its last frame. */
json_t *problem_json_in(enum dialect dialect, const struct problem *p, int *status);
