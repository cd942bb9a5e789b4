/* One line of the audit log, as docs/audit.md has it. Whatever is read back is not trusted. */
#pragma once

#include "lib/msg/plan.h"

#define AUDIT_VERSION 1
#define AUDIT_LINE_START "{\"v\":1,\"seq\":"
/* With its line end. Holds a whole wish, however much of it needs escaping. */
#define AUDIT_RECORD_MAX (128 * KIB)
#define AUDIT_SEQ_MAX (INT64_MAX / 2)

struct audit_line {
	uint64_t seq;
	char hash[DIGEST_SIZE];
	struct span hashed; /* what that covers, after the hash of the record before */
};

/* Whether the text, without its line end, begins and ends as a record does. Nothing else is checked. */
bool audit_line_parse(struct span text, struct audit_line *line);

/* Before the first record, previous is empty. */
void audit_hash(const char *previous, struct span hashed, char hash[DIGEST_SIZE]);
