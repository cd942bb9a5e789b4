#include "supervisor/gateway/call/old_agent.h"

/* What every agent says to a type of message that it does not know. */
#define UNKNOWN_MESSAGE "the agent got a bad frame"

bool old_agent_is_cause(const struct agent_msg *failed, struct problem *problem)
{
	if (strcmp(failed->problem.text, UNKNOWN_MESSAGE) != 0)
		return false;
	problem_set(problem, PROBLEM_NOT_SUPPORTED,
		    "this sandbox was saved by an older kiln, and its agent cannot obey a policy's "
		    "`commands` or `files`; pause it, and resume it from its disk");
	return true;
}
