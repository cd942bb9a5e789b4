#include "supervisor/gateway/run/slow_feed.h"

#include "supervisor/gateway/json/slow_json.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/worker.h"

struct slow_feed {
	struct work work;
	struct run_input *home; /* NULL once abandoned; atomic, as the worker looks too */
	slow_feed_fn *done;
	size_t memory;
	/* The rest is the worker's until it has finished. */
	struct run_input input;
	int result;
	struct problem problem;
	bool last;
	size_t len;
	uint8_t bytes[];
};

bool slow_feed_needed(const struct run_input *in, struct span bytes, bool last)
{
	return !in->ready && in->text.len > QUICK_PARSE_BYTES &&
	       (last || (in->by_lines && memchr(bytes.data, '\n', bytes.len)));
}

static void parse(struct work *work)
{
	struct slow_feed *f = container_of(work, struct slow_feed, work);

	if (__atomic_load_n(&f->home, __ATOMIC_RELAXED))
		f->result = run_input_feed(&f->input, span_of(f->bytes, f->len), f->last,
					   &f->problem);
}

static void on_parsed(struct work *work)
{
	cleanup_free struct slow_feed *f = container_of(work, struct slow_feed, work);

	memory_hold(&f->memory, 0);
	if (!f->home) {
		run_input_done(&f->input);
		return;
	}
	*f->home = f->input;
	f->done(f->home, f->result, &f->problem);
}

struct slow_feed *slow_feed_start(struct run_input *in, struct span bytes, bool last,
				  slow_feed_fn *done)
{
	struct slow_feed *f = malloc(sizeof(*f) + bytes.len);

	if (!f)
		return NULL;
	*f = (struct slow_feed){
		.work = { .run = parse, .done = on_parsed },
		.home = in,
		.done = done,
		.input = *in,
		.last = last,
		.len = bytes.len,
	};
	if (bytes.len > 0)
		memcpy(f->bytes, bytes.data, bytes.len);
	memory_hold(&f->memory, in->text.capacity);
	run_input_init(in, in->by_lines);
	worker_submit(&f->work);
	return f;
}

void slow_feed_abandon(struct slow_feed *feed)
{
	if (feed)
		__atomic_store_n(&feed->home, NULL, __ATOMIC_RELAXED);
}
