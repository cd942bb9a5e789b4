/* What must hold of any records that a node sends. */
#pragma once

#include <assert.h>

#include "cli/audit/audit_text.h"
#include "cli/audit/trace.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

/* They print harmlessly, one to a line, and so does their trace. The caller frees that. */
static inline char *check_records(const json_t *records)
{
	cleanup_free char *lines = NULL;
	size_t len = 0, count = 0;
	char *tree = NULL;
	FILE *out = open_memstream(&lines, &len);
	struct trace trace;
	struct error err;

	assert(trace_init(&trace, "t", &err) == 0);
	for (size_t i = 0; i < json_array_size(records); i++) {
		audit_text_put_record(out, json_array_get(records, i));
		fputc('\n', out);
		trace_add(&trace, json_array_get(records, i), &err);
	}
	fclose(out);
	for (size_t i = 0; i < len; i++)
		count += lines[i] == '\n';
	assert(count == json_array_size(records) && text_is_plain(span_of(lines, len)));
	out = open_memstream(&tree, &len);
	trace_print(&trace, out);
	fclose(out);
	assert(text_is_plain(span_of(tree, len)));
	trace_done(&trace);
	return tree;
}
