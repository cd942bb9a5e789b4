/* The body of a run or an exec as it arrives: one document, or lines of them. No I/O. */
#pragma once

#include "supervisor/gateway/run/run_request.h"

struct run_input {
	bool by_lines;
	bool ready;    /* the request is whole and valid */
	bool streamed; /* a later line has brought input, which the deed does not have */
	struct run_request request;
	struct buf text;   /* of the document that is not whole yet */
	struct buf frames; /* for the agent; the caller drops what it has written */
};

/* For a run, until request.kind is set. */
void run_input_init(struct run_input *in, bool by_lines);
void run_input_done(struct run_input *in);

/* The last piece ends standard input. Returns 0, or a negative errno that ends the run. */
int run_input_feed(struct run_input *in, struct span bytes, bool last, struct problem *problem);
