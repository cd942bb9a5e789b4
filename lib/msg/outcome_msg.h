/* The body of BROKER_OUTCOME: how an operation on a sandbox went, once its stream has closed. */
#pragma once

#include "lib/msg/agent_process_msg.h"
#include "lib/sandbox.h"

#define OUTCOME_REASON_SIZE 32
/* Of a run's output, as frames. */
#define OUTCOME_OUTPUT_MAX (48 * KIB)

enum outcome_kind {
	OUTCOME_DONE,
	OUTCOME_FAILED,
	OUTCOME_REFUSED, /* by the guest */
	OUTCOME_LEFT,	 /* by its client */
	OUTCOME_KINDS
};

struct outcome {
	uint64_t ask_id; /* that allowed it */
	char sandbox[SANDBOX_ID_SIZE];
	bool is_run;
	uint32_t action;		  /* enum sandbox_action; a run's is USE_EXEC */
	uint32_t kind;			  /* enum outcome_kind */
	char reason[OUTCOME_REASON_SIZE]; /* the API's code: no words of the guest's */
	char detail[USE_DETAIL_SIZE];	  /* of one that was refused, as its question had it */
	uint64_t duration_ms;
	uint64_t bytes; /* of a file, or a command's output */
	uint32_t pid;	/* or 0 */
	bool ended;	/* the command, as the next says */
	struct process_end end;
	struct span output; /* a run's, as in lib/msg/output_msg.h */
};

wire_fn outcome_fields;
/* Such as "done". */
const char *outcome_kind_name(enum outcome_kind kind);

/* These always have an outcome told, and the others only a refusal. */
static inline bool action_has_outcome(enum sandbox_action action)
{
	return action == USE_EXEC || action == USE_PROCESS_ATTACH || action == USE_FILE_READ ||
	       action == USE_FILE_WRITE;
}
