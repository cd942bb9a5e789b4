/* A save keeps the agent that it was made with, which may predate what it is asked for. */
#pragma once

#include "supervisor/gateway/problem.h"

/* Whether that is the cause of this FAILED. If so, problem explains it. */
bool old_agent_is_cause(const struct agent_msg *failed, struct problem *problem);
