/* Whether what a request shows lets it do what it asks, and to which sandbox. No I/O. */
#pragma once

#include "supervisor/broker/sandbox/sandboxes.h"

enum admission {
	NOT_ADMITTED,
	ADMITTED,
	ADMITTED_UNPROVEN, /* anybody may do this, and the caller has shown nothing */
};

/* *found is the tenant's sandbox that the pass is for, even if it is refused; or NULL. */
enum admission pass_judge(struct list *table, const char *tenant, const struct sandbox_use *use,
			  uint64_t now_s, struct sandbox **found, struct refusal *obstacle);

/* As for one that never was. Returns false. */
bool refuse_missing(struct refusal *obstacle, const char *id);
/* Only the lengths, which are no secret, can be told from the time that it takes. */
bool same_secret(const char *shown, const char *secret);
