#include "supervisor/egress/filter.h"

struct filter {
	struct passage *passage;
};

struct filter *filter_new(struct passage *passage)
{
	struct filter *f = calloc(1, sizeof(*f));

	if (f)
		f->passage = passage;
	return f;
}

void filter_free(struct filter *f)
{
	free(f);
}

static int pass(struct side *from, struct side *to)
{
	while (from->in.len > 0 && to->out.len < SIDE_BACKLOG_BYTES) {
		size_t len = MIN(from->in.len, SIDE_BACKLOG_BYTES);
		int r = buf_put(&to->out, from->in.data, len);

		if (r < 0)
			return r;
		buf_drop(&from->in, len);
	}
	to->out_ended = from->in_ended && from->in.len == 0;
	return 0;
}

int filter_advance(struct filter *f)
{
	struct passage *p = f->passage;

	return pass(&p->guest, &p->server) ?: pass(&p->server, &p->guest);
}

bool filter_still_allowed(const struct filter *f, struct error *why)
{
	return !judge_needs_requests(&f->passage->order->policy, &f->passage->target) ||
	       fail(why, false, "its requests now have to be judged");
}

void filter_trim(struct filter *f)
{
	(void)f;
}

size_t filter_memory_bytes(const struct filter *f)
{
	return sizeof(*f);
}
