#include "supervisor/core/pool/template.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/file.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/store.h"
#include "supervisor/core/files.h"

#define SLOT_RETRY_FIRST_MS 100
#define SLOT_RETRY_MAX_MS 10000
/* So many slots in a row that are lost before use put the bake under suspicion. */
#define SLOT_FAILURES_MAX 5
#define RETRY_FIRST_MS 30000
#define RETRY_MAX_MS 600000
#define DESCRIPTION_MAX (4 * SCRIPT_MAX)
#define SELFTEST_KEPT_MS 600000

enum template_state template_state(const struct template *t)
{
	if (t->stage == STAGE_UNUSED)
		return TEMPLATE_UNUSED;
	if (t->stage == STAGE_READY)
		return TEMPLATE_READY;
	return t->stage == STAGE_FAILED ? TEMPLATE_FAILED : TEMPLATE_BAKING;
}

enum vmm_mode template_next_mode(const struct template *t)
{
	if (t->stage == STAGE_BAKING)
		return VMM_BAKE;
	return t->plan->snapshot ? VMM_RESTORE : VMM_BOOT;
}

static void retire(struct templates *all, struct template *t)
{
	static const struct template_plan nothing;

	*t = (struct template){ .plan = &nothing, .stage = STAGE_UNUSED };
	all->changed = all->sweep_due = true;
	if (all->selftest == t)
		all->selftest = NULL;
}

static void set_stage(struct templates *all, struct template *t, enum template_stage stage)
{
	enum template_state before = template_state(t);

	t->stage = stage;
	all->changed |= template_state(t) != before;
	if (all->in_store == t && (stage < STAGE_FINDING || stage > STAGE_SEALING))
		all->in_store = NULL;
}

static void give_up(struct templates *all, struct template *t, const char *problem)
{
	strncpy(t->problem, problem, sizeof(t->problem) - 1);
	log_line("the template %s failed: %s", t->plan->name, problem);
	backoff_fail(&t->retry, RETRY_FIRST_MS, RETRY_MAX_MS);
	set_stage(all, t, STAGE_FAILED);
}

struct description {
	char guest_id[DIGEST_SIZE];
	struct template_plan plan;
	uint64_t
		party; /* what one tenant's start command made must not turn up in another's sandboxes */
};

/* The store adds the CPU and the node's kernel. */
static void description_fields(struct wire *w, void *message)
{
	struct description *d = message;

	WIRE_TEXT(w, d->guest_id);
	WIRE_TEXT(w, d->plan.root_id);
	sandbox_spec_fields(w, &d->plan.spec);
	if (d->party)
		wire_u64(w, &d->party);
}

int template_describe(const struct templates *all, const struct template *t, struct jail *jail,
		      struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(DESCRIPTION_MAX);
	struct description d = { .plan = *t->plan, .party = t->party };

	memcpy(d.guest_id, all->guest_id, sizeof(d.guest_id));

	int r = wire_encode(description_fields, &d, &bytes);

	if (r == 0)
		r = jail->fds[STDIN_FILENO] = sealed_new(buf_span(&bytes));
	return r < 0 ? fail(err, r, "describe the template: %s", strerror(-r)) : 0;
}

static int open_description(struct jail *jail, struct error *err)
{
	const struct templates *all = jail->argument;

	return template_describe(all, all->in_store, jail, err);
}

struct jail store_jail(const char *const *argv)
{
	static const struct path_grant grants[] = {
		{ "/" STORE_BAKES, .use = PATH_WRITE },
		{ "/" STORE_KEYS, .use = PATH_SYMLINK },
		{ "/" STORE_CACHE, .use = PATH_SYMLINK },
		{},
	};
	struct jail jail = job_jail(argv, USER_STORE);

	jail.root = STATE_DIR;
	jail.root_writable = true;
	jail.grants = grants;
	return jail;
}

static void ask_store(struct templates *all, const char *const *argv,
		      int (*open_files)(struct jail *jail, struct error *err), const void *argument,
		      void (*done)(struct job *job, struct buf *output, const struct error *err))
{
	struct jail jail = store_jail(argv);

	jail.open_files = open_files;
	jail.argument = argument;
	all->store.output_max = ERROR_SIZE;
	all->store.done = done;
	job_start(&all->store, &jail);
}

static void on_found(struct job *job, struct buf *output, const struct error *err)
{
	struct templates *all = container_of(job, struct templates, store);
	struct template *t = all->in_store;
	struct store_answer answer;

	if (!output || wire_decode(store_answer_fields, &answer, buf_span(output)) < 0) {
		give_up(all, t, output ? "kiln-store gave a bad answer" : err->text);
		return;
	}
	memcpy(t->files.key, answer.key, sizeof(t->files.key));
	t->bake_fresh = !answer.found || t->bake_suspect;
	t->bake_suspect = false;
	if (t->bake_fresh)
		log_line("baking %s", t->plan->name);
	set_stage(all, t, t->bake_fresh ? STAGE_BAKING : STAGE_PROVING);
}

static void on_sealed(struct job *job, struct buf *output, const struct error *err)
{
	struct templates *all = container_of(job, struct templates, store);

	all->sweep_due = true;
	if (output)
		set_stage(all, all->in_store, STAGE_PROVING);
	else
		give_up(all, all->in_store, err->text);
}

static void on_swept(struct job *job, struct buf *output, const struct error *err)
{
	(void)job;
	if (!output)
		log_line("old bakes stay on the state disk: %s", err->text);
}

static void sweep(struct templates *all)
{
	const char *argv[2 + TEMPLATES_MAX + 1] = { STORE_PROGRAM, "sweep" };
	size_t argc = 2;

	for (const struct template *t = all->at; t < all->at + all->count; t++) {
		if (t->files.key[0])
			argv[argc++] = t->files.key;
		else if (t->plan->snapshot && !t->plan->problem[0])
			return; /* its bake may be there, under a key that we do not know yet */
	}
	all->sweep_due = false;
	ask_store(all, argv, NULL, NULL, on_swept);
}

static void find(struct templates *all, struct template *t)
{
	all->in_store = t;
	set_stage(all, t, STAGE_FINDING);
	ask_store(all, (const char *[]){ STORE_PROGRAM, "find", NULL }, open_description, all,
		  on_found);
}

uint64_t templates_tend(struct templates *all, uint64_t now_ms)
{
	struct template *next = NULL;
	uint64_t next_ms = NEVER;

	if (all->selftest && now_ms < all->selftest_until_ms)
		next_ms = all->selftest_until_ms;
	else if (all->selftest && all->in_store != all->selftest)
		retire(all, all->selftest);
	for (struct template *t = all->at; t < all->at + all->count; t++) {
		bool can_retry = t->stage == STAGE_FAILED && !t->plan->problem[0];

		if (can_retry && now_ms >= t->retry.until_ms)
			set_stage(all, t, STAGE_UNKNOWN);
		if (t->stage == STAGE_UNKNOWN && !t->plan->snapshot) {
			t->bake_fresh = true;
			set_stage(all, t, STAGE_PROVING);
		}
		if (t->stage == STAGE_UNKNOWN && (!next || t == all->preferred))
			next = t;
		if (t->stage == STAGE_FAILED && !t->plan->problem[0])
			next_ms = MIN(next_ms, t->retry.until_ms);
		if (t->slot_backoff.until_ms > now_ms)
			next_ms = MIN(next_ms, t->slot_backoff.until_ms);
	}
	if (next && !all->in_store && !job_running(&all->store)) {
		find(all, next);
		/* If that failed at once, there is a retry to time, and another's turn. */
		next_ms = job_running(&all->store) ? next_ms : now_ms;
	}
	if (all->sweep_due && !all->keeps_bakes && !all->in_store && !job_running(&all->store))
		sweep(all);
	return next_ms;
}

bool template_bears_loss(struct template *t)
{
	if (t->stage != STAGE_READY || t->slot_backoff.failures + 1 >= SLOT_FAILURES_MAX)
		return false;
	backoff_fail(&t->slot_backoff, SLOT_RETRY_FIRST_MS, SLOT_RETRY_MAX_MS);
	return true;
}

bool template_expects(const struct template *t, enum vmm_mode mode)
{
	if (mode == VMM_BAKE)
		return t->stage == STAGE_BAKING;
	return t->stage == STAGE_PROVING || t->stage == STAGE_READY;
}

static void slot_failed(struct templates *all, struct template *t, const char *problem)
{
	if (template_bears_loss(t)) {
		log_line("a slot of %s was lost: %s", t->plan->name, problem);
	} else if (t->bake_fresh || !t->plan->snapshot) {
		give_up(all, t, problem);
	} else {
		log_line("the bake of %s is no good: %s", t->plan->name, problem);
		t->bake_suspect = true;
		set_stage(all, t, STAGE_UNKNOWN);
	}
}

void template_slot_done(struct templates *all, struct template *t, enum vmm_mode mode,
			const char *problem)
{
	if (!template_expects(t, mode))
		return;
	if (problem) {
		slot_failed(all, t, problem);
	} else if (mode == VMM_BAKE) {
		set_stage(all, t, STAGE_SEALING);
		ask_store(all, (const char *[]){ STORE_PROGRAM, "seal", t->files.key, NULL },
			  files_open_for_seal, &t->files, on_sealed);
	} else if (t->stage == STAGE_PROVING) {
		t->slot_backoff = t->retry = (struct backoff){ 0 };
		t->bake_fresh = false;
		set_stage(all, t, STAGE_READY);
	}
}

int templates_init(struct templates *all, struct error *err)
{
	int r = file_read_line(AT_FDCWD, GUEST_DIR "/guest.id", all->guest_id,
			       sizeof(all->guest_id));

	if (r < 0)
		return fail(err, r, "read %s/guest.id: %s. Build the image again.", GUEST_DIR,
			    strerror(-r));
	return 0;
}

static const struct template_plan *find_plan(const struct plan *plan, const char *name)
{
	for (uint32_t i = 0; i < plan->template_count; i++)
		if (strcmp(plan->templates[i].name, name) == 0)
			return &plan->templates[i];
	return NULL;
}

/* Returns its index, or -1. The empty name finds an unused one. */
static int find_name(const struct templates *all, const char *name)
{
	for (uint32_t i = 0; i < all->count; i++)
		if (strcmp(all->at[i].plan->name, name) == 0)
			return (int)i;
	return -1;
}

int templates_have_room(const struct templates *all, const struct plan *plan, struct error *err)
{
	uint32_t needed = 0;

	for (uint32_t i = 0; i < all->count; i++)
		needed += all->at[i].stage != STAGE_UNUSED;
	for (uint32_t i = 0; i < plan->template_count; i++)
		needed += find_name(all, plan->templates[i].name) < 0;
	if (needed > TEMPLATES_MAX)
		return fail(err, -E2BIG,
			    "the old and the new templates together are over %d; "
			    "remove the old ones in a change of their own first",
			    TEMPLATES_MAX);
	return 0;
}

/* Whether a slot of one is a slot of the other. */
static bool same_sandbox(const struct template_plan *a, const struct template_plan *b)
{
	const struct sandbox_spec *x = &a->spec, *y = &b->spec;

	return strcmp(a->problem, b->problem) == 0 && strcmp(a->source, b->source) == 0 &&
	       strcmp(a->root_id, b->root_id) == 0 && a->snapshot == b->snapshot &&
	       x->cpus == y->cpus && x->memory_bytes == y->memory_bytes &&
	       x->disk_bytes == y->disk_bytes && span_equal(x->setup, y->setup) &&
	       span_equal(x->prepare, y->prepare) && span_equal(x->rehearse, y->rehearse);
}

static void start_over(struct templates *all, struct template *t, const struct template_plan *plan)
{
	*t = (struct template){ .plan = plan, .stage = STAGE_UNKNOWN };
	all->changed = all->sweep_due = true;
	if (plan->problem[0])
		give_up(all, t, plan->problem);
}

static struct template *unused(struct templates *all)
{
	int index = find_name(all, "");

	if (index >= 0)
		return &all->at[index];
	return all->count < TEMPLATES_MAX ? &all->at[all->count++] : NULL;
}

void templates_set_plan(struct templates *all, const struct plan *plan)
{
	all->changed = true;
	for (uint32_t i = 0; i < plan->template_count; i++)
		if (find_name(all, plan->templates[i].name) < 0)
			start_over(all, unused(all), &plan->templates[i]);
	for (struct template *t = all->at; t < all->at + all->count; t++) {
		const struct template_plan *now = find_plan(plan, t->plan->name);

		if (!now)
			retire(all, t);
		else if (!same_sandbox(t->plan, now))
			start_over(all, t, now);
		else
			t->plan = now;
		if (now == &plan->templates[plan->default_template])
			all->preferred = t;
		if (all->in_store == t && t->stage != STAGE_BAKING)
			all->in_store = NULL;
	}
}

int templates_begin_selftest(struct templates *all, const struct plan *plan, struct error *err)
{
	if (plan->selftest.problem[0])
		return fail(err, -ENOSPC, "%s", plan->selftest.problem);
	if (all->selftest && template_state(all->selftest) == TEMPLATE_BAKING)
		return fail(err, -EBUSY, "another self-test is baking; try again when it is done");
	all->selftest = all->selftest ?: unused(all);
	if (!all->selftest)
		return fail(err, -E2BIG, "the self-test needs a template, and the node has all %d",
			    TEMPLATES_MAX);
	start_over(all, all->selftest, &plan->selftest);
	all->selftest->bake_suspect = true;
	all->selftest_until_ms = monotonic_ms() + SELFTEST_KEPT_MS;
	return 0;
}
