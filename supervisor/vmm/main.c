/*
 * kiln-vmm: one guest, from its boot or restore to its end. Core starts it in a jail, with all that
 * it needs as descriptors (lib/vmm_msg.h), and kills it when the sandbox is over. It trusts core
 * and nothing in the guest.
 */
#include <sys/epoll.h>

#include "lib/channel.h"
#include "lib/clock.h"
#include "supervisor/vmm/boot.h"
#include "supervisor/vmm/door.h"
#include "supervisor/vmm/snapshot.h"
#include "supervisor/vmm/syscalls.h"
#include "supervisor/vmm/vcpus.h"
#include "supervisor/vmm/warmup.h"

/* Time for the guest to finish what the last command left behind, so that a tenant need not wait. */
#define SETTLE_MS 50
#define EVENTS_MAX 64

/* Below these, an event is a device's number. The door and the hatch add their own. */
enum source {
	SOURCE_CORE = DEVICES,
	SOURCE_STREAM,
	SOURCE_DOOR,
	SOURCE_VCPUS,
};

enum phase {
	PHASE_WARMING,
	PHASE_SETTLING,
	PHASE_WARM,
	PHASE_SERVING
};

struct vmm {
	struct vmm_msg start;
	struct buf start_bytes; /* that start's spans point into */
	enum phase phase;
	uint64_t settled_ms;
	int epoll;
	bool vsock_due; /* once for all the events of a turn, which then share an interrupt */
	struct machine machine;
	struct vcpus vcpus;
	struct warmup warmup;
};

static int tell_core(enum vmm_msg_type type, struct error *err)
{
	struct vmm_msg m = { .type = type };
	int r = channel_send(VMM_FD_CORE, vmm_msg_fields, &m, NULL);

	return r < 0 ? fail(err, r, "write to core: %s", strerror(-r)) : 0;
}

static int receive_start(struct vmm *v, struct error *err)
{
	struct vmm_msg m;

	/* A message's spans last only until the next one, so keep a copy. */
	v->start_bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	if (channel_receive(VMM_FD_CORE, vmm_msg_fields, &m, NULL) < 0 || m.type != VMM_START ||
	    wire_encode(vmm_msg_fields, &m, &v->start_bytes) < 0 ||
	    wire_decode(vmm_msg_fields, &v->start, buf_span(&v->start_bytes)) < 0)
		return fail(err, -EBADMSG, "core did not say what to start");
	return 0;
}

/* Edge-triggered, so an eventfd never has to be read. */
static int watch(struct vmm *v, int fd, uint32_t source, struct error *err)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u64 = source };

	if (source == SOURCE_STREAM)
		event.events = HOLDER_EVENTS;
	if (source == SOURCE_DOOR)
		event.events = EPOLLIN;
	if (epoll_ctl(v->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
		return fail(err, -errno, "watch a descriptor: %m");
	return 0;
}

static int watch_all(struct vmm *v, struct error *err)
{
	v->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (v->epoll < 0)
		return fail(err, -errno, "make an epoll instance: %m");

	int r = watch(v, VMM_FD_CORE, SOURCE_CORE, err);

	if (r == 0)
		r = watch(v, v->vcpus.ended_fd, SOURCE_VCPUS, err);
	if (r == 0 && v->start.start.mode != VMM_BAKE)
		r = watch(v, VMM_FD_STREAM, SOURCE_STREAM, err);
	for (int device = 0; r == 0 && device < DEVICE_BAY; device++)
		r = watch(v, v->machine.notify_fds[device], device, err);
	return r;
}

/* What is mapped needs its descriptor no longer, and only a save needs /dev/kvm again. */
static void close_spent(enum vmm_mode mode)
{
	close(VMM_FD_ROOT);
	if (mode != VMM_BAKE)
		close(VMM_FD_KVM);
	if (mode == VMM_RESTORE) {
		close(VMM_FD_STATE);
		close(VMM_FD_MEMORY);
	} else {
		close(VMM_FD_KERNEL);
		close(VMM_FD_INITRAMFS);
	}
}

static int start(struct vmm *v, struct error *err)
{
	struct machine *m = &v->machine;
	uint64_t clock_ns = 0;
	int r;

	if ((r = receive_start(v, err)) < 0 ||
	    (r = machine_init(m, &v->start.start.spec, VMM_FD_KVM, VMM_FD_ROOT, VMM_FD_DISK, err)) <
		    0)
		return r;

	enum vmm_mode mode = v->start.start.mode;

	if (mode == VMM_RESTORE)
		r = snapshot_restore(m, &clock_ns, VMM_FD_STATE, VMM_FD_MEMORY, err);
	else
		r = boot_linux(m, VMM_FD_KERNEL, VMM_FD_INITRAMFS, err);
	if (r < 0 || (r = vcpus_init(&v->vcpus, m, clock_ns, err)) < 0 ||
	    (r = watch_all(v, err)) < 0)
		return r;

	close_spent(mode);
	warmup_init(&v->warmup, &v->start);
	r = syscalls_confine(mode == VMM_BAKE, err);
	return r < 0 ? r : vcpus_resume(&v->vcpus, err);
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
	v->phase = PHASE_WARM;
	if (v->start.start.mode != VMM_BAKE) {
		r = watch(v, VMM_FD_DOOR, SOURCE_DOOR, err);
		return r < 0 ? r : tell_core(VMM_WARM, err);
	}
	if ((r = snapshot_save(&v->machine, v->vcpus.paused_clock_ns, VMM_FD_STATE, VMM_FD_MEMORY,
			       err)) < 0 ||
	    (r = tell_core(VMM_SAVED, err)) < 0)
		return r;
	return 1;
}

/* The hand-over: the guest wakes to find the time and the request in its queue together. */
static int wake(struct vmm *v, struct error *err)
{
	struct streams *streams = &v->machine.vsock.streams;
	int r = warmup_put_clock(&streams->first.to_guest);

	if (r < 0)
		return fail(err, r, "set the guest's clock: %s", strerror(-r));
	v->phase = PHASE_SERVING;
	v->machine.vsock.hatch = (struct hatch){ VMM_FD_HATCH, v->epoll };
	stream_join(&streams->first, VMM_FD_STREAM);
	streams_settle(streams, &streams->first);
	r = machine_serve(&v->machine, DEVICE_VSOCK, err);
	return r < 0 ? r : vcpus_resume(&v->vcpus, err);
}

static int on_first_stream(struct vmm *v, uint32_t events, struct error *err)
{
	struct streams *streams = &v->machine.vsock.streams;
	bool hung_up = events & EPOLLHUP;

	if (v->phase != PHASE_SERVING) {
		holder_note(&streams->first.holder, events);
		return v->phase == PHASE_WARM && (events & EPOLLIN) && !hung_up ? wake(v, err) : 0;
	}
	streams_note(streams, STREAMS_FIRST_PORT, events);
	/*
	 * After a run, core will end us, once it has made that work yield to requests. So the guest
	 * is not stirred to hear of a hang-up: one that lives on hears with whatever comes next.
	 */
	v->vsock_due |= !hung_up;
	return 0;
}

/* The door is level-triggered. Sockets that have closed are heard between its messages. */
static int on_door(struct vmm *v, struct error *err)
{
	int r = door_answer(VMM_FD_DOOR, &v->machine.vsock.streams, v->epoll);

	if (r == -EPIPE)
		epoll_ctl(v->epoll, EPOLL_CTL_DEL, VMM_FD_DOOR, NULL);
	v->vsock_due = true;
	return r > 0 && v->phase == PHASE_WARM ? wake(v, err) : 0;
}

static int on_core(struct vmm *v, struct error *err)
{
	struct vmm_msg m;
	int r;

	while ((r = channel_receive(VMM_FD_CORE, vmm_msg_fields, &m, NULL)) == 0 &&
	       m.type == VMM_HURRY)
		v->warmup.hurry = true;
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
		return on_door(v, err);
	case SOURCE_VCPUS:
		return vcpus_end_reason(&v->vcpus, err);
	default:
		return machine_serve(&v->machine, source, err);
	}
}

/* One turn of the loop. Returns 1 when the vmm's work is done. */
static int turn(struct vmm *v, struct error *err)
{
	struct epoll_event events[EVENTS_MAX];
	struct streams *streams = &v->machine.vsock.streams;
	uint32_t resets = streams->reset_count;
	bool had_line = !list_empty(&streams->line);
	uint64_t now_ms = monotonic_ms();
	int wait_ms = streams_sweep(streams, now_ms);
	bool swept_up = streams->reset_count > resets || (!had_line && !list_empty(&streams->line));
	int r = advance_warmup(v, err);

	if (r < 0)
		return r;
	/* Later on, the stream's holder sees it close, and decides what becomes of the sandbox. */
	if (v->phase != PHASE_SERVING && streams->first.phase == STREAM_CLOSED)
		return fail(err, -EPIPE, "the agent closed its connection");
	if (v->phase == PHASE_SETTLING) {
		now_ms = monotonic_ms();
		if (v->warmup.hurry || now_ms >= v->settled_ms)
			return finish_warmup(v, err);
		wait_ms = (int)(v->settled_ms - now_ms);
	}

	v->vsock_due = swept_up;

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

	/* After the hand-over the console is the tenant's, and not for the operator's log. */
	serial_tail(&v->machine.serial, console);
	if (v->phase != PHASE_SERVING && console[0])
		fail(err, 0, "%s; its console ends: %s", err->text, console);
	memcpy(m.problem, err->text, sizeof(m.problem));
	channel_send(VMM_FD_CORE, vmm_msg_fields, &m, NULL);
}

int main(void)
{
	static struct vmm vmm;
	struct error err;
	int r = start(&vmm, &err);

	while (r == 0)
		r = turn(&vmm, &err);
	if (r < 0)
		report(&vmm, &err);
	_exit(r < 0);
}
