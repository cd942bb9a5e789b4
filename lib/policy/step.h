/*
 * A plan's steps, as docs/plans.md has them. A list of them is stored with its key, so the layout is
 * kept for ever. No I/O.
 */
#pragma once

#include "lib/policy/judge.h"

#define PLAN_STEPS_MAX 256
#define PLAN_BYTES_MAX (24 * KIB)

/* These numbers are stored. Each but the first has one word. */
enum step_kind {
	STEP_COMMAND, /* the vector, as deed_set_command() leaves it */
	STEP_READ,    /* a path, as place_parse() leaves it */
	STEP_WRITE,
	STEP_HOST, /* a rule for one host and port, and for any request or one method's */
	STEP_TEMPLATE,
	STEP_SECRET,
	STEP_VOLUME_READ,
	STEP_VOLUME_WRITE,
	STEP_KINDS
};

struct step {
	uint32_t kind;	   /* enum step_kind */
	struct span words; /* strings */
	/* Of a command. Each may be empty. */
	char user[AGENT_USER_SIZE];
	struct span cwd; /* one string */
};

/* The member that gives a step of that kind. */
const char *step_name(enum step_kind kind);
wire_fn step_fields;
/* Refuses a list that is not whole steps, within the limits. Nothing else may be given to the rest. */
void steps_field(struct wire *w, struct span *steps);
bool steps_next(struct cursor *steps, struct step *step);

/* Reads a STEP_HOST's rule, and gives one that has no port HTTPS's. Returns 0 or -EINVAL. */
int step_rule_parse(const char *text, struct rule *rule, struct error *err);
/* As a client writes it. NULL for lack of memory. */
json_t *step_json(const struct step *step);

/* For a command or a path; false for any other step. */
bool step_deed(const struct step *step, struct deed *deed);
struct ruling step_judge(const struct authority *a, const struct step *step);
/* Whether the deed is that command, or a connection or request to that host. */
bool step_covers(const struct step *step, const struct deed *deed);

/*
 * A plan's key is bound by two things. This compiles a policy of the steps' commands, hosts and names,
 * and returns as policy_compile().
 */
int steps_compile(struct span steps, struct buf *policy, struct error *err);
/* And this holds a deed to what no policy can say: a command's account and directory, and the paths. */
bool steps_allow(struct span steps, const struct deed *deed);
