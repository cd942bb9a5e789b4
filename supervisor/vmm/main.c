/*
 * kiln-vmm: one guest, from its boot or restore to its end. Core starts it in a jail, with all that
 * it needs as descriptors (lib/msg/vmm_msg.h), and kills it when the sandbox is over. It trusts
 * core and nothing in the guest.
 */
#include "lib/clock.h"
#include "lib/msg/channel.h"
#include "supervisor/vmm/orders.h"
#include "supervisor/vmm/start.h"

/* Time for the guest to finish what the last command left behind, so that a tenant need not wait. */
#define SETTLE_MS 50
#define EVENTS_MAX 64

static int tell_core(enum vmm_msg_type type, struct error *err)
{
	struct vmm_msg m = { .type = type };
	int r = channel_send(VMM_FD_CORE, vmm_msg_fields, &m, NULL);

	return r < 0 ? fail(err, r, "write to core: %s", strerror(-r)) : 0;
}

static int become_warm(struct vmm *v, struct error *err)
{
	v->phase = PHASE_WARM;
	return tell_core(VMM_WARM, err);
}

static int begin(struct vmm *v, struct error *err)
{
	if (v->start.start.mode == VMM_RESUME)
		return become_warm(v, err);
	if (v->start.start.mode == VMM_REBOOT)
		control_greet(&v->control);
	return vcpus_resume(&v->vcpus, err);
}

static int advance_reboot(struct vmm *v, struct error *err)
{
	int r = v->phase == PHASE_WARMING ? control_hear(&v->control, monotonic_ms(), err) : 0;

	return r > 0 ? vcpus_pause(&v->vcpus, err) ?: become_warm(v, err) : r;
}

static int advance_warmup(struct vmm *v, struct error *err)
{
	struct streams *streams = &v->machine.vsock.streams;
	struct stream *first = &streams->first;
	bool heard_more = true;
	int r = 0;

	/* Sending a request can also take its answer, and no event would then tell of that. */
	while (r == 0 && heard_more && v->phase == PHASE_WARMING && first->phase == STREAM_OPEN) {
		uint32_t received = first->credit.received;

		r = warmup_advance(&v->warmup, &first->from_guest, &first->to_guest, err);
		if (r == 0 && v->start.start.tell_seeded && v->warmup.step > WARMUP_SEED) {
			v->start.start.tell_seeded = false;
			r = tell_core(VMM_SEEDED, err);
		}
		if (r > 0) {
			v->phase = PHASE_SETTLING;
			v->settled_ms = monotonic_ms() + SETTLE_MS;
		}
		streams_settle(streams, first);
		if (r >= 0)
			r = machine_serve(&v->machine, DEVICE_VSOCK, err);
		heard_more = first->credit.received != received;
	}
	return r;
}

/* Returns 1 when the vmm's work is done. */
static int finish_warmup(struct vmm *v, struct error *err)
{
	int r = vcpus_pause(&v->vcpus, err);

	if (r < 0)
		return r;
	if (v->start.start.mode != VMM_BAKE)
		return become_warm(v, err);
	r = bake_advance(v, err);
	if (r != 0)
		return r < 0 ? r : tell_core(VMM_SAVED, err) ?: 1;
	v->phase = PHASE_WARMING;
	return vcpus_resume(&v->vcpus, err);
}

static int on_first_stream(struct vmm *v, uint32_t events, struct error *err)
{
	struct streams *streams = &v->machine.vsock.streams;
	bool hung_up = events & EPOLLHUP;

	if (v->phase != PHASE_SERVING) {
		holder_note(&streams->first.holder, events);
		return v->phase == PHASE_WARM && (events & EPOLLIN) && !hung_up ?
			       orders_hand_over(v, err) :
			       0;
	}
	streams_note(streams, STREAMS_FIRST_PORT, events);
	/*
	 * After a run, core will end us, once it has made that work yield to requests. So the guest
	 * is not stirred to hear of a hang-up: one that lives on hears with whatever comes next.
	 */
	v->vsock_due |= !hung_up;
	return 0;
}

static int on_core(struct vmm *v, struct error *err)
{
	struct vmm_msg m;
	int r;

	while ((r = channel_receive(VMM_FD_CORE, vmm_msg_fields, &m, NULL)) == 0 &&
	       (m.type == VMM_HURRY || m.type == VMM_PING))
		v->warmup.hurry |= m.type == VMM_HURRY;
	return r == -EAGAIN ? 0 : fail(err, -EPROTO, "lost the channel to core");
}

static int dispatch(struct vmm *v, const struct epoll_event *event, struct error *err)
{
	uint64_t source = event->data.u64;

	if (source & STREAMS_EVENT) {
		streams_note(&v->machine.vsock.streams, (uint32_t)source, event->events);
		source = DEVICE_VSOCK;
	}
	switch (source) {
	case DEVICE_VSOCK:
		v->vsock_due = true;
		return 0;
	case SOURCE_CORE:
		return on_core(v, err);
	case SOURCE_STREAM:
		return on_first_stream(v, event->events, err);
	case SOURCE_DOOR:
		return orders_take(v, err);
	case SOURCE_DEPOT:
		return 0; /* the next turn looks */
	case SOURCE_VCPUS:
		return vcpus_end_reason(&v->vcpus, err);
	default:
		return machine_serve(&v->machine, source, err);
	}
}

/* Returns the milliseconds until it is due again, or -1. A frozen guest's streams are not idle. */
static int sweep(struct vmm *v, uint64_t now_ms)
{
	struct streams *streams = &v->machine.vsock.streams;
	uint32_t resets = streams->reset_count;
	bool had_line = !list_empty(&streams->line);
	int wait_ms = v->task == TASK_NONE ? streams_sweep(streams, now_ms) : -1;

	v->vsock_due = streams->reset_count > resets || (!had_line && !list_empty(&streams->line));
	return wait_ms;
}

/* One turn of the loop. Returns 1 when the vmm's work is done. */
static int turn(struct vmm *v, struct error *err)
{
	struct epoll_event events[EVENTS_MAX];
	uint64_t now_ms = monotonic_ms();
	int wait_ms = sweep(v, now_ms);
	int r = (vmm_is_revived(v) ? advance_reboot(v, err) : advance_warmup(v, err)) ?:
			orders_advance(v, now_ms, &wait_ms, err);

	if (r != 0)
		return r;
	/* Its guest has had an I/O error, and may well go on. */
	if (v->machine.disk.failed_read && !v->told_unreadable)
		v->told_unreadable = tell_core(VMM_UNREADABLE, err) == 0;
	/* Later on, the stream's holder sees it close, and decides what becomes of the sandbox. */
	if (v->phase != PHASE_SERVING && v->machine.vsock.streams.first.phase == STREAM_CLOSED)
		return fail(err, -EPIPE, "the agent closed its connection");
	if (v->phase == PHASE_SETTLING) {
		now_ms = monotonic_ms();
		if (v->warmup.hurry || now_ms >= v->settled_ms)
			return finish_warmup(v, err);
		wait_ms = (int)(v->settled_ms - now_ms);
	}

	int count = epoll_wait(v->epoll, events, EVENTS_MAX, v->vsock_due ? 0 : wait_ms);

	if (count < 0 && errno != EINTR)
		return fail(err, -errno, "wait for events: %m");
	for (int i = 0; r == 0 && i < count; i++)
		r = dispatch(v, &events[i], err);
	return r == 0 && v->vsock_due ? machine_serve(&v->machine, DEVICE_VSOCK, err) : r;
}

static void report(struct vmm *v, struct error *err)
{
	struct vmm_msg m = { .type = VMM_FAILED };
	char console[SERIAL_TAIL_BYTES + 1];

	if (v->unloadable || v->machine.disk.failed_read || strcmp(err->text, UNREADABLE_PAGE) == 0)
		tell_core(VMM_UNREADABLE, &(struct error){ "" });
	/* After a hand-over the console is the tenant's, and not for the operator's log. */
	serial_tail(&v->machine.serial, console);
	if (v->phase != PHASE_SERVING && !vmm_is_revived(v) && console[0])
		fail(err, 0, "%s; its console ends: %s", err->text, console);
	memcpy(m.problem, err->text, sizeof(m.problem));
	channel_send(VMM_FD_CORE, vmm_msg_fields, &m, NULL);
}

int main(void)
{
	static struct vmm vmm;
	struct error err;
	int r = vmm_start(&vmm, &err) ?: begin(&vmm, &err);

	while (r == 0)
		r = turn(&vmm, &err);
	/* The bake is whole by then. If its rehearsal fails on a real disk too, a slot will say so. */
	if (r < 0 && vmm.bake.stage == BAKE_TRYING)
		r = tell_core(VMM_SAVED, &err);
	if (r < 0)
		report(&vmm, &err);
	_exit(r < 0);
}
