/* What must hold of any bytes as a record of the audit log, or as what is kept of a sandbox's log. */
#pragma once

#include <assert.h>

#include "supervisor/gateway/policy/audit_filter.h"
#include "supervisor/gateway/sandbox/kept_log.h"

static inline bool check_filter(struct span query, struct span line)
{
	static struct audit_filter filter;
	struct problem problem;

	if (audit_filter_parse(&filter, query, &problem) < 0 || !audit_filter_passes(&filter, line))
		return false;

	cleanup_json json_t *record = json_loadb((const char *)line.data, line.len, JSON_ALLOW_NUL,
						 NULL);
	struct span tenant = span_text(filter.tenant);

	assert(json_is_object(record) && !memchr(line.data, '\n', line.len));
	assert(tenant.len == 0 ||
	       span_equal(json_span(json_object_get(record, "tenant")), tenant) ||
	       span_equal(json_span(json_object_get(record, "for_tenant")), tenant));
	return true;
}

static inline size_t check_kept_log(struct span frames)
{
	struct kept_log log;

	assert(kept_log_read(&log, frames) == 0);
	for (size_t i = 0; i < log.count; i++) {
		struct span text = log.entries[i].text;

		assert(i == 0 || log.entries[i].seq > log.entries[i - 1].seq);
		assert(text.len == 0 || (text.data > frames.data &&
					 text.data + text.len <= frames.data + frames.len));
	}

	size_t count = log.count;

	kept_log_done(&log);
	return count;
}
