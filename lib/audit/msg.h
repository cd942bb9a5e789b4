/*
 * The bodies of BROKER_ASK_AUDIT and its answer. The broker decides whose records the asker may see,
 * and lends one file of the log at a time; the gateway reads it.
 */
#pragma once

#include "lib/audit/line.h"
#include "lib/sandbox.h"

struct audit_question {
	uint32_t caller; /* enum caller */
	bool verifies;
	char tenant[TENANT_NAME_MAX + 1]; /* empty for all that it may see */
	uint64_t after_seq;		  /* the file with the record after this */
	uint64_t after_inode;		  /* or unless this is 0, the file after that one */
};

/* With that file, unless there is nothing more to read. */
struct audit_answer {
	char tenant[TENANT_NAME_MAX + 1]; /* only its records may be shown; empty for all */
	uint64_t inode, bytes;
	bool is_newest;
	uint64_t last_seq; /* of the record that was last written */
	char last_hash[DIGEST_SIZE];
};

#define AUDIT_MSG_MAX 256

wire_fn audit_question_fields, audit_answer_fields;
