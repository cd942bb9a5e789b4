/* Policies that have names. One that is used is compiled into the policy that names it. */
#pragma once

struct policy_preset {
	const char *name;
	const char *text; /* which names no preset */
};

/* Ends with an empty one. */
extern const struct policy_preset policy_presets[];
