#include "supervisor/vmm/orders.h"

#include "lib/clock.h"
#include "supervisor/vmm/door.h"

/* The guest wakes to find the time and the request in its queue together. */
static int wake(struct vmm *v, struct error *err)
{
	struct machine *m = &v->machine;
	struct streams *streams = &m->vsock.streams;
	int r = 0;

	if (v->phase != PHASE_WARM)
		return 0;
	v->phase = PHASE_SERVING;
	m->vsock.hatch = (struct hatch){ VMM_FD_HATCH, v->epoll };
	m->balloon.heeded = true;
	if (vmm_is_revived(v)) {
		v->task = TASK_WAKING;
		control_seed(&v->control, &v->start);
	} else if ((r = warmup_put_clock(&streams->first.to_guest)) < 0) {
		return fail(err, r, "set the guest's clock: %s", strerror(-r));
	} else {
		stream_join(&streams->first, VMM_FD_STREAM);
		streams_settle(streams, &streams->first);
	}
	return machine_serve(m, DEVICE_VSOCK, err) ?: vcpus_resume(&v->vcpus, err);
}

static int attach(struct vmm *v, const struct vmm_msg *m, int *fd, struct error *err)
{
	enum device device = DEVICE_BAY + m->attach.bay;

	return machine_attach(&v->machine, m->attach.bay, take_fd(fd), m->attach.writable, err) ?:
		       vmm_watch(v, v->machine.notify_fds[device], device, err);
}

static void end_delivery(struct vmm *v, const struct error *failure)
{
	epoll_ctl(v->epoll, EPOLL_CTL_DEL, v->delivery.channel, NULL);
	delivery_end(&v->delivery, failure);
}

/* It starts when no task is left: a guest that had yet to wake has one. */
static int accept_save(struct vmm *v, const struct vmm_msg *m, struct channel_fds *fds,
		       struct error *err)
{
	struct error why;

	v->with_memory = m->with_memory;
	v->delivery.channel = take_fd(&fds->fd[0]);
	v->delivery.stream = take_fd(&fds->fd[1]);
	if (vmm_watch(v, v->delivery.channel, SOURCE_DEPOT, &why) < 0)
		end_delivery(v, &why);
	return wake(v, err);
}

static int carry_out(struct vmm *v, const struct vmm_msg *m, struct channel_fds *fds,
		     struct error *err)
{
	switch (m->type) {
	case VMM_OPEN:
		v->vsock_due = true;
		/* A revived guest must hear from us first, or it would serve without its mounts. */
		if (vmm_is_revived(v)) {
			int r = wake(v, err);

			if (r < 0)
				return r;
		}
		return door_open(&v->machine.vsock.streams, fds, v->epoll) ? wake(v, err) : 0;
	case VMM_ATTACH:
		return fds->count == 1 ? attach(v, m, &fds->fd[0], err) : 0;
	case VMM_WAKE:
		return wake(v, err);
	case VMM_SAVE:
		return fds->count == 2 ? accept_save(v, m, fds, err) : 0;
	case VMM_FINISH:
		/* One that has not woken holds nothing. */
		if (v->phase == PHASE_WARM)
			return 1;
		v->task = TASK_FINISHING;
		v->vsock_due = true;
		control_freeze(&v->control, true);
		return 0;
	default:
		return 0;
	}
}

static bool is_free(const struct vmm *v)
{
	return v->phase >= PHASE_WARM && v->door >= 0 && v->task == TASK_NONE &&
	       v->delivery.channel < 0;
}

static int take_one(struct vmm *v, bool *more, struct error *err)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;
	int r = is_free(v) ? door_take(v->door, &m, &fds) : -EAGAIN;

	*more = r >= 0;
	if (r == -EPIPE) {
		epoll_ctl(v->epoll, EPOLL_CTL_DEL, v->door, NULL);
		close_fd(&v->door);
		v->door_watched = false;
	}
	return r > 0 ? carry_out(v, &m, &fds, err) : 0;
}

int orders_take(struct vmm *v, struct error *err)
{
	return take_one(v, &(bool){ false }, err);
}

int orders_hand_over(struct vmm *v, struct error *err)
{
	int r = 0;

	for (bool more = true; r == 0 && more && v->phase == PHASE_WARM;)
		r = take_one(v, &more, err);
	return r ?: wake(v, err);
}

/* An agent that is still frozen thaws when it sees the stream close. */
static void end_task(struct vmm *v)
{
	streams_drop_first(&v->machine.vsock.streams);
	v->task = TASK_NONE;
	v->vsock_due = true;
}

static void advance_offer(struct vmm *v, uint64_t now_ms)
{
	int wanted = delivery_is_wanted(&v->delivery);

	if (wanted > 0) {
		v->task = TASK_FREEZING;
		v->vsock_due = true;
		control_freeze(&v->control, false);
	} else if (wanted < 0 || now_ms >= v->offer_ends_ms) {
		v->task = TASK_NONE;
		end_delivery(v, &(struct error){ "the depot did not ask for the save in time" });
	}
}

static void thaw(struct vmm *v)
{
	v->task = TASK_THAWING;
	v->vsock_due = true;
	control_thaw(&v->control);
}

/* Whatever fails, the guest goes on, unless it cannot. */
static int save(struct vmm *v, struct error *err)
{
	struct error why;
	int r = vcpus_pause(&v->vcpus, err);

	if (r < 0)
		return r;
	r = save_send(&v->saver, &v->machine, v->vcpus.paused_clock_ns, v->with_memory,
		      &v->delivery, &why);
	if (r > 0)
		return r;
	end_delivery(v, r < 0 ? &why : NULL);
	thaw(v);
	return machine_serve(&v->machine, DEVICE_VSOCK, err) ?: vcpus_resume(&v->vcpus, err);
}

static int advance_talk(struct vmm *v, uint64_t now_ms, struct error *err)
{
	struct error why;
	int r = control_hear(&v->control, now_ms, &why);

	if (r == 0)
		return 0;
	if (v->task == TASK_FINISHING)
		return r > 0 ? r : fail(err, r, "its volumes were not written out: %s", why.text);
	/* A copy must not run as its source. But no sandbox is lost for want of a reseed. */
	if (v->task == TASK_WAKING && r < 0 && v->start.start.renamed)
		return fail(err, r, "it could not be given an identity: %s", why.text);
	if (v->task == TASK_WAKING && r > 0) {
		thaw(v);
		return 0;
	}
	if (v->task == TASK_FREEZING && r > 0)
		return save(v, err);
	if (v->task == TASK_FREEZING) {
		fail(&why, r, "the sandbox could not be frozen: %s", why.text);
		end_delivery(v, &why);
	}
	end_task(v);
	return 0;
}

/* Removed, not masked: a door that has closed would still be reported. */
static int watch_door(struct vmm *v, struct error *err)
{
	if (v->door_watched == is_free(v))
		return 0;
	v->door_watched = !v->door_watched;
	if (v->door_watched)
		return vmm_watch(v, v->door, SOURCE_DOOR, err);
	epoll_ctl(v->epoll, EPOLL_CTL_DEL, v->door, NULL);
	return 0;
}

int orders_advance(struct vmm *v, uint64_t now_ms, int *wait_ms, struct error *err)
{
	int r = v->task == TASK_NONE || v->task == TASK_OFFERING ? 0 : advance_talk(v, now_ms, err);

	if (r != 0)
		return r;
	if (v->task == TASK_NONE && v->delivery.channel >= 0) {
		v->task = TASK_OFFERING;
		v->offer_ends_ms = now_ms + v->delivery.patience_ms;
	}
	if (v->task == TASK_OFFERING)
		advance_offer(v, now_ms);
	if (v->task != TASK_NONE) {
		uint64_t due_ms = v->task == TASK_OFFERING ? v->offer_ends_ms :
							     v->control.deadline_ms;

		*wait_ms = (int)(due_ms - MIN(due_ms, now_ms));
	}
	return watch_door(v, err);
}
