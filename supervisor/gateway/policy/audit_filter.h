/* Which records of the audit log a request gets. No I/O, and the records are not trusted. */
#pragma once

#include "lib/msg/broker_msg.h"
#include "supervisor/gateway/problem.h"

#define AUDIT_FILTER_NAMES "task", "sandbox", "action", "outcome", "key", "approval"
#define AUDIT_FILTER_FIELDS 6
/* As JSON, in ASCII. */
#define AUDIT_NEEDLE_SIZE (6 * TASK_SIZE)

struct audit_filter {
	char tenant[TENANT_NAME_MAX + 1]; /* empty for any */
	struct {
		char value[TASK_SIZE]; /* likewise */
		char needle[AUDIT_NEEDLE_SIZE];
	} fields[AUDIT_FILTER_FIELDS];
};

/* Takes those parameters, and "tenant". Returns 0, or a negative errno with the problem. */
int audit_filter_parse(struct audit_filter *f, struct span query, struct problem *problem);
/* Only a line of ASCII that is a JSON object passes. */
bool audit_filter_passes(const struct audit_filter *f, struct span line);
