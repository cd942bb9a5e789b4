/* What must hold of reading any bytes as a file of the audit log. */
#pragma once

#include <assert.h>

#include "lib/audit/chain.h"
#include "lib/audit/scan.h"
#include "lib/linux/sealed.h"
#include "lib/text/json_bytes.h"

/* A scan gives just the lines that are there, and a chain counts each. Returns that chain's faults. */
static inline uint64_t check_log(struct span bytes, uint64_t seek)
{
	cleanup_close int fd = sealed_new(bytes);
	static struct audit_chain chain;
	struct audit_scan scan = { .fd = -1 };
	struct cursor rest = cursor_of(bytes);
	struct span text, wanted;
	uint64_t lines = 0;

	chain = (struct audit_chain){ .records = 0 };
	audit_scan_start(&scan, fd, bytes.len);
	for (; audit_scan_next(&scan, &text) > 0; lines++) {
		assert(cursor_take(&rest, text.len + 1, &wanted) == 0);
		assert(span_equal(text, span_of(wanted.data, text.len)) &&
		       wanted.data[text.len] == '\n');
		audit_chain_add(&chain, text);
	}
	assert(rest.left == 0 || !memchr(rest.at, '\n', rest.left));
	assert(chain.records + chain.torn_lines == lines);
	assert(audit_scan_seek(&scan, seek) == 0 && scan.offset <= bytes.len);
	assert(scan.offset == 0 || bytes.data[scan.offset - 1] == '\n');
	audit_scan_done(&scan);

	cleanup_json json_t *report = audit_chain_json(&chain);

	assert(report);
	return chain.fault_count;
}
