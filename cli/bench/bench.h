/* The measurements of `kiln bench`, in their order. They need no more than a client's role. */
#pragma once

#include "cli/bench/bench_lane.h"
#include "lib/node.h"

#define BENCH_REFILL_S 10

struct bench {
	/* The caller sets these, and leaves the rest as zeros. */
	struct endpoint endpoint;
	const char *template; /* NULL for the node's default, until bench_prepare() */
	json_t *argv;
	uint32_t samples, parallel;

	struct bench_tally tally;
	json_t *node; /* its first answer to GET /v1/node */
	json_t *run, *exec, *create;
	char label[32];	      /* marks the sandboxes that this process creates */
	unsigned unaccounted; /* creates that no destroy has followed */
	unsigned long long warm, warm_goal;
	struct lane lanes[BENCH_PARALLEL_MAX];
};

/* Checks that the node and the template are ready, and starts no sandbox. */
int bench_prepare(struct bench *bench, struct error *err);
/* Fills the tally. However it ends, it then destroys its sandboxes, or says that it could not. */
int bench_measure(struct bench *bench, struct error *err);
void bench_done(struct bench *bench);
