/* The last of a run's output, in the entries that a long-lived sandbox's log would have. No I/O. */
#pragma once

#include "lib/msg/outcome_msg.h"
#include "lib/msg/output_msg.h"

/* It starts as all zeros. */
struct transcript {
	struct buf frames; /* at most OUTCOME_OUTPUT_MAX */
	uint64_t last_seq;
};

/* What finds no memory is left out. */
void transcript_add(struct transcript *t, enum log_kind kind, struct span text);
/* Adds how the run went. */
void transcript_end(struct transcript *t, const struct outcome *outcome);
void transcript_done(struct transcript *t);
