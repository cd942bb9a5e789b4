/* run_input_feed() on the worker, for the piece that completes a large request. */
#pragma once

#include "supervisor/gateway/run/run_input.h"

struct slow_feed;

/* Gets what run_input_feed() gave, with the input back in its place. */
typedef void slow_feed_fn(struct run_input *in, int result, const struct problem *problem);

/* Whether this piece would set off a parse that is too long for the loop. */
bool slow_feed_needed(const struct run_input *in, struct span bytes, bool last);

/* Leaves in empty until done is called. Returns NULL, with nothing changed, if memory runs out. */
struct slow_feed *slow_feed_start(struct run_input *in, struct span bytes, bool last,
				  slow_feed_fn *done);
/* Before done is called: it will not be, and the input is dropped. Copes with NULL. */
void slow_feed_abandon(struct slow_feed *feed);
