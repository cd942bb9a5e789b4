#include "supervisor/core/pool/enlisted.h"

#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/store.h"

struct recruit {
	struct enlisted *all;
	uint64_t token;
	bool baked_again; /* after its bake was found to be no good, which happens only once */
	char owner[sizeof(DEPOT_ITEMS "/") + TEMPLATE_NAME_SIZE];
	struct template_plan plan;
	struct buf bytes; /* which its scripts borrow */
};

void enlisted_init(struct enlisted *all, struct templates *templates, struct service *broker)
{
	*all = (struct enlisted){ .templates = templates, .broker = broker };
	for (size_t i = 0; i < FINDS_MAX; i++)
		all->finds[i].all = all;
	for (size_t i = 0; i < BAKE_TURNS_MAX; i++)
		all->bakes[i].all = all;
}

uint64_t enlisted_token(const struct template *t)
{
	return t->recruit ? t->recruit->token : 0;
}

static void tell(struct enlisted *all, uint32_t index, uint64_t token, const char *problem)
{
	static struct core_msg m = { .type = CORE_ENLISTED };

	m.slot.template = index;
	m.slot.token = token;
	snprintf(m.slot.why, sizeof(m.slot.why), "%s", problem);
	service_send(all->broker, &m, NULL);
}

static void leave_turns(struct enlisted *all, const struct template *t)
{
	for (struct store_turn *turn = all->finds; turn < all->finds + FINDS_MAX; turn++)
		if (turn->template == t)
			turn->template = NULL;
	for (struct store_turn *turn = all->bakes; turn < all->bakes + BAKE_TURNS_MAX; turn++) {
		if (turn->template == t) {
			turn->template = NULL;
			all->bake_ended = true;
		}
	}
}

/* With a problem, it has failed. */
static void conclude(struct template *t, const char *problem)
{
	struct enlisted *all = t->recruit->all;

	leave_turns(all, t);
	t->stage = problem ? STAGE_FAILED : STAGE_READY;
	if (problem)
		log_line("the template in %s failed; whoever asks for it is told why",
			 t->recruit->owner);
	tell(all, t - all->templates->at, t->recruit->token, problem ?: "");
}

static void recruit_free(struct recruit *r)
{
	if (r)
		buf_done(&r->bytes);
	free(r);
}

static struct recruit *recruit_new(struct enlisted *all, const struct enlistment *order)
{
	struct recruit *r = malloc(sizeof(*r));
	struct enlistment copy;

	if (!r)
		return NULL;
	*r = (struct recruit){ all, order->token, .bytes = BUF_INIT(CHANNEL_MESSAGE_MAX) };
	if (wire_encode(enlistment_fields, order, &r->bytes) < 0 ||
	    wire_decode(enlistment_fields, &copy, buf_span(&r->bytes)) < 0) {
		recruit_free(r);
		return NULL;
	}
	r->plan = (struct template_plan){ .warm = copy.warm,
					  .snapshot = !copy.boots,
					  .spec = copy.spec };
	memcpy(r->plan.source, copy.source, sizeof(copy.source));
	memcpy(r->plan.root_id, copy.root_id, sizeof(copy.root_id));
	snprintf(r->owner, sizeof(r->owner), "%s/%s", copy.item[0] ? DEPOT_ITEMS : "templates",
		 copy.item[0] ? copy.item : copy.source);
	return r;
}

void enlisted_put(struct enlisted *all, const struct enlistment *order)
{
	struct template *t = &all->templates->at[order->index];

	if (t->recruit) {
		t->recruit->plan.warm = order->warm;
		return;
	}

	struct recruit *r = recruit_new(all, order);

	if (!r) {
		tell(all, order->index, order->token, "the node is out of memory");
		return;
	}
	*t = (struct template){ .plan = &r->plan,
				.stage = order->boots ? STAGE_PROVING : STAGE_UNKNOWN,
				.files.cached = true,
				.files.isolated_party = order->isolated ? order->party : 0,
				.recruit = r,
				.party = order->party };
	memcpy(t->files.item, order->item, sizeof(order->item));
	all->end = MAX(all->end, order->index + 1);
}

void enlisted_remove(struct enlisted *all, struct template *t)
{
	leave_turns(all, t);
	recruit_free(t->recruit);
	*t = (struct template){ .stage = STAGE_UNUSED };
	while (all->end > 0 && !all->templates->at[all->end - 1].recruit)
		all->end--;
}

static bool is_free(const struct store_turn *turn)
{
	return !turn->template && !job_running(&turn->job);
}

static void ask_store(struct store_turn *turn, struct jail *jail,
		      void (*done)(struct job *job, struct buf *output, const struct error *err))
{
	turn->job.output_max = ERROR_SIZE;
	turn->job.done = done;
	job_start(&turn->job, jail);
}

static void on_found(struct job *job, struct buf *output, const struct error *err)
{
	struct store_turn *turn = container_of(job, struct store_turn, job);
	struct template *t = turn->template;
	struct store_answer answer;

	turn->template = NULL;
	if (!t)
		return;
	if (!output || wire_decode(store_answer_fields, &answer, buf_span(output)) < 0) {
		conclude(t, output ? "kiln-store gave a bad answer" : err->text);
		return;
	}
	memcpy(t->files.key, answer.key, sizeof(answer.key));
	t->bake_fresh = !answer.found || t->bake_suspect;
	t->stage = t->bake_fresh ? STAGE_BAKING : STAGE_PROVING;
}

static int open_description(struct jail *jail, struct error *err)
{
	const struct store_turn *turn = jail->argument;

	return template_describe(turn->all->templates, turn->template, jail, err);
}

static void find(struct store_turn *turn, struct template *t)
{
	const char *const argv[] = { STORE_PROGRAM, "cache-find", turn->all->templates->guest_id,
				     t->recruit->owner, NULL };
	struct jail jail = store_jail(argv);

	jail.open_files = open_description;
	jail.argument = turn;
	turn->template = t;
	t->stage = STAGE_FINDING;
	ask_store(turn, &jail, on_found);
}

/* Indices are used again, so the lowest could keep an older one waiting for ever. */
static struct template *oldest_unknown(const struct enlisted *all)
{
	struct template *oldest = NULL;

	for_each_enlisted(t, all) if (t->stage == STAGE_UNKNOWN &&
				      (!oldest || t->recruit->token < oldest->recruit->token))
		oldest = t;
	return oldest;
}

uint64_t enlisted_tend(struct enlisted *all, uint64_t now_ms)
{
	uint64_t next_ms = NEVER;
	struct template *next;

	for (struct store_turn *turn = all->finds; turn < all->finds + FINDS_MAX; turn++) {
		if (!is_free(turn))
			continue;
		if (!(next = oldest_unknown(all)))
			break;
		find(turn, next);
		/* If that failed at once, it is another's turn. */
		if (is_free(turn))
			next_ms = now_ms;
	}
	for_each_enlisted(t, all) if (t->slot_backoff.until_ms > now_ms)
		next_ms = MIN(next_ms, t->slot_backoff.until_ms);
	return next_ms;
}

/* A start command may hold its turn for minutes, so there is always one that its party cannot have. */
bool enlisted_may_bake(const struct enlisted *all, const struct template *t, uint32_t cpus)
{
	uint32_t turns = MIN(MAX(cpus / 2, 1) + 1, BAKE_TURNS_MAX), held = 0, own = 0;

	for (const struct store_turn *turn = all->bakes; turn < all->bakes + BAKE_TURNS_MAX;
	     turn++) {
		if (turn->template == t)
			return false;
		held += !is_free(turn);
		own += !is_free(turn) && turn->party == t->party;
	}
	return held < turns && own < turns - 1;
}

void enlisted_begin_bake(struct enlisted *all, struct template *t)
{
	struct store_turn *turn = all->bakes;

	while (!is_free(turn))
		turn++;
	turn->template = t;
	turn->party = t->party;
	turn->bake = t->files.bake = ++all->last_bake;
}

bool enlisted_bake_is_over(const struct enlisted *all, uint64_t bake)
{
	for (size_t i = 0; i < BAKE_TURNS_MAX; i++)
		if (!is_free(&all->bakes[i]) && all->bakes[i].bake == bake)
			return false;
	return bake > 0 && bake <= all->last_bake;
}

static void on_sealed(struct job *job, struct buf *output, const struct error *err)
{
	struct store_turn *turn = container_of(job, struct store_turn, job);
	struct template *t = turn->template;

	turn->template = NULL;
	turn->all->bake_ended = true;
	if (t && output)
		t->stage = STAGE_PROVING;
	else if (t)
		conclude(t, err->text);
}

static void seal(struct template *t)
{
	struct store_turn *turn = t->recruit->all->bakes;
	char number[24];
	const char *const argv[] = { STORE_PROGRAM,	"cache-seal", t->files.key,
				     t->recruit->owner, number,	      NULL };
	struct jail jail = store_jail(argv);

	while (turn->template != t)
		turn++;
	snprintf(number, sizeof(number), "%llu", (unsigned long long)turn->bake);
	jail.open_files = files_open_for_seal;
	jail.argument = &t->files;
	t->stage = STAGE_SEALING;
	ask_store(turn, &jail, on_sealed);
}

static void slot_failed(struct template *t, const char *problem)
{
	if (template_bears_loss(t))
		return;
	if (!t->plan->snapshot || t->bake_fresh || t->recruit->baked_again) {
		conclude(t, problem);
		return;
	}
	log_line("the bake of the template in %s is no good", t->recruit->owner);
	t->bake_suspect = t->recruit->baked_again = true;
	t->stage = STAGE_UNKNOWN;
}

void enlisted_slot_done(struct template *t, enum vmm_mode mode, const char *problem)
{
	if (!template_expects(t, mode))
		return;
	if (problem) {
		slot_failed(t, problem);
	} else if (mode == VMM_BAKE) {
		seal(t);
	} else if (t->stage == STAGE_PROVING) {
		t->slot_backoff = (struct backoff){ 0 };
		t->bake_fresh = false;
		conclude(t, NULL);
	}
}
