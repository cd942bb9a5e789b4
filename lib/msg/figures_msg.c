#include "lib/msg/figures_msg.h"

const uint32_t histogram_bounds_ms[HISTOGRAM_BOUNDS] = {
	1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000,
};

void histogram_add(struct histogram *h, uint64_t ms)
{
	size_t at = 0;

	while (at < HISTOGRAM_BOUNDS && ms > histogram_bounds_ms[at])
		at++;
	h->buckets[at]++;
	h->sum_ms += ms;
}

void figures_question_fields(struct wire *w, void *message)
{
	struct figures_question *q = message;

	wire_bool(w, &q->all);
}

void figures_answer_fields(struct wire *w, void *message)
{
	struct figures_answer *a = message;

	wire_count(w, &a->health, HEALTHS - 1);
	WIRE_TEXT(w, a->why);
}

/* Here and below, an object is nothing but numbers of 64 bits, and any value of those will do. */
void tally_fields(struct wire *w, void *message)
{
	struct tally *t = message;

	WIRE_OBJECT(w, *t);
}

void tenant_figures_fields(struct wire *w, void *message)
{
	struct tenant_figures *t = message;

	WIRE_TEXT(w, t->name);
	WIRE_OBJECT(w, t->counts);
	WIRE_OBJECT(w, t->holds);
	wire_u64(w, &t->quota_bytes);
}

void figures_fields(struct wire *w, void *message)
{
	struct figures *f = message;

	node_status_fields(w, &f->node);
	WIRE_OBJECT(w, f->counts);
	wire_u64(w, &f->started_ms);
	wire_bool(w, &f->audit_fails);
	wire_bool(w, &f->knows_storage);
	wire_span(w, &f->tenants, FIGURES_BYTES_MAX);
}
