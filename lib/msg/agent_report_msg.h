/*
 * What a long-lived sandbox says of itself, in AGENT_REPORT frames:
 *
 *   host: ASK_USAGE   agent: SAMPLE*  AGENT_DONE     (oldest first; the last is of this moment)
 *   host: ASK_LOG     agent: ENTRY*   AGENT_DONE     (oldest first)
 *   host: FOLLOW_LOG  agent: ENTRY*                  (until the host closes; see journal.h)
 */
#pragma once

#include "lib/msg/agent_msg.h"

#define SAMPLE_GAP_MS 5000
#define SAMPLES_MAX 720
#define LOG_TEXT_MAX (4 * KIB)
/* The oldest entries give way. Each counts for its text and LOG_ENTRY_BYTES. */
#define LOG_BYTES_MAX (512 * KIB)
#define LOG_ENTRY_BYTES 64
/* So much of the last entries' frames is kept after the sandbox's end. */
#define LOG_KEPT_BYTES (256 * KIB)
#define LOG_WAIT_MAX_MS 50000

enum report_msg_type {
	REPORT_ASK_USAGE,
	REPORT_ASK_LOG,
	REPORT_SAMPLE,
	REPORT_ENTRY,
	REPORT_FOLLOW_LOG,
	REPORT_MSG_TYPES
};

enum log_kind {
	LOG_EVENT,
	LOG_WARNING,
	LOG_STDOUT,
	LOG_STDERR,
	LOG_KINDS
};

struct usage_sample {
	uint64_t time_ms;  /* Unix time */
	uint32_t cpu_used; /* in hundredths of a percent of all its CPUs, since the sample before */
	uint64_t memory_bytes, memory_used_bytes, memory_cache_bytes;
	uint64_t disk_bytes, disk_used_bytes;
};

struct log_entry {
	uint64_t seq; /* counts up from 1 */
	uint64_t time_ms;
	uint32_t kind; /* enum log_kind */
	uint32_t pid;  /* or 0 */
	struct span text;
};

struct report_msg {
	uint32_t type; /* enum report_msg_type */
	union {
		struct {
			uint64_t after_seq;
			uint32_t wait_ms; /* for one to come, if there is none yet */
		} ask_log;
		struct usage_sample sample;
		struct log_entry entry;
	};
};

wire_fn report_msg_fields;
