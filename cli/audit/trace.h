/* Sorts one task's audit records into the tree of its sandboxes. The records are not trusted. */
#pragma once

#include <stdio.h>

#include "lib/text/json_bytes.h"

#define TRACE_RECORDS_MAX 200000
#define TRACE_DEPTH_MAX 16

/*
 * A branch is {"sandbox", "events"}, and the root {"task", "events"}. An event is a record, with any
 * "result", or the branch of a child or a fork. Each comes where it first appeared.
 */
struct trace {
	json_t *root;
	json_t *branches, *depths; /* by sandbox */
	json_t *records;	   /* by number */
	size_t count;
};

/* Each returns 0, or a negative errno and a message. */
int trace_init(struct trace *t, const char *task, struct error *err);
/* In the log's order. It keeps a reference to the record, and may change it. */
int trace_add(struct trace *t, json_t *record, struct error *err);
void trace_done(struct trace *t);

void trace_print(const struct trace *t, FILE *out);
