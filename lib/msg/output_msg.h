/*
 * What is kept of a sandbox's log once it has ended: its last frames of REPORT_ENTRY, as the agent sent
 * them. The broker knows only where each ends, so they may be anything.
 *
 * This is the body of BROKER_ASK_OUTPUT, whose answer brings those frames in a sealed file.
 */
#pragma once

#include "lib/msg/agent_report_msg.h"
#include "lib/sandbox.h"

struct output_question {
	uint32_t caller; /* enum caller */
	char sandbox[SANDBOX_ID_SIZE];
};

wire_fn output_question_fields;

/* The length of the first frame, or 0 if that is not whole. */
size_t frames_first_len(struct span frames);
/* Drops whole frames from the front until at most max bytes are left. Returns false if it cannot. */
bool frames_keep_last(struct buf *frames, size_t max);
/* Drops an unfinished one from the back. */
void frames_keep_whole(struct buf *frames);
