#include "supervisor/gateway/sandbox/kept_log.h"

/* Less than any entry's frame takes. */
#define ENTRY_MIN_BYTES 24

int kept_log_read(struct kept_log *log, struct span frames)
{
	struct cursor rest = cursor_of(frames);
	struct report_msg report;
	struct agent_msg m;
	struct span frame;

	*log = (struct kept_log){ calloc(frames.len / ENTRY_MIN_BYTES + 1, sizeof(*log->entries)),
				  0 };
	if (!log->entries)
		return -ENOMEM;
	for (size_t len; (len = frames_first_len(span_of(rest.at, rest.left))) > 0;) {
		cursor_take(&rest, len, &frame);
		if (agent_take(frame, &m) <= 0 || m.type != AGENT_REPORT ||
		    wire_decode(report_msg_fields, &report, m.data) < 0 ||
		    report.type != REPORT_ENTRY)
			continue;
		while (log->count > 0 && log->entries[log->count - 1].seq >= report.entry.seq)
			log->count--;
		log->entries[log->count++] = report.entry;
	}
	return 0;
}

void kept_log_done(struct kept_log *log)
{
	free(log->entries);
	*log = (struct kept_log){ .count = 0 };
}
