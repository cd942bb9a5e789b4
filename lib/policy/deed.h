/* One thing that somebody wants done in a sandbox or by it: what a policy judges and an approver sees. */
#pragma once

#include <jansson.h>

#include "lib/msg/agent_msg.h"
#include "lib/msg/plan.h"

/*
 * For a deed's spans together. What has more is cut: it cannot be approved, and where there are rules for
 * commands, one that is cut is denied.
 */
#define DEED_BYTES_MAX (16 * KIB)
#define DEED_ENCODED_MAX (DEED_BYTES_MAX + KIB)
/* Stands for any paths, since only the guest can resolve it. */
#define DEED_MANY_PATHS "..."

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
	DEED_PLAN,     /* only for an approver, who gets its steps beside it */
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
	/* Strings: the paths that it writes before, and reads after. DEED_MANY_PATHS if too many. */
	struct span puts, collects;
	char contents[DIGEST_SIZE]; /* of its input and files; empty if it has none */
};

wire_fn deed_fields;

/* Shortens what does not fit in DEED_BYTES_MAX. The spans of a deed that is cut may become empty. */
void deed_fit(struct deed *deed);
/*
 * Sets the kind and the words for a vector (strings), as it will be judged and run. A shell that is given
 * one plain command gives way to it, and one that is given a script does not log in. The words borrow
 * argv or store, which starts empty and may grow to argv's length. Returns 0 or an error of buf_put().
 */
int deed_set_command(struct deed *deed, struct span argv, struct buf *store);
const char *deed_kind_name(enum deed_kind kind);

/* Two deeds have the same one only if all their fields are the same. */
void deed_digest(const struct deed *deed, char digest[DIGEST_SIZE]);
/* For an approver, a plan's verdicts and the audit log. NULL for lack of memory. */
json_t *deed_json(const struct deed *deed);
