#include "supervisor/core/pool/slot.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "lib/log.h"
#include "lib/msg/broker_msg.h"
#include "lib/script.h"
#include "supervisor/core/jail/share.h"
#include "supervisor/core/pool/cache.h"
#include "supervisor/core/pool/enlisted.h"
#include "supervisor/core/pool/inspections.h"
#include "supervisor/core/pool/losses.h"
#include "supervisor/core/pool/slot_launch.h"

/* Work at idle priority may never finish beside busy guests, so after this it is promoted. */
#define IDLE_MAX_MS 3000
#define YOUNG_MS 1000
#define WARMING_MAX_MS 300000 /* besides what its services may take */
/* A tenant can make its template's slots warm for as long as they may. After this, others start beside them. */
#define STALLED_MS 3000

static void set_state(struct slot *slot, enum slot_state state)
{
	slot->state = state;
	slot->since_ms = monotonic_ms();
}

static void set_idle(struct slot *slot, bool idle)
{
	if (slot->idle != idle)
		share_set_cpu(slot->cgroup, slot->cpus, idle);
	slot->idle = idle;
}

static uint64_t kept_bytes(const struct slot *slot)
{
	return slot->record_fd >= 0 ? slot->cost_bytes : 0;
}

void slot_rest(struct slot *slot)
{
	list_remove(&slot->node);
	slot->roster->resting++;
	slot->roster->resting_bytes += slot->cost_bytes;
	slot->roster->resting_kept_bytes += kept_bytes(slot);
}

void slot_rouse(struct slot *slot)
{
	if (!list_empty(&slot->node))
		return;
	list_append(&slot->roster->astir, &slot->node);
	slot->roster->resting--;
	slot->roster->resting_bytes -= slot->cost_bytes;
	slot->roster->resting_kept_bytes -= kept_bytes(slot);
}

void slot_end(struct slot *slot)
{
	if (slot->state == SLOT_ENDING)
		return;
	slot_rouse(slot);
	slot->answer_due = false;
	/* One that is still WARMING may not have left core's namespaces yet. */
	if (slot->state != SLOT_WARMING && slot->vmm.pid)
		slot->shell = shell_claim(slot->vmm.pid);
	set_state(slot, SLOT_ENDING);
	slot->leaving = true;
	watch_stop(&slot->channel);
	watch_stop(&slot->lease);
	close_fd(&slot->stream_fd);
	close_fd(&slot->door_fd);
	if (slot->standing_fd >= 0 && slot->record_fd < 0)
		slot_tell_ended(slot->broker, slot->serial, "");
	close_fd(&slot->standing_fd);
	close_fd(&slot->record_fd);
	set_idle(slot, true);
	share_end(slot->cgroup);
	child_kill(&slot->vmm);
	egress_end(&slot->egress);
}

void slot_reaped(struct slot *slot)
{
	if (slot->vmm.pid || slot->egress.child.pid)
		return;
	close_fd(&slot->cgroup);
	shell_put(&slot->shell);
	if (slot->has_copies)
		cache_drop_copies_later();
	list_remove(&slot->node);
	slot->roster = NULL;
}

void slot_tell_gone(struct service *broker, uint64_t serial, const char *why)
{
	static struct core_msg m = { .type = CORE_GONE };

	m.slot.serial = serial;
	snprintf(m.slot.why, sizeof(m.slot.why), "%s", why);
	service_send(broker, &m, NULL);
}

void slot_tell_ended(struct service *broker, uint64_t serial, const char *why)
{
	static struct core_msg m = { .type = CORE_ENDED };

	m.slot.serial = serial;
	snprintf(m.slot.why, sizeof(m.slot.why), "%s", why);
	service_send(broker, &m, NULL);
}

void slot_tell_not_revived(struct service *broker, uint64_t token, const char *why)
{
	static struct core_msg m = { .type = CORE_REVIVED };

	m.slot.token = token;
	snprintf(m.slot.why, sizeof(m.slot.why), "%s", why);
	service_send(broker, &m, NULL);
}

void slot_finish(struct slot *slot)
{
	static const struct vmm_msg finish = { .type = VMM_FINISH };

	if (!slot->finishing)
		channel_send(slot->door_fd, vmm_msg_fields, &finish, NULL);
	slot->finishing = true;
}

static void tell_template(struct slot *slot, const char *problem)
{
	if (slot->template->recruit)
		enlisted_slot_done(slot->template, slot->mode, problem);
	else
		template_slot_done(slot->templates, slot->template, slot->mode, problem);
}

static void tell_loss(struct slot *slot, const char *why)
{
	if (slot->record_fd >= 0)
		slot_tell_gone(slot->broker, slot->serial, why);
	else if (slot->standing_fd >= 0)
		slot_tell_ended(slot->broker, slot->serial, why);
	losses_keep(slot->broker, &slot->standing_fd, why);
	close_fd(&slot->standing_fd);
}

void slot_lost(struct slot *slot, const char *otherwise)
{
	const char *why = slot->problem;

	if (slot->state == SLOT_ENDING)
		return;
	if (!why[0])
		snprintf(slot->problem, sizeof(slot->problem), "%s", otherwise);
	if (slot->answer_due)
		slot_tell_not_revived(slot->broker, slot->revival.token, why);
	if (slot->template && (slot->state == SLOT_WARMING || slot->state == SLOT_WARM))
		tell_template(slot, why);
	else
		log_line("the sandbox %s ended: %s", slot->sandbox, why);
	tell_loss(slot, why);
	slot_end(slot);
}

static void suspect_bake(const struct slot *slot)
{
	if (slot->mode == VMM_RESTORE)
		inspections_ask(&slot->files);
}

/* One that was found has had its rehearsal, so it is proved once its guest answers. */
static bool proves_old_bake(const struct slot *slot)
{
	return slot->mode == VMM_RESTORE && slot->template->stage == STAGE_PROVING &&
	       !slot->template->bake_fresh;
}

/* Returns whether there may be more. */
static bool hear_one(struct slot *slot)
{
	struct vmm_msg m;
	int r = slot->channel.fd < 0 ? -EAGAIN :
				       channel_receive(slot->channel.fd, vmm_msg_fields, &m, NULL);
	bool warming = r == 0 && slot->state == SLOT_WARMING && !slot->saved;

	if (r == -EAGAIN)
		return false;
	if (warming && m.type == VMM_WARM && slot->mode != VMM_BAKE) {
		set_state(slot, SLOT_WARM);
		set_idle(slot, false);
		if (slot->template)
			tell_template(slot, NULL);
	} else if (warming && m.type == VMM_SEEDED) {
		if (proves_old_bake(slot))
			tell_template(slot, NULL);
	} else if (warming && m.type == VMM_SAVED && slot->mode == VMM_BAKE) {
		slot->saved = true;
	} else if (r == 0 && m.type == VMM_UNREADABLE) {
		suspect_bake(slot);
	} else if (r == 0 && m.type == VMM_FAILED) {
		memcpy(slot->problem, m.problem, sizeof(slot->problem));
		slot_lost(slot, "its vmm failed");
	} else if (r == -EPIPE) {
		/* Its exit status says more. One that only closed the channel gets its end here. */
		watch_stop(&slot->channel);
		child_kill(&slot->vmm);
	} else {
		slot_lost(slot, "its vmm sent a bad message");
	}
	return true;
}

static void on_message(struct watch *watch)
{
	hear_one(container_of(watch, struct slot, channel));
}

static void on_exit_of(struct child *child, int status)
{
	struct slot *slot = container_of(child, struct slot, vmm);
	char fate[96];

	while (hear_one(slot))
		;
	snprintf(fate, sizeof(fate), "its vmm %s", child_fate(status));
	if (slot->state != SLOT_ENDING && share_ran_out(slot->cgroup, slot->egress.index))
		snprintf(fate, sizeof(fate), "its vmm ran out of memory");
	/* It has touched a page of its guest's that could not be read. */
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS)
		suspect_bake(slot);
	/* Only now can nothing more be written to a bake's files. */
	if (slot->saved && slot->state == SLOT_WARMING) {
		tell_template(slot, NULL);
		slot_end(slot);
	}
	/* That is how it answers VMM_FINISH. */
	if (status == 0 && slot->state == SLOT_BUSY) {
		if (slot->record_fd >= 0)
			slot_tell_gone(slot->broker, slot->serial, "it was told to finish");
		slot_end(slot);
	}
	slot_lost(slot, fate);
	slot_reaped(slot);
}

void slot_start(struct slot *slot, const struct slot_order *order)
{
	const struct sandbox_spec spec = slot_order_spec(order);
	struct error err;

	*slot = (struct slot){
		.roster = order->roster,
		.template = order->template,
		.templates = order->templates,
		.serial = order->serial,
		.cost_bytes = slot_cost_bytes(&spec),
		.cpus = spec.cpus,
		.warming_max_ms = WARMING_MAX_MS + script_services_ms(spec.prepare),
		.idle = !order->urgent,
		.hurried = !order->rehearse,
		.cgroup = -1,
		.shell = NO_SHELL,
		.stream_fd = -1,
		.door_fd = -1,
		.record_fd = -1,
		.standing_fd = -1,
		.broker = order->broker,
		.channel.fd = -1,
		.lease.fd = -1,
		.egress = EGRESS_INIT(order->index),
	};
	if (order->template) {
		slot->mode = template_next_mode(order->template);
		slot->files = order->template->files;
	} else {
		slot->revival = *order->revival;
		slot->mode = slot->revival.from_disk ? VMM_REBOOT : VMM_RESUME;
		slot->answer_due = true;
	}
	slot->has_copies = order->template ? order->template->files.isolated_party :
					     order->revival->isolated_party;
	list_append(&slot->roster->astir, &slot->node);
	set_state(slot, SLOT_WARMING);

	const struct slot_listener listener = { on_message, on_exit_of, proves_old_bake(slot) };

	if (slot_launch(slot, order, &listener, &err) < 0) {
		slot_lost(slot, err.text);
		slot_reaped(slot);
	}
}

static void on_lease_closed(struct watch *watch)
{
	slot_end(container_of(watch, struct slot, lease));
}

int slot_lend(struct slot *slot, struct channel_fds *fds)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	slot->lent = true;
	if (slot->template)
		fds->fd[fds->count++] = take_fd(&slot->stream_fd);
	fds->fd[fds->count++] = ends[1];

	int r = watch_start(&slot->lease, ends[0], on_lease_closed);

	if (r < 0)
		return r;
	r = fds->fd[fds->count++] = fcntl(slot->door_fd, F_DUPFD_CLOEXEC, 0);
	return r < 0 ? -errno : 0;
}

void slot_mark_busy(struct slot *slot)
{
	slot->offered = false;
	if (slot->state == SLOT_WARM) {
		set_state(slot, SLOT_BUSY);
		slot->leaving = false;
		/* Only a slot that lasted until it was used ends a run of failures. */
		if (slot->template)
			slot->template->slot_backoff.failures = 0;
	}
}

void slot_keep(struct slot *slot, int record_fd)
{
	slot_rouse(slot);
	watch_stop(&slot->lease);
	close_fd(&slot->record_fd);
	slot->record_fd = record_fd;
}

void slot_set_wish(struct slot *slot, int *wish_fd)
{
	if (slot->state == SLOT_ENDING)
		return;
	close_fd(&slot->egress.wish_fd);
	slot->egress.wish_fd = take_fd(wish_fd);
}

bool slot_set_standing(struct slot *slot, int *standing_fd)
{
	if (slot->state != SLOT_BUSY)
		return false;
	close_fd(&slot->standing_fd);
	slot->standing_fd = take_fd(standing_fd);
	return true;
}

bool slot_is_young(const struct slot *slot, uint64_t now_ms)
{
	return slot->state == SLOT_BUSY && now_ms < slot->since_ms + YOUNG_MS;
}

static bool may_stall(const struct slot *slot)
{
	return slot->state == SLOT_WARMING && slot->template && slot->template->recruit;
}

bool slot_is_starting(const struct slot *slot, uint64_t now_ms)
{
	return slot->state == SLOT_WARMING &&
	       (!may_stall(slot) || now_ms < slot->since_ms + STALLED_MS);
}

void slot_hurry(struct slot *slot, bool skip_rehearsal)
{
	const struct vmm_msg hurry = { .type = VMM_HURRY };

	set_idle(slot, false);
	if (skip_rehearsal && !slot->hurried && slot->channel.fd >= 0) {
		slot->hurried = true;
		channel_send(slot->channel.fd, vmm_msg_fields, &hurry, NULL);
	}
}

uint64_t slot_tend(struct slot *slot, uint64_t now_ms)
{
	if (slot->idle && now_ms >= slot->since_ms + IDLE_MAX_MS)
		set_idle(slot, false);
	if (slot->state == SLOT_WARMING && now_ms >= slot->since_ms + slot->warming_max_ms) {
		char why[64];

		snprintf(why, sizeof(why), "its guest was not ready in %u minutes",
			 slot->warming_max_ms / 60000);
		slot_lost(slot, why);
	}
	if (slot->idle)
		return slot->since_ms + IDLE_MAX_MS;
	if (slot_is_young(slot, now_ms))
		return slot->since_ms + YOUNG_MS;
	if (may_stall(slot) && slot_is_starting(slot, now_ms))
		return slot->since_ms + STALLED_MS;
	return slot->state == SLOT_WARMING ? slot->since_ms + slot->warming_max_ms : NEVER;
}
