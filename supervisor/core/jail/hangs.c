#include "supervisor/core/jail/hangs.h"

#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/log.h"
#include "supervisor/core/core.h"
#include "supervisor/core/disk_errors.h"
#include "supervisor/core/jail/held_up.h"
#include "supervisor/core/jail/work_done.h"
#include "supervisor/core/pool/inspections.h"

/* Each tick sees to a part of the slots, so that thousands do not wake together. */
#define TICK_MS 1000
/* Its successor would be held up as well, but the wait may never end. */
#define HELD_UP_ROUNDS (300 / PULSE_ROUND_S)

/* For a round in which its ping is still open. */
static bool hangs(struct pulse *pulse, pid_t pid, uint64_t work)
{
	bool is_overdue = pulse_missed(pulse, work);
	bool is_excused = held_up(pid, pulse->silent_rounds == 1);

	return is_overdue && (!is_excused || pulse->silent_rounds > HELD_UP_ROUNDS);
}

/* Its channel is never quiet, so it has to answer. Until it serves, that is what it owes. */
static void feel_service(struct service *s)
{
	if (!s->child.pid || s->channel.fd < 0)
		return;
	if (s->serving && s->pings_answered == s->pings) {
		s->pulse.silent_rounds = 0;
		service_ping(s);
	} else if (hangs(&s->pulse, s->child.pid, work_done(s->child.pid) + s->pings_answered)) {
		log_line("the %s has not answered for %d s, and is ended", s->kind->name,
			 PULSE_SILENT_S);
		s->pulse.silent_rounds = 0;
		child_kill(&s->child);
	}
}

/* Nothing need come back: the kernel tells whether all that was sent has been read. */
static bool is_behind(struct pulse *pulse, int channel, wire_fn *fields, const void *ping)
{
	int unread = 0;

	if (channel < 0)
		return false;
	if (ioctl(channel, SIOCOUTQ, &unread) == 0 && unread > 0)
		return true;
	pulse->silent_rounds = 0;
	channel_send(channel, fields, ping, NULL);
	return false;
}

static void feel_slot(struct slot *slot, uint64_t now_ms)
{
	static const struct core_msg ping = { .type = CORE_PING };
	static const struct vmm_msg vmm_ping = { .type = VMM_PING };
	struct egress *e = &slot->egress;
	char why[64];

	/* Most runs are over before this. */
	if ((slot->state != SLOT_WARMING && slot->state != SLOT_BUSY) ||
	    now_ms < slot->since_ms + TICK_MS) {
		slot->pulse.silent_rounds = 0;
		return;
	}
	if (is_behind(&slot->pulse, slot->channel.fd, vmm_msg_fields, &vmm_ping) &&
	    hangs(&slot->pulse, slot->vmm.pid, work_done(slot->vmm.pid))) {
		snprintf(why, sizeof(why), "its vmm hung, and did not answer for %d s",
			 PULSE_SILENT_S);
		slot_lost(slot, why);
	} else if (e->child.pid && is_behind(&e->pulse, e->channel_fd, core_msg_fields, &ping) &&
		   hangs(&e->pulse, e->child.pid, 0)) {
		/* It has no disk to wait for. */
		log_line("the egress of sandbox %s has not answered for %d s, and is ended",
			 slot->sandbox, PULSE_SILENT_S);
		e->pulse.silent_rounds = 0;
		child_kill(&e->child);
	}
}

/* KVM tries for ever to read a page that its guest waits for, and tells the vmm nothing. */
static void suspect_bakes(void)
{
	for_each_slot(slot, &core.pool)
		if (slot->mode == VMM_RESTORE)
			inspections_ask(&slot->files);
}

uint64_t hangs_tend(uint64_t now_ms)
{
	static uint64_t due_ms;
	static uint32_t tick;

	if (now_ms < due_ms)
		return due_ms;
	tick = (tick + 1) % PULSE_ROUND_S;
	if (tick == 0) {
		feel_service(&core.broker);
		for (size_t i = 0; i < ARRAY_LEN(core.gateways); i++)
			feel_service(&core.gateways[i]);
		if (disk_errors_have_grown())
			suspect_bakes();
	}
	for (uint32_t i = tick; i < core.pool.slots_end; i += PULSE_ROUND_S)
		if (core.pool.slots[i].roster)
			feel_slot(&core.pool.slots[i], now_ms);
	return due_ms = now_ms + TICK_MS;
}
