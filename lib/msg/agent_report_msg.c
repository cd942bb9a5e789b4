#include "lib/msg/agent_report_msg.h"

#define ALL_OF_THE_CPUS 10000
/* The end of the year 9999, and the largest whole number that every JSON reader keeps exact. */
#define TIME_MAX_MS 253402300799999ULL
#define NUMBER_MAX (1ULL << 53)

void report_msg_fields(struct wire *w, void *message)
{
	struct report_msg *m = message;

	wire_count(w, &m->type, REPORT_MSG_TYPES - 1);
	switch (m->type) {
	case REPORT_ASK_LOG:
		wire_u64(w, &m->ask_log.after_seq);
		wire_count(w, &m->ask_log.wait_ms, LOG_WAIT_MAX_MS);
		break;
	case REPORT_SAMPLE:
		wire_bounded(w, &m->sample.time_ms, TIME_MAX_MS);
		wire_count(w, &m->sample.cpu_used, ALL_OF_THE_CPUS);
		wire_bounded(w, &m->sample.memory_bytes, NUMBER_MAX);
		wire_bounded(w, &m->sample.memory_used_bytes, NUMBER_MAX);
		wire_bounded(w, &m->sample.memory_cache_bytes, NUMBER_MAX);
		wire_bounded(w, &m->sample.disk_bytes, NUMBER_MAX);
		wire_bounded(w, &m->sample.disk_used_bytes, NUMBER_MAX);
		break;
	case REPORT_ENTRY:
		wire_bounded(w, &m->entry.seq, NUMBER_MAX);
		wire_bounded(w, &m->entry.time_ms, TIME_MAX_MS);
		wire_count(w, &m->entry.kind, LOG_KINDS - 1);
		wire_u32(w, &m->entry.pid);
		wire_span(w, &m->entry.text, LOG_TEXT_MAX);
		break;
	default:
		break;
	}
}
