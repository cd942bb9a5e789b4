#include "supervisor/core/update/trial.h"

#include <stdio.h>

#include "init/fuse.h"
#include "lib/log.h"
#include "lib/msg/update_msg.h"
#include "supervisor/core/core.h"
#include "supervisor/core/pool/cache.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/status.h"
#include "supervisor/core/update/system_slots.h"

/* A node that cannot start for so long will not. */
#define PATIENCE_MS 30000
#define LOOK_MS 1000

static struct {
	enum {
		NO_TRIAL,
		STARTING,
		BAKING,
		EXERCISING,
		PASSED,
		DECIDED
	} stage;
	uint64_t length_ms, deadline_ms, problem_since_ms;
	bool locked, listed;
	struct job job;
} trial;

static void set_deadline(uint64_t deadline_ms)
{
	trial.deadline_ms = deadline_ms;
	fuse_set(deadline_ms + TRIAL_GRACE_MS);
}

void trial_begin(void)
{
	const char *word = getenv("kiln_trial");

	if (!word)
		return;

	unsigned long length_s = strtoul(word, NULL, 10) ?: UPDATE_TRIAL_DEFAULT_S;

	trial.stage = STARTING;
	trial.length_ms = MIN(length_s, UPDATE_WAIT_MAX_S) * 1000ULL;
	core.pool.templates.keeps_bakes = true;
	set_deadline(monotonic_ms() + trial.length_ms);
}

bool trial_is_open(void)
{
	return trial.stage != NO_TRIAL;
}

uint64_t trial_deadline_ms(void)
{
	return trial.deadline_ms;
}

void trial_heard_broker(const struct drain_progress *progress)
{
	trial.listed = progress->listed;
}

/* Whoever sets `try` by hand leaves no record of an attempt. */
static struct slots_order verdict(enum update_outcome outcome, const char *why)
{
	struct slots_order order = { .choice = system_slots.choice };
	struct update_attempt *last = &order.choice.last;
	const char *running = system_slot_running();

	last->number += !last->number || last->outcome != UPDATE_UNDECIDED;
	memcpy(last->version, system_slots.releases[slot_index(running)].version,
	       sizeof(last->version));
	attempt_end(last, outcome, why);
	if (!order.choice.slot[0])
		order.choice.slot[0] = slot_other(running)[0];
	return order;
}

static void go_back(const struct error *err)
{
	if (err)
		log_line("%s", err->text);
	if (!core.pool.closing)
		shutdown_begin(true);
}

bool trial_fail(const char *why)
{
	if (trial.stage == NO_TRIAL || trial.stage == DECIDED)
		return false;
	trial.stage = DECIDED;
	set_deadline(monotonic_ms() + TRIAL_GRACE_MS);
	if (!system_slot_running()) {
		log_line("the system on trial has failed: %s", why);
		go_back(NULL);
		return true;
	}

	struct slots_order order = verdict(UPDATE_REVERTED, why);

	system_slots_order(&order, -1, go_back);
	return true;
}

static void on_confirmed(const struct error *err)
{
	if (err) {
		go_back(err);
		return;
	}
	fuse_set(NEVER);
	trial.stage = NO_TRIAL;
	core.pool.templates.keeps_bakes = false;
	core.pool.templates.selftest_until_ms = 0;
	cache_trim_soon();
}

static void confirm(void)
{
	struct slots_order order = verdict(UPDATE_CONFIRMED, "");
	const char *running = system_slot_running();

	order.choice.other_was_in_use |= order.choice.slot[0] != running[0];
	order.choice.slot[0] = running[0];
	order.migrate = true;
	trial.stage = DECIDED;
	set_deadline(monotonic_ms() + TRIAL_GRACE_MS);
	system_slots_order(&order, -1, on_confirmed);
}

static void fail_test(const char *why)
{
	struct error err;

	fail(&err, 0, "it failed its self-test: %s", why);
	trial_fail(err.text);
}

static void on_exercised(struct job *job, struct buf *output, const struct error *err)
{
	(void)job;
	if (!output)
		fail_test(err->text);
	else if (trial.stage == EXERCISING)
		trial.stage = PASSED;
}

static void exercise(struct slot *slot)
{
	char cpus[12];
	const char *const argv[] = { "/sbin/kiln-update", "exercise", cpus, NULL };
	cleanup_fds struct channel_fds lent = { .count = 0 };
	struct jail jail = job_jail(argv, USER_UPDATE);
	int r = slot_lend(slot, &lent);

	if (r < 0) {
		fail_test(strerror(-r));
		return;
	}
	snprintf(cpus, sizeof(cpus), "%u", slot->template->plan->spec.cpus);
	slot_mark_busy(slot);
	jail.fds[STDIN_FILENO] = lent.fd[GRANT_FD_AGENT];
	jail.fds[EXERCISE_FD_LEASE] = lent.fd[GRANT_FD_LEASE];
	trial.stage = EXERCISING;
	trial.job.output_max = ERROR_SIZE;
	trial.job.done = on_exercised;
	job_start(&trial.job, &jail);
}

/* The slot that proves the fresh bake is the one that is tested. */
static void await_bake(void)
{
	const struct template *t = core.pool.templates.selftest;

	if (!t || t->stage == STAGE_FAILED) {
		fail_test(t ? t->problem : "its guest was not baked in time");
		return;
	}
	for_each_astir(slot, &core.pool)
		if (trial.stage == BAKING && slot->template == t && slot->state == SLOT_WARM &&
		    !slot->lent)
			exercise(slot);
}

static void begin_test(void)
{
	const struct templates *all = &core.pool.templates;
	const struct template *failed = NULL;
	uint32_t ready = 0;
	struct error err;

	for (const struct template *t = all->at; t < all->at + all->count; t++) {
		ready += t->stage == STAGE_READY;
		failed = t->stage == STAGE_FAILED ? t : failed;
	}
	trial.stage = BAKING;
	if (failed && ready < system_slots.choice.templates) {
		fail(&err, 0, "the template %s failed: %s", failed->plan->name, failed->problem);
		trial_fail(err.text);
	} else if (pool_begin_selftest(&core.pool, &err) < 0) {
		fail_test(err.text);
	}
}

/* What keeps it from being confirmed, or NULL. */
static const char *lack(void)
{
	if (core.state.locked)
		return "nobody unlocked its state";
	if (!core.ready)
		return status_obstacle()[0] ? status_obstacle() : "it did not get ready";
	if (trial.stage != PASSED)
		return "its self-test did not finish";
	if (!system_slot_running())
		return "it did not find its slots";
	if (!core.keeper.serving || !core.broker.serving || !core.gateways[0].serving)
		return "one of its services kept failing";
	if (!trial.listed || !core.depot.serving)
		return "it did not list what is stored";
	if (!core.identity.trusts_ca)
		return "it trusted no CA";
	return network_first_address(&core.network) ? NULL : "it had no network address";
}

static void follow_lock(uint64_t now_ms)
{
	if (core.state.locked != trial.locked)
		set_deadline(now_ms +
			     (core.state.locked ? UPDATE_UNLOCK_MAX_S * 1000ULL : trial.length_ms));
	trial.locked = core.state.locked;
}

uint64_t trial_tend(uint64_t now_ms)
{
	struct error err;

	if (trial.stage == NO_TRIAL || trial.stage == DECIDED || core.pool.closing)
		return NEVER;
	follow_lock(now_ms);
	if (!status_obstacle()[0])
		trial.problem_since_ms = now_ms;
	if (trial.stage == STARTING && core.ready)
		begin_test();
	if (trial.stage == BAKING)
		await_bake();
	if (trial.stage == DECIDED)
		return NEVER;
	if (!lack()) {
		confirm();
	} else if (now_ms >= trial.deadline_ms) {
		fail(&err, 0, "its time was up: %s", lack());
		trial_fail(err.text);
	} else if (now_ms - trial.problem_since_ms >= PATIENCE_MS) {
		fail(&err, 0, "it could not start: %s", status_obstacle());
		trial_fail(err.text);
	}
	return MIN(now_ms + LOOK_MS, trial.deadline_ms);
}
