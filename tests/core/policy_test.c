#include "supervisor/core/pool/policy.h"

#include "lib/util.h"
#include "tests/support/test.h"

#define DEMANDS(...) .demands = { __VA_ARGS__ }, .demand_count = ARRAY_LEN(((int[]){ __VA_ARGS__ }))
/* Template 0 costs 1 and template 1 costs 4. Each is given as its available and warm counts. */
#define HAVE(small, small_warm, large, large_warm)                                       \
	.template_count = 2, .templates = { { 1, small, small_warm, .can_start = true }, \
					    { 4, large, large_warm, .can_start = true } }
/* The second is being baked, and a request for the first waits behind that. */
#define BAKE_AHEAD                          \
	DEMANDS(1, 0), .template_count = 2, \
		.templates = { { 1, 0, 0, .can_start = true }, { 4, 0, 0, true, .baking = true } }
/* The same, where the first has earned two extra slots. */
#define SURGING(small, small_warm, large, large_warm)                                        \
	.template_count = 2, .templates = { { 1, small, small_warm, true, .warm_extra = 2 }, \
					    { 4, large, large_warm, .can_start = true } }
#define SAVE(bytes, turn) .revival_bytes = (bytes), .revival_turn = (turn)
#define ROOM(bytes, leaving) \
	.free_bytes = (bytes), .leaving_bytes = (leaving), .free_slots = 9, .cpus = 2

static const struct example {
	const char *what;
	struct decision decision;
	struct policy_input in;
} examples[] = {
	{ "at rest", { DO_NOTHING, 0 }, { ROOM(9, 0), HAVE(2, 2, 1, 1) } },
	{ "emptiest first", { DO_REFILL, 1 }, { ROOM(4, 0), HAVE(1, 2, 0, 1) } },
	{ "refills what fits", { DO_REFILL, 0 }, { ROOM(3, 0), HAVE(1, 2, 0, 1) } },
	{ "refills on half the CPUs",
	  { DO_NOTHING, 0 },
	  { ROOM(9, 0), HAVE(1, 2, 0, 1), .warming = 1 } },
	{ "refill waits for a young run",
	  { DO_NOTHING, 0 },
	  { ROOM(9, 0), HAVE(1, 2, 1, 1), .young = 1 } },
	{ "unless none is left", { DO_REFILL, 1 }, { ROOM(9, 0), HAVE(1, 2, 0, 1), .young = 1 } },
	{ "drops a surplus", { DO_EVICT, 1 }, { ROOM(9, 0), HAVE(2, 2, 1, 0) } },
	{ "keeps what is awaited",
	  { DO_NOTHING, 0 },
	  { ROOM(9, 0), HAVE(2, 2, 1, 0), DEMANDS(1) } },
	{ "oldest unmet first",
	  { DO_START_NOW, 1 },
	  { ROOM(4, 0), HAVE(1, 2, 0, 0), DEMANDS(0, 1, 0) } },
	{ "starts two a CPU",
	  { DO_NOTHING, 0 },
	  { ROOM(9, 0), HAVE(0, 0, 0, 0), DEMANDS(0), .warming = 4 } },
	{ "small does not pass large",
	  { DO_NOTHING, 0 },
	  { ROOM(3, 0), HAVE(0, 2, 0, 0), DEMANDS(1, 0) } },
	{ "evicts for room", { DO_EVICT, 0 }, { ROOM(1, 1), HAVE(2, 2, 0, 0), DEMANDS(1) } },
	{ "never in vain", { DO_NOTHING, 0 }, { ROOM(1, 0), HAVE(2, 2, 0, 0), DEMANDS(1) } },
	{ "nor what is awaited",
	  { DO_NOTHING, 0 },
	  { ROOM(2, 0), HAVE(2, 2, 0, 0), DEMANDS(1, 0) } },
	{ "nor if room is coming",
	  { DO_NOTHING, 0 },
	  { ROOM(2, 2), HAVE(2, 2, 0, 0), DEMANDS(1) } },
	{ "evicts for a slot",
	  { DO_EVICT, 0 },
	  { .free_bytes = 9, .cpus = 2, HAVE(2, 2, 0, 0), DEMANDS(1) } },
	{ "one that cannot start holds nobody up",
	  { DO_START_NOW, 0 },
	  { ROOM(1, 0), DEMANDS(1, 0), .template_count = 2,
	    .templates = { { 1, 0, 0, .can_start = true }, { 4, 0, 1, .can_start = false } } } },
	{ "a bake waits for runs to end",
	  { DO_NOTHING, 0 },
	  { ROOM(3, 0), BAKE_AHEAD, .unkept_bytes = 4 } },
	{ "but is passed while long-lived sandboxes leave it no room",
	  { DO_START_NOW, 0 },
	  { ROOM(3, 0), BAKE_AHEAD, .unkept_bytes = 3 } },
	{ "a save goes before a refill",
	  { DO_REVIVE, 0 },
	  { ROOM(7, 0), HAVE(0, 2, 0, 0), SAVE(7, 0) } },
	{ "after an older request",
	  { DO_START_NOW, 0 },
	  { ROOM(9, 0), HAVE(0, 0, 0, 0), DEMANDS(0), SAVE(7, 1) } },
	{ "once that has a slot coming",
	  { DO_REVIVE, 0 },
	  { ROOM(9, 0), HAVE(1, 0, 0, 0), DEMANDS(0), SAVE(7, 1) } },
	{ "a later request does not pass it",
	  { DO_NOTHING, 0 },
	  { ROOM(6, 0), HAVE(0, 0, 0, 0), DEMANDS(0), SAVE(7, 0) } },
	{ "it evicts for room", { DO_EVICT, 1 }, { ROOM(3, 0), HAVE(0, 0, 1, 1), SAVE(7, 0) } },
	{ "several start at once",
	  { DO_REVIVE, 0 },
	  { ROOM(9, 0), HAVE(0, 0, 0, 0), SAVE(1, 0), .warming = 3 } },
	{ "up to two a CPU",
	  { DO_NOTHING, 0 },
	  { ROOM(9, 0), HAVE(0, 0, 0, 0), SAVE(1, 0), .warming = 4 } },
	{ "extra slots are filled", { DO_REFILL, 0 }, { ROOM(1, 0), SURGING(2, 1, 1, 1) } },
	{ "and kept", { DO_NOTHING, 0 }, { ROOM(9, 0), SURGING(3, 1, 1, 1) } },
	{ "but no more", { DO_EVICT, 0 }, { ROOM(9, 0), SURGING(4, 1, 1, 1) } },
	{ "not while another's count is unmet",
	  { DO_NOTHING, 0 },
	  { ROOM(2, 0), SURGING(1, 1, 0, 1) } },
	{ "to which they give way", { DO_EVICT, 0 }, { ROOM(2, 0), SURGING(3, 1, 0, 1) } },
	{ "unless that is in vain", { DO_NOTHING, 0 }, { ROOM(1, 0), SURGING(3, 1, 0, 1) } },
	{ "they go first for a request",
	  { DO_EVICT, 0 },
	  { ROOM(0, 0), SURGING(2, 1, 3, 3), SAVE(1, 0) } },
	{ "where else the most would",
	  { DO_EVICT, 1 },
	  { ROOM(0, 0), SURGING(2, 2, 3, 3), SAVE(1, 0) } },
};

static void examples_get_their_decisions(void **state)
{
	(void)state;
	for (const struct example *e = examples; e < examples + ARRAY_LEN(examples); e++) {
		struct decision d = policy_decide(&e->in);

		if (d.action != e->decision.action || d.template != e->decision.template)
			fail_msg("%s: action %d for template %u", e->what, d.action, d.template);
	}
}

#define KINDS 4
#define PLACES 12
#define WAITING_MAX 8
#define STATE_TICKS_MAX 5 /* to warm, to be used, or to end */
#define BUSY_TICKS 400
/* Each request ahead needs at most: a slot warmed, used and ended, and its own warmed. */
#define WAIT_TICKS_MAX (WAITING_MAX * 4 * STATE_TICKS_MAX)

/* Core and the broker in miniature. Its queue is in.demands. */
static struct world {
	struct policy_input in;
	uint64_t pool_bytes;
	uint32_t now;
	uint32_t arrived[WAITING_MAX];
	struct place {
		bool used;
		uint32_t template, until;
		enum slot_state state;
	} places[PLACES];
} w;

#define for_each_place(p) for (struct place *p = w.places; p < w.places + PLACES; p++)

static void enter(struct place *p, enum slot_state state)
{
	p->state = state;
	p->until = w.now + 1 + random_below(STATE_TICKS_MAX);
}

static struct place *find(uint32_t template, enum slot_state state)
{
	for_each_place(p) if (p->used && p->template == template && p->state == state) return p;
	return NULL;
}

static void survey(void)
{
	w.in.free_bytes = w.pool_bytes;
	w.in.free_slots = w.in.leaving_bytes = w.in.warming = 0;
	for (int t = 0; t < KINDS; t++)
		w.in.templates[t].available = 0;
	for_each_place(p)
	{
		struct policy_template *t = &w.in.templates[p->template];

		w.in.free_slots += !p->used;
		if (!p->used)
			continue;
		assert_true(t->cost_bytes <= w.in.free_bytes);
		w.in.free_bytes -= t->cost_bytes;
		w.in.leaving_bytes += p->state == SLOT_ENDING ? t->cost_bytes : 0;
		w.in.warming += p->state == SLOT_WARMING;
		t->available += p->state == SLOT_WARMING || p->state == SLOT_WARM;
	}
}

static bool obey_policy(void)
{
	survey();

	struct decision d = policy_decide(&w.in);
	struct place *p = w.places;

	if (d.action == DO_EVICT) {
		p = find(d.template, SLOT_WARMING) ?: find(d.template, SLOT_WARM);
		assert_non_null(p);
		enter(p, SLOT_ENDING);
	} else if (d.action != DO_NOTHING) {
		assert_true(w.in.free_slots > 0);
		while (p->used)
			p++;
		*p = (struct place){ .used = true, .template = d.template };
		enter(p, SLOT_WARMING);
	}
	return d.action != DO_NOTHING;
}

static void serve_queue(void)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < w.in.demand_count; i++) {
		struct place *p = find(w.in.demands[i], SLOT_WARM);

		assert_in_range(w.now - w.arrived[i], 0, WAIT_TICKS_MAX);
		if (p) {
			enter(p, SLOT_BUSY);
		} else if (i == 0 || random_below(50)) { /* else its client gives up */
			w.arrived[kept] = w.arrived[i];
			w.in.demands[kept++] = w.in.demands[i];
		}
	}
	w.in.demand_count = kept;
}

/* Returns how many decisions it took. */
static int tick(int arrivals)
{
	int decisions = 0;

	w.now++;
	for_each_place(p)
	{
		if (p->until != w.now || p->state == SLOT_WARM)
			continue;
		if (p->state == SLOT_ENDING)
			p->used = false;
		else
			enter(p, p->state + 1);
	}
	/* Mostly the small kind, which could crowd the others out. */
	for (; arrivals > 0 && w.in.demand_count < WAITING_MAX; arrivals--) {
		w.arrived[w.in.demand_count] = w.now;
		w.in.demands[w.in.demand_count++] = random_below(8) ? 0 : random_below(KINDS);
	}
	serve_queue();
	while (obey_policy())
		assert_in_range(++decisions, 1, 2 * PLACES);
	return decisions;
}

/* As a plan promises, the pool holds any one slot and all the warm ones together. */
static void make_world(void)
{
	uint64_t warm_bytes = 0, largest = 0;

	w = (struct world){ .in = { .cpus = 1 + random_below(6), .template_count = KINDS } };
	for (int i = 0; i < KINDS; i++) {
		struct policy_template *t = &w.in.templates[i];

		*t = (struct policy_template){ (1 + random_below(1 + 5 * i)) * GIB, 0,
					       random_below(3), .can_start = true,
					       .warm_extra = random_below(2) * random_below(4) };
		warm_bytes += t->cost_bytes * t->warm_target;
		largest = MAX(largest, t->cost_bytes);
	}
	w.pool_bytes = MAX(warm_bytes, largest) + random_below(3) * GIB;
}

static void pool_keeps_its_budget_starves_nobody_and_comes_to_rest(void **state)
{
	(void)state;
	for (int round = 0; round < 100; round++) {
		make_world();
		while (w.now < BUSY_TICKS)
			tick((int)random_below(2 + round % 3));
		while (w.now < BUSY_TICKS + 2 * WAIT_TICKS_MAX)
			tick(0);
		for (int i = 0; i <= STATE_TICKS_MAX; i++)
			assert_int_equal(tick(0), 0);
		assert_int_equal(w.in.demand_count + w.in.warming + w.in.leaving_bytes, 0);
		for (int t = 0; t < KINDS; t++)
			assert_in_range(w.in.templates[t].available - w.in.templates[t].warm_target,
					0, w.in.templates[t].warm_extra);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(examples_get_their_decisions),
		cmocka_unit_test(pool_keeps_its_budget_starves_nobody_and_comes_to_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
