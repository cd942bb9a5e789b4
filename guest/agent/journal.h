/* A long-lived sandbox's log: what its commands were, wrote and came to. For any thread. */
#pragma once

#include <sys/types.h>

#include "lib/msg/agent_report_msg.h"

/* Until this, whatever is added is dropped. */
void journal_open(void);

/*
 * Adds output, in as many entries as it takes. Those that find no memory are dropped. A character
 * that is not whole waits for its rest, or for the next journal_say() of that command.
 */
void journal_add(enum log_kind kind, pid_t pid, struct span text);
/* Adds one entry, cut to fit. */
void journal_say(enum log_kind kind, pid_t pid, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Waits up to wait_ms for an entry after that one. Returns 0, -EPIPE if the host closes, or -errno. */
int journal_wait(uint64_t after_seq, uint32_t wait_ms, int host);
/* Appends a frame for each entry after that one. Returns 0 or -errno. */
int journal_read(uint64_t after_seq, struct buf *out);

/*
 * Sends the host the last LOG_KEPT_BYTES, and then new entries in batches, at a rate that may skip all
 * but that many of the newest. It blocks until the host closes, or another takes its place, and then
 * returns 0; or -errno.
 */
int journal_follow(int host);
/* Sends it what it lacks now, so that this leaves the guest ahead of what the caller says next. */
void journal_push(void);
