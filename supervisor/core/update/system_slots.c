#include "supervisor/core/update/system_slots.h"

#include <stdio.h>

#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/core/boot.h"
#include "supervisor/core/core.h"

struct slots system_slots;

static struct {
	struct job job;
	struct boot_choice choice;
	void (*done)(const struct error *err);
} pending;

const char *system_slot_running(void)
{
	const char *slot = getenv("kiln_slot") ?: "";

	return system_slots.paths.boot[0] && (strcmp(slot, "a") == 0 || strcmp(slot, "b") == 0) ?
		       slot :
		       NULL;
}

void attempt_end(struct update_attempt *attempt, enum update_outcome outcome, const char *why)
{
	attempt->outcome = outcome;
	snprintf(attempt->why, sizeof(attempt->why), "%.*s", (int)sizeof(attempt->why) - 1, why);
	log_line("the change to version %s is %s%s%s", attempt->version,
		 update_outcome_names[outcome], why[0] ? ": " : "", why);
}

/* None of this needs storing: every boot comes to the same conclusions, until the next order. */
void system_slots_found(const struct slots *found)
{
	struct boot_choice *choice = &system_slots.choice;

	system_slots = *found;
	core.changed = true;

	const char *running = system_slot_running();

	if (!running || getenv("kiln_trial"))
		return;
	if (choice->last.number && choice->last.outcome == UPDATE_UNDECIDED)
		attempt_end(
			&choice->last, UPDATE_REVERTED,
			choice->try[0] ?
				"the boot loader cannot write to its disk, so it did not start it" :
				"it could not be loaded, or the machine was reset before it had "
				"passed its test: by a panic, a hang or a power cut");
	if (choice->slot[0] && choice->slot[0] != running[0]) {
		log_line("slot %s could not be loaded, so slot %s runs", choice->slot, running);
		choice->other_was_in_use = false;
	}
	choice->slot[0] = running[0];
	choice->try[0] = '\0';
}

bool system_slots_busy(void)
{
	return job_running(&pending.job);
}

static void on_obeyed(struct job *job, struct buf *output, const struct error *err)
{
	(void)job;
	if (output)
		system_slots.choice = pending.choice;
	core.changed = true;
	pending.done(output ? NULL : err);
}

void system_slots_order(struct slots_order *order, int parcel,
			void (*done)(const struct error *err))
{
	cleanup_buf struct buf bytes = BUF_INIT(2 * sizeof(*order));
	struct jail jail = boot_disks_jail("slots");
	struct error err;

	order->paths = system_slots.paths;

	int r = wire_encode(slots_order_fields, order, &bytes) ?: sealed_new(buf_span(&bytes));
	cleanup_close int sealed = MAX(r, -1);

	if (r < 0) {
		fail(&err, r, "give kiln-disks its order: %s", strerror(-r));
		done(&err);
		return;
	}
	jail.fds[STDIN_FILENO] = sealed;
	jail.fds[SLOTS_FD_PARCEL] = parcel;
	pending.choice = order->choice;
	pending.done = done;
	pending.job.output_max = ERROR_SIZE;
	pending.job.done = on_obeyed;
	job_start(&pending.job, &jail);
}
