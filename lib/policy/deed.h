/* One thing that somebody wants done in a sandbox or by it: what a policy judges and an approver sees. */
#pragma once

#include <jansson.h>

#include "lib/agent_msg.h"
#include "lib/plan.h"

/* For a deed's spans together. What has more is cut, and so fits no rule and cannot be approved. */
#define DEED_BYTES_MAX (16 * KIB)
#define DEED_ENCODED_MAX (DEED_BYTES_MAX + KIB)

enum deed_kind {
	DEED_COMMAND,  /* words: the vector */
	DEED_SCRIPT,   /* words: the vector, whose program is a shell */
	DEED_CODE,     /* words: the language, then the code */
	DEED_TERMINAL, /* words: the vector */
	DEED_INPUT,    /* for a command that runs */
	DEED_PORT,     /* port */
	DEED_READ,     /* words: paths, as the client wrote them */
	DEED_WRITE,    /* likewise */
	DEED_CONNECT,  /* words: the host, then any method and path; port, or 0 for a look-up */
	DEED_KINDS
};

struct deed {
	uint32_t kind;	   /* enum deed_kind */
	struct span words; /* strings */
	uint16_t port;
	bool cut;
	/* The rest is of those that start a program. */
	char user[AGENT_USER_SIZE];
	struct span cwd; /* one string, or none */
	struct span env; /* strings, NAME=value */
	bool has_input;
	struct span puts, collects; /* strings: the paths that it writes before, and reads after */
	char contents[DIGEST_SIZE]; /* of its input and files; empty if it has none */
};

wire_fn deed_fields;

/* Two deeds have the same one only if all their fields are the same. */
void deed_digest(const struct deed *deed, char digest[DIGEST_SIZE]);
/* For an approver, a plan's verdicts and the audit log. NULL for lack of memory. */
json_t *deed_json(const struct deed *deed);
