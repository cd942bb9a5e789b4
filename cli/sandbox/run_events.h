/* Acts on the lines of a streamed run: output, collected files and the result. */
#pragma once

#include "cli/api/reply.h"
#include "cli/sandbox/get.h"
#include "lib/denials.h"

#define RUN_TIMED_OUT 124
#define RUN_FAILED 125
#define RUN_SIGNALLED 128 /* plus the signal's number */
/* Of EROFS. Its first letter is in either case. */
#define READ_ONLY_WORDS "ead-only file system"

struct run_events {
	int stdout_fd, stderr_fd;
	struct get get;
	bool captures;		/* output comes as text and is kept, to be added to the result */
	struct buf captured[2]; /* with their bounds set */
	json_t *result;		/* if it captures: the whole reply */
	json_t *results;	/* the rich ones, if the reply has that member */
	unsigned long long pid; /* in a long-lived sandbox, once started */
	bool holds_denials; /* a terminal is in use, so they wait for run_events_say_denials() */
	struct denials denials; /* not yet said */
	bool started;
	bool finished;
	bool timed_out;
	bool oom_killed;
	bool met_read_only; /* its output has had READ_ONLY_WORDS */
	bool muted;	    /* a signal came while output was held up, so the rest is dropped */
	bool write_failed;  /* of our output; so does the event */
	bool reader_gone;   /* that was why */
	int status;	    /* once finished */
};

void run_events_done(struct run_events *run);
void run_events_say_denials(struct run_events *run);

/* The context is a struct run_events. */
reply_event_fn run_event;
