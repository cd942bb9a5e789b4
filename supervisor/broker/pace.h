/* How often each tenant may make the broker wait for the disk. */
#pragma once

#include "lib/sandbox.h"

#define PACED_TENANTS 64

/* Each act adds to its tenant's debt, which time pays off. All zero is fresh. */
struct pace {
	struct debt {
		char tenant[TENANT_NAME_MAX + 1];
		uint64_t until_ms;
	} debts[PACED_TENANTS];
};

/* Takes one, if the tenant has one left. The least debt is forgotten first. */
bool pace_allows(struct pace *pace, const char *tenant, uint32_t at_once, uint32_t per_s);
