/*
 * Turns the results of a run's code (lib/msg/run_code.h) into JSON, as they arrive. No I/O. The
 * guest is not trusted: a format that is unknown, repeated or malformed is left out, as is a result
 * past the limit.
 */
#pragma once

#include "lib/msg/run_code.h"
#include "supervisor/gateway/json/json_queue.h"

/* All zero is a run that has sent none. */
struct run_results {
	bool begun;
	struct json_queue json; /* the inside of an array; the last object may be open */
	struct buf string;	/* the one that is arriving */
	bool in_value;
	int format;	  /* of that value, or -1 */
	uint32_t formats; /* a bit for each that the open result has */
	uint32_t count;	  /* of closed results */
	size_t bytes;
};

void run_results_begin(struct run_results *r);
void run_results_done(struct run_results *r);

/* Returns 0, -EMSGSIZE past RUN_RESULTS_BYTES_MAX, or -ENOMEM. */
int run_results_feed(struct run_results *r, struct span bytes);
/* Moves them to out, as an array. */
void run_results_finish(struct run_results *r, struct json_queue *out);
