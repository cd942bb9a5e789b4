#include "supervisor/gateway/json/slow_json.h"

#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/worker.h"

struct slow_json {
	struct work work;
	slow_json_fn *done; /* NULL once abandoned; atomic, as the worker looks too */
	void *context;
	size_t memory;
	/* The rest is the worker's until it has finished. */
	struct buf text;
	json_t *object;
	struct problem problem;
};

static void parse(struct work *work)
{
	struct slow_json *s = container_of(work, struct slow_json, work);

	if (__atomic_load_n(&s->done, __ATOMIC_RELAXED))
		s->object = json_load_object(buf_span(&s->text), "the request", &s->problem);
	buf_done(&s->text);
}

static void on_parsed(struct work *work)
{
	cleanup_free struct slow_json *s = container_of(work, struct slow_json, work);

	memory_hold(&s->memory, 0);
	if (s->done)
		s->done(s->context, s->object, &s->problem);
	json_decref(s->object);
}

struct slow_json *slow_json_start(struct buf *text, slow_json_fn *done, void *context)
{
	struct slow_json *s = text->len > QUICK_PARSE_BYTES ? malloc(sizeof(*s)) : NULL;

	if (!s)
		return NULL;
	*s = (struct slow_json){
		.work = { .run = parse, .done = on_parsed },
		.done = done,
		.context = context,
		.text = *text,
	};
	*text = BUF_INIT(text->max);
	memory_hold(&s->memory, s->text.capacity);
	worker_submit(&s->work);
	return s;
}

void slow_json_abandon(struct slow_json *parsing)
{
	if (parsing)
		__atomic_store_n(&parsing->done, NULL, __ATOMIC_RELAXED);
}
