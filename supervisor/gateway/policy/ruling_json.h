/* What a policy says to an action, as an explanation and a plan both show it. */
#pragma once

#include "lib/policy/judge.h"
#include "lib/text/json_strings.h"

/* A new reference, or NULL when memory runs out. */
static inline json_t *ruling_json(const struct ruling *ruling)
{
	return json_pack("{s:s,s:o}", "verdict", verdict_name(ruling->verdict), "rule",
			 text_or_null(ruling->rule));
}
