#include "supervisor/core/update/update.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/log.h"
#include "lib/msg/admin.h"
#include "lib/msg/update_msg.h"
#include "lib/storage/state_format.h"
#include "lib/update/update_file.h"
#include "lib/version.h"
#include "supervisor/core/core.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/status.h"
#include "supervisor/core/update/system_slots.h"
#include "supervisor/core/update/trial.h"

#define UPLOAD_MAX_MS (3600 * 1000ULL)

static struct {
	enum update_phase phase;
	uint64_t deadline_ms;
	/* While it is written. */
	struct job check;
	int stream, parcel;
	struct release coming;
	bool written; /* the other slot, in this boot */
	/* While it drains. */
	struct update_order order;
	struct drain_progress progress;
	bool heard, decided;
} update = { .stream = -1, .parcel = -1 };

static struct release *other_release(void)
{
	return &system_slots.releases[!slot_index(system_slot_running())];
}

static const char *running_version(void)
{
	const char *version = system_slots.releases[slot_index(system_slot_running())].version;

	return version[0] ? version : KILN_VERSION;
}

static void reply_done(int stream, uint32_t number)
{
	const struct release *release = other_release();
	struct error body;

	fail(&body, 0, "{\"slot\":\"%s\",\"version\":\"%s\",\"build\":\"%s\"%s%.0u}",
	     slot_other(system_slot_running()), release->version, release->build,
	     number ? ",\"number\":" : "", number);
	admin_reply_send(stream, ADMIN_DONE, span_text(body.text));
}

static void set_phase(enum update_phase phase, uint64_t deadline_ms)
{
	update.phase = phase;
	update.deadline_ms = deadline_ms;
	core.changed = true;
}

/* Why nothing can be begun now, or NULL. */
static const char *obstacle(void)
{
	if (!system_slot_running())
		return "this node did not start from a system slot of its own disk, as a dev node and "
		       "one that boots from the network do not. Replace the kernel and initramfs "
		       "that it boots, and reboot it";
	if (trial_is_open())
		return "a new system is on trial; wait for that to end, or `kiln node rollback`";
	if (update.phase != UPDATE_IDLE || system_slots_busy())
		return "an update is in progress; `kiln status` shows how it goes";
	return core.pool.closing ? "the node is shutting down" : NULL;
}

static void end_writing(enum admin_outcome outcome, const struct error *err)
{
	if (err) {
		log_line("%s", err->text);
		admin_reply_send(update.stream, outcome, span_text(err->text));
	} else {
		reply_done(update.stream, 0);
	}
	close_fd(&update.stream);
	close_fd(&update.parcel);
	set_phase(UPDATE_IDLE, NEVER);
}

static void on_written(const struct error *err)
{
	update.written = !err;
	if (!err) {
		*other_release() = update.coming;
		log_line("version %s is written to slot %s", update.coming.version,
			 slot_other(system_slot_running()));
	}
	end_writing(ADMIN_UNAVAILABLE, err);
}

static void on_checked(struct job *job, struct buf *output, const struct error *err)
{
	static const struct error bad = { "kiln-update gave a bad answer" };
	static const struct error late = { "the update took over an hour to arrive" };

	(void)job;
	if (!output && monotonic_ms() >= update.deadline_ms)
		err = &late;
	if (!output || wire_decode(release_fields, &update.coming, buf_span(output)) < 0) {
		end_writing(ADMIN_INVALID, output ? &bad : err);
		return;
	}
	/* Whatever happens from here on, the system that was there is gone. */
	*other_release() = (struct release){ .version = "" };
	system_slots.choice.other_was_in_use = update.written = false;
	update.deadline_ms = NEVER;
	system_slots_order(&(struct slots_order){ .choice = system_slots.choice, .fill = true },
			   update.parcel, on_written);
}

void update_take_file(int stream, int trust)
{
	const char *why = obstacle();
	char format[12];
	struct error err;

	if (why) {
		admin_reply_send(stream, ADMIN_CONFLICT, span_text(why));
		return;
	}
	update.stream = fcntl(stream, F_DUPFD_CLOEXEC, 0);
	update.parcel = memfd_create("update", MFD_CLOEXEC);
	if (update.stream < 0 || update.parcel < 0) {
		fail(&err, 0, "make room for the update: %m");
		end_writing(ADMIN_UNAVAILABLE, &err);
		return;
	}
	snprintf(format, sizeof(format), "%d", STATE_FORMAT);

	const char *const argv[] = { "/sbin/kiln-update",
				     "check",
				     running_version(),
				     format,
				     getenv("kiln_signed") ? "1" : "0",
				     NULL };
	struct jail jail = job_jail(argv, USER_UPDATE);

	jail.fds[STDIN_FILENO] = stream;
	jail.fds[UPDATE_FD_PARCEL] = update.parcel;
	jail.fds[UPDATE_FD_TRUST] = trust;
	set_phase(UPDATE_WRITING, monotonic_ms() + UPLOAD_MAX_MS);
	update.check.output_max = ERROR_SIZE;
	update.check.done = on_checked;
	job_start(&update.check, &jail);
}

static void on_noted(const struct error *err)
{
	if (err)
		log_line("%s", err->text);
}

static void abandon(const char *why)
{
	attempt_end(&system_slots.choice.last, UPDATE_ABANDONED, why);
	set_phase(UPDATE_IDLE, NEVER);
	system_slots_order(&(struct slots_order){ .choice = system_slots.choice }, -1, on_noted);
}

static const char *order_obstacle(const struct update_order *order)
{
	const char *why = obstacle();

	if (why)
		return why;
	if (!order->back && !update.written)
		return "no update has been written since the node started";
	if (order->back && (!system_slots.choice.other_was_in_use || !other_release()->version[0]))
		return "the other slot holds no system that this node has used; "
		       "`kiln node update FILE --older VERSION` installs an older one";
	if (!release_opens(other_release(), STATE_FORMAT))
		return "the state has been migrated to a format that the other slot's system cannot open";
	if (core.identity.config_on_trial)
		return "a configuration is on trial, which the reboot would revert";
	return core.pool.plan && core.pool.plan->selftest.problem[0] ?
		       core.pool.plan->selftest.problem :
		       NULL;
}

/* Returns whether there was a drain or a trial to end. */
static bool call_off(void)
{
	static const char why[] = "an operator called it off";

	if (update.phase != UPDATE_DRAINING || update.decided)
		return system_slot_running() && trial_fail(why);
	abandon(why);
	return true;
}

void update_take_order(const struct update_order *order, int stream)
{
	struct update_attempt *last = &system_slots.choice.last;

	if (order->back && call_off()) {
		admin_reply_send(stream, ADMIN_DONE, span_text("{\"called_off\":true}"));
		return;
	}

	const char *why = order_obstacle(order);

	if (why) {
		admin_reply_send(stream, ADMIN_CONFLICT, span_text(why));
		return;
	}
	*last = (struct update_attempt){ .number = last->number + 1 };
	memcpy(last->version, other_release()->version, sizeof(last->version));
	update.order = *order;
	update.heard = update.decided = false;
	log_line("draining, to try version %s", last->version);
	set_phase(UPDATE_DRAINING, monotonic_ms() + order->drain_s * 1000ULL);
	/* The broker hears first, so that it takes no work after the reply. */
	status_send(&core.broker, 0);
	reply_done(stream, last->number);
}

void update_heard_broker(const struct drain_progress *progress)
{
	update.progress = *progress;
	update.heard = true;
	trial_heard_broker(progress);
}

static void on_armed(const struct error *err)
{
	if (err)
		abandon(err->text);
	else if (!core.pool.closing)
		shutdown_begin(true);
}

static void arm(void)
{
	const struct templates *all = &core.pool.templates;
	struct slots_order order = { .choice = system_slots.choice };

	order.choice.try[0] = slot_other(system_slot_running())[0];
	order.choice.trial_s = update.order.trial_s;
	order.choice.templates = 0;
	for (const struct template *t = all->at; t < all->at + all->count; t++)
		order.choice.templates += t->stage == STAGE_READY && t != all->selftest;
	update.decided = true;
	system_slots_order(&order, -1, on_armed);
}

uint64_t update_tend(uint64_t now_ms)
{
	const struct drain_progress *progress = &update.progress;
	bool late = now_ms >= update.deadline_ms;
	struct error err;

	if (update.phase == UPDATE_WRITING && late)
		child_kill(&update.check.child);
	if (update.phase == UPDATE_WRITING)
		return late ? NEVER : update.deadline_ms;
	/* A shutdown ends sandboxes, which must not pass for a drain. */
	if (update.phase != UPDATE_DRAINING || update.decided || core.pool.closing)
		return NEVER;
	if ((update.heard && progress->running <= (update.order.force ? progress->stuck : 0)) ||
	    (late && update.order.force)) {
		arm();
	} else if (late) {
		fail(&err, 0, "after %u s, %u runs, sandboxes or builds had not ended or paused",
		     update.order.drain_s, progress->running);
		abandon(err.text);
	} else {
		return update.deadline_ms;
	}
	return now_ms;
}

void update_describe(struct system_status *status)
{
	const char *running = system_slot_running();
	uint64_t deadline_ms = trial_is_open() ? trial_deadline_ms() : update.deadline_ms;

	*status = (struct system_status){ .phase = trial_is_open() ? UPDATE_ON_TRIAL :
								     update.phase };
	if (!running)
		return;
	status->slot[0] = running[0];
	if (status->phase >= UPDATE_DRAINING)
		status->left_ms = deadline_ms - MIN(monotonic_ms(), deadline_ms);
	status->running = system_slots.releases[slot_index(running)];
	status->other = *other_release();
	status->other_was_in_use = system_slots.choice.other_was_in_use ||
				   system_slots.choice.slot[0] != running[0];
	status->last = system_slots.choice.last;
}
