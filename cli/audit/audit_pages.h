/* Fetches records of a node's audit log, page after page. */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"

#define ROUTE_AUDIT "/v1/audit"

/* Takes a record, borrowed. A negative result ends the fetching with that error. */
typedef int audit_record_fn(void *context, json_t *record, struct error *err);

struct audit_pages {
	struct api api;
	struct route route; /* with the filters */
	unsigned long long after;
	audit_record_fn *take;
	void *context;
};

/* Adds a filter, unless the value is NULL. Exits if it is empty or too long. */
void audit_pages_filter(struct audit_pages *p, const char *name, const char *value);
/* Passes over all that the log has so far. */
int audit_pages_skip(struct audit_pages *p, struct error *err);
/* All that are past p->after, which moves on. If there is none, it waits so long for one. */
int audit_pages_fetch(struct audit_pages *p, int wait_ms, struct error *err);
